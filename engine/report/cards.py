"""The examples on the page: each as the JSON that the page's script draws, and a fair sample of them that fits."""

import heapq
import random
from typing import Any

import orjson

from structattack.engine.data.schemes import spans
from structattack.engine.report.rows import Row, aligned
from structattack.engine.report.wording import clip

_MOST_CARDS, _MOST_BYTES = 2000, 3_500_000
_LARGEST = _MOST_BYTES // 20
_SCORES = {"bertscore": "BERTScore", "similarity": "Similarity"}


class Cards:
    """Keeps the examples with the lowest random keys. A row's later examples yield to other rows' first ones."""

    def __init__(self, use_gold: bool) -> None:
        self._use_gold, self._rng = use_gold, random.Random(0)
        self._heap: list[tuple[float, int, int, bytes]] = []
        self._bytes, self._bar = 0, float("inf")

    def __len__(self) -> int:
        return len(self._heap)

    def add(self, row: Row) -> None:
        for number, example in enumerate(row["examples"]):
            if (key := number + self._rng.random()) >= self._bar:
                return
            # Inside a script element, only `<` can end the data.
            encoded = orjson.dumps(_card(row, example, self._use_gold)).replace(b"<", b"\\u003c")
            if len(encoded) > _LARGEST:  # and so are the row's other examples
                return
            heapq.heappush(self._heap, (-key, row["index"], number, encoded))
            self._bytes += len(encoded)
            while len(self._heap) > _MOST_CARDS or self._bytes > _MOST_BYTES:
                dropped = heapq.heappop(self._heap)
                self._bar, self._bytes = -dropped[0], self._bytes - len(dropped[3])

    def json(self) -> str:
        """In input order, and safe inside a script element."""
        return "[" + b",".join(entry[3] for entry in sorted(self._heap, key=lambda entry: entry[1:3])).decode() + "]"


def _card(row: Row, example: Row, use_gold: bool) -> Row:
    task, pairs = row.get("task"), aligned(len(row["tokens"]), example["edits"])
    source = example.get("label_source")  # where it is the references, they judge both sentences
    before = _side(row, row.get("gold") if use_gold and source != "references" else None)
    after = _side(example, example["labels"] if use_gold and source == "gold" else None)
    card = {
        "row": row["index"],
        "id": None if row["id"] is None else clip(row["id"]),
        "pairs": pairs,
        "before": before,
        "after": after,
        "edits": sorted({edit["op"] for edit in example["edits"]}),
        "criterion": example.get("criterion"),
        "strict": row.get("strict"),
        "entity": example.get("entity"),
        "scores": {name: example[key] for key, name in _SCORES.items() if example.get(key) is not None},
        "types": [],
    }
    if "predicted" not in example or "predicted" not in row:
        return card
    if task is None:
        start, end = example.get("entity") or (0, len(row["tokens"]))
        kinds = {kind for low, high, kind in spans(row["predicted"]) if low < end and start < high}
        return card | {"types": sorted(map(clip, kinds))}
    if task == "parse" and after["expected"] is None:  # the clean tree stands in
        after["expected"], after["by"] = _carried(row, pairs), "the clean prediction"
    return card | {"types": sorted({clip(old) for old, _ in changes(row, example, pairs)})}


def changes(row: Row, example: Row, pairs: list[tuple[int | None, int | None]]) -> list[tuple[str, str]]:
    """The old and new label of each word that is in both sentences and has another tag or head."""
    kept = [(old, new) for old, new in pairs if old is not None and new is not None]
    was, now = row["predicted"], example["predicted"]
    if row.get("task") != "parse":
        if example.get("label_source") == "references":  # a free rewrite's new word need not have the old one's tag
            kept = [(old, new) for old, new in kept if row["tokens"][old] == example["tokens"][new]]
        return [(was[old], now[new]) for old, new in kept if was[old] != now[new]]
    heads = _carried(row, pairs)
    names = [it.get("relations") or ["arc"] * len(it["tokens"]) for it in (row, example)]
    return [(names[0][old], names[1][new]) for old, new in kept if heads[new] not in (None, now[new])]


def _carried(row: Row, pairs: list[tuple[int | None, int | None]]) -> list[int | None]:
    """The clean heads, by the places of the edited sentence."""
    moved = {0: 0} | {old + 1: new + 1 for old, new in pairs if old is not None and new is not None}
    return [None if old is None else moved.get(row["predicted"][old]) for old, new in pairs if new is not None]


def _side(sentence: Row, gold: list[Any] | None) -> Row:
    """`expected` is what the answers are right or wrong `by`, with None for a word on which that is silent."""
    expected, by = gold, "gold"
    if gold is None and "references" in sentence:
        expected, by = [b if b == c else None for b, c in zip(*sentence["references"], strict=True)], "both references"
    lists = {
        "words": sentence["tokens"],
        "answers": sentence.get("predicted"),
        "relations": sentence.get("relations"),
        "expected": expected,
    }
    clipped = {name: items and [clip(it) if type(it) is str else it for it in items] for name, items in lists.items()}
    return clipped | {"by": by}
