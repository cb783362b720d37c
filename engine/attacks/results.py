"""The result rows of a run, as written to results/*.jsonl and yielded by the Python API."""

from typing import Any, Literal, NotRequired, TypedDict

from structattack.engine.data.edits import Edit, edit_text, last_first
from structattack.engine.data.schemes import spans
from structattack.engine.data.sentence import Sentence

Status = Literal["success", "resisted", "no_entity", "no_position", "budget", "too_long", "invalid", "generated"]


class Example(TypedDict):
    tokens: list[str]
    predicted: list[str]
    labels: list[str] | None  # None if the edit breaks a labelled entity
    label_source: Literal["gold", "predicted"]
    edits: list[Edit]
    entity: NotRequired[list[int]]
    criterion: NotRequired[int]
    similarity: NotRequired[float | None]
    text: NotRequired[str]
    offsets: NotRequired[list[tuple[int, int]]]


class Result(TypedDict):
    index: int
    id: Any
    status: Status
    queries: int
    examples: list[Example]
    tokens: NotRequired[list[str]]
    predicted: NotRequired[list[str]]
    gold: NotRequired[list[str]]
    text: NotRequired[str]
    offsets: NotRequired[list[tuple[int, int]]]
    task: NotRequired[Literal["parse", "pos"]]  # such rows have more; see docs/parsers.md
    reason: NotRequired[str]
    strict: NotRequired[bool]  # RockNER and CLARE: whether it is a success that no label shift can explain
    entities_broken: NotRequired[list[int]]  # with --per-sentence all: how many by Criterion 1, and by Criterion 2
    entities: NotRequired[int]  # of how many, where the rules join neighbouring ones


def invalid_result(index: int, id: Any, reason: str) -> Result:
    return {"index": index, "id": id, "status": "invalid", "queries": 0, "examples": [], "reason": reason}


def new_result(index: int, sentence: Sentence) -> Result:
    result: Result = {
        "index": index,
        "id": sentence.id,
        "status": "no_entity",
        "queries": 1,
        "tokens": sentence.tokens,
        "examples": [],
    }
    if sentence.tags is not None:
        result["gold"] = sentence.tags
    if sentence.text is not None and sentence.offsets is not None:
        result["text"], result["offsets"] = sentence.text, sentence.offsets
    return result


def apply_edits(items: list[str], edits: list[Edit], fill: str | None = None) -> list[str]:
    """The edited words or, with `fill`, their tags."""
    edited = items.copy()
    for edit in edits if len(edits) == 1 else last_first(edits):
        at = edit["position"]
        edited[at : at + (edit["op"] != "insert")] = [] if edit["op"] == "delete" else [fill or edit["token"]]
    return edited


def carry_tags(tags: list[str], edits: list[Edit], new: str = "O") -> list[str]:
    """A new word gets its edit's own tag, or else `new`."""
    return apply_edits(tags, [edit | {"token": edit.get("tag", new)} for edit in edits])


def breaks_entity(tags: list[str], edit: Edit) -> bool:
    tag = tags[edit["position"]] if edit["position"] < len(tags) else "O"
    return tag[0] == "I" or (tag != "O" and edit["op"] != "insert")


def new_example(result: Result, edits: list[Edit], predicted: list[str]) -> Example:
    tags = result.get("gold") or result["predicted"]
    example: Example = {
        "tokens": apply_edits(result["tokens"], edits),
        "predicted": predicted,
        "labels": apply_edits(tags, edits, "O"),
        "label_source": "gold" if "gold" in result else "predicted",
        "edits": edits,
    }
    for edit in edits:
        if "tag" in edit:
            example["labels"] = _renamed_labels(tags, result["predicted"], edits)
            break
        if breaks_entity(tags, edit):
            example["labels"] = None
    if "text" in result:
        example["text"], example["offsets"] = edit_text(result["text"], result["offsets"], edits)
    return example


def _renamed_labels(tags: list[str], predicted: list[str], edits: list[Edit]) -> list[str] | None:
    """New names replace predicted entities, so the labels hold only where the victim had those right."""
    starts = {edit["position"] for edit in edits if edit.get("tag", "O")[0] == "B"}
    right = {span for span in spans(predicted) if span[0] in starts} <= set(spans(tags))
    broken = any(breaks_entity(tags, edit) for edit in edits if "tag" not in edit)
    return carry_tags(tags, edits) if right and not broken else None
