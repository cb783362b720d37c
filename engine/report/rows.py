"""What a result row says, whatever the attack and the task."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from structattack.engine.attacks.results import new_example
from structattack.engine.data.schemes import spans
from structattack.engine.errors import UserError
from structattack.engine.runtime.folder import read_results, read_run
from structattack.engine.scoring.syntax import universal

Row = dict[str, Any]
ATTACKED = ("success", "resisted", "budget")  # the statuses that a success rate is over
UNTESTED = ("too_long", "invalid")
SCORE_NAMES = {"ner": "F1", "pos": "Accuracy", "parse": "UAS"}

# By entity type, tag or relation, and for all of them under None: [right, predicted, gold].
Score = dict[str | None, list[int]]


def task_of(manifest: dict[str, Any], summary: dict[str, Any]) -> str | None:
    """`ner`, `pos` or `parse`; None for a run that had no victim."""
    if manifest["location"] is None:
        return None
    return next((worker["task"] for worker in summary["workers"] if worker.get("task")), "ner")


def gold_applies(task: str | None, summary: dict[str, Any]) -> bool:
    """False for entities unless there is gold, and its types meet the victim's."""
    return task != "ner" or bool(summary["clean"])


def paired_rows(old: str | Path, new: str | Path) -> Iterator[tuple[Row, Row]]:
    """Refuses runs that do not hold the same sentences in the same order, or that disagree on their gold."""
    (short, ended), (long, other) = sorted(
        ((run, read_run(run)[1]) for run in (old, new)), key=lambda it: it[1]["rows"]
    )
    if ended["rows"] < other["rows"]:
        advice = "They are not runs on the same sentences." if ended["complete"] else "Resume it first."
        raise UserError(f"{short} ends after {ended['rows']:,} rows, before {long} does. {advice}")
    for before, after in zip(read_results(old), read_results(new), strict=True):
        if "tokens" in before and "tokens" in after and before["tokens"] != after["tokens"]:
            raise UserError(f"{old} and {new} are not runs on the same sentences: row {before['index']:,} differs.")
        if "gold" in before and "gold" in after and before["gold"] != after["gold"]:
            raise UserError(
                f"{old} and {new} have different gold in row {before['index']:,}. Run both on the same labels, with "
                "the same --type-map."
            )
        yield before, after


def with_gold_of(row: Any, other: Row) -> Row:
    """The row with the gold that `other`, the same sentence, has. Of its examples only the one that is scored stays."""
    if "gold" in row or "gold" not in other or "tokens" not in row:
        return row
    row = row | {key: other[key] for key in ("gold", "gold_relations") if key in other}
    examples = (with_gold_labels(row, example) for example in row["examples"])
    row["examples"] = list(islice((it for it in examples if it["labels"] or "task" in row), 1))
    return row | ({"attempt": with_gold_labels(row, row["attempt"])} if "attempt" in row else {})


def with_gold_labels(row: Any, example: Row) -> Any:
    """An example that carries the victim's clean prediction as its labels, with the row's gold in their place."""
    if "gold" not in row or example.get("label_source") != "predicted":
        return example
    if "task" not in row:
        return example | new_example(row, example["edits"], example["predicted"])
    return example | {"labels": row["gold"], "label_relations": row.get("gold_relations"), "label_source": "gold"}


def aligned(words: int, edits: list[Row]) -> list[tuple[int | None, int | None]]:
    """Each word's place before and after the edits, in reading order. None where it was inserted or deleted."""
    inserted, deleted = [0] * (words + 1), {edit["position"] for edit in edits if edit["op"] == "delete"}
    for edit in edits:
        inserted[edit["position"]] += edit["op"] == "insert"
    pairs: list[tuple[int | None, int | None]] = []
    at = 0
    for position, count in enumerate(inserted):
        if count:
            pairs += [(None, at + i) for i in range(count)]
            at += count
        if position in deleted:
            pairs.append((position, None))
        elif position < words:
            pairs.append((position, at))
            at += 1
    return pairs


def clean_score(row: Row) -> Score | None:
    """None without gold or a prediction."""
    if "gold" not in row or "predicted" not in row:
        return None
    return _score(row.get("task"), row["gold"], row["predicted"], row.get("gold_relations"))


def example_score(row: Row, example: Row) -> Score | None:
    """None unless the gold annotation was carried through the edits."""
    if example.get("label_source") != "gold" or not example.get("labels") or "predicted" not in example:
        return None
    return _score(row.get("task"), example["labels"], example["predicted"], example.get("label_relations"))


def attacked_score(row: Row, clean: Score) -> Score | None:
    """Of the row's first example with gold labels. A sentence that the attack left alone counts as its own output.

    So does one whose edits all fall inside gold entities. None if the attack rewrites so freely that gold is void.
    """
    outputs = row["examples"] or ([row["attempt"]] if "attempt" in row else [])
    for example in outputs:
        if score := example_score(row, example):
            return score
    return None if outputs and "task" in row else clean


def labelled_right(row: Row) -> int:
    """The words with the gold head and the gold relation. A parser that gives no relations has none."""
    arcs = zip(row["gold"], row["predicted"], row["gold_relations"], row.get("relations") or (), strict=False)
    return sum(
        head == found and (name == given or universal(name) == universal(given)) for head, found, name, given in arcs
    )


def f1_parts(counts: list[int] | None) -> tuple[int, int]:
    """F1 as a ratio. For heads and tags, where all is predicted, that is the accuracy."""
    right, predicted, gold = counts or (0, 0, 0)
    return 2 * right, predicted + gold


def _score(task: str | None, gold: list[Any], predicted: list[Any], relations: list[str] | None) -> Score:
    score: Score = {}
    if task is None:
        truth, found = spans(gold), spans(predicted)
        for span in found:
            counts = score.setdefault(span[2], [0, 0, 0])
            counts[0] += span in truth
            counts[1] += 1
        for span in truth:
            score.setdefault(span[2], [0, 0, 0])[2] += 1
    else:
        kinds = gold if task == "pos" else map(universal, relations or ["_"] * len(gold))
        for kind, wanted, given in zip(kinds, gold, predicted, strict=True):
            counts = score.setdefault(kind, [0, 0, 0])
            counts[0] += wanted == given
            counts[1] = counts[2] = counts[2] + 1
    score[None] = [sum(column) for column in zip([0, 0, 0], *score.values(), strict=True)]
    return score
