"""What the page needs from the rows, gathered in one pass and in bounded memory."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict

from structattack.engine.data.schemes import spans
from structattack.engine.report.cards import Cards, changes
from structattack.engine.report.rows import ATTACKED, Row, Score, aligned, attacked_score, clean_score
from structattack.engine.report.wording import clip

LENGTHS = (5, 10, 15, 20, 30, 50, 100)  # the most words in each band but the last
_MOST_KEYS = 50_000  # past this, only the commonest are counted on
_REASONS = 10
_FOLDER = re.compile(r"^.*?(?=[^/\\]*:\d+: )", re.DOTALL)  # of the file that a reason starts with
_EXCEPTION_TEXT = re.compile(r"(: the victim fails on this row: \w+).*", re.DOTALL)


class Digest:
    def __init__(self, use_gold: bool) -> None:
        self._use_gold, self.rows = use_gold, 0
        # [successes, attackable sentences]
        self.by_type: dict[str, list[int]] = defaultdict(lambda: [0, 0])
        self.by_length: dict[int, list[int]] = defaultdict(lambda: [0, 0])
        # The sums of the rows' scores, over the rows that have both.
        self.clean: Score = defaultdict(lambda: [0, 0, 0])
        self.attacked: Score = defaultdict(lambda: [0, 0, 0])
        self.gold_void = False  # whether gold fails to hold for some output
        self.words: Counter[str] = Counter()  # by sentences
        self.changes: Counter[tuple[str, str]] = Counter()  # by words, in each row's first example
        self.edits: Counter[str] = Counter()
        self.reasons: list[tuple[str, str]] = []
        self.cards = Cards(use_gold)

    def add(self, row: Row) -> None:
        self.rows += 1
        if "reason" in row and len(self.reasons) < _REASONS:
            self.reasons.append((row["status"], clip(_public_reason(row["reason"]), 400)))
        if row["status"] in ATTACKED:
            kinds = () if "task" in row else {kind for _, _, kind in spans(row["predicted"])}
            for counts in (
                self.by_length[bisect_left(LENGTHS, len(row["tokens"]))],
                *map(self.by_type.__getitem__, kinds),
            ):
                counts[0] += row["status"] == "success"
                counts[1] += 1
        if self._use_gold and (clean := clean_score(row)):
            attacked = attacked_score(row, clean)
            self.gold_void |= attacked is None
            _add(self.clean, clean)
            _add(self.attacked, attacked or {})
        if row["examples"]:
            self._examples(row)

    def gold_kinds(self) -> dict[str, int]:
        """How often gold has each type, tag or relation."""
        return {
            kind: counts[2] for kind, counts in self.clean.items() if kind is not None and kind != "_" and counts[2]
        }

    def _examples(self, row: Row) -> None:
        edits = Counter((edit["op"], edit["token"]) for example in row["examples"] for edit in example["edits"])
        for (op, _), count in edits.items():
            self.edits[op] += count
        self.words.update(list(dict.fromkeys(clip(token) for op, token in edits if op != "delete")))
        first = row["examples"][0]
        if "predicted" in row and "predicted" in first:
            found = changes(row, first, aligned(len(row["tokens"]), first["edits"]))
            self.changes.update([(clip(old), clip(new)) for old, new in found])
        if len(self.words) > _MOST_KEYS:
            self.words = Counter(dict(self.words.most_common(_MOST_KEYS // 2)))
        if len(self.changes) > _MOST_KEYS:
            self.changes = Counter(dict(self.changes.most_common(_MOST_KEYS // 2)))
        self.cards.add(row)


def _public_reason(reason: str) -> str:
    """Pages get passed on, and an exception's text may hold anything, so only its type is shown."""
    return _EXCEPTION_TEXT.sub(r"\1", _FOLDER.sub("", reason, count=1))


def _add(total: Score, score: Score) -> None:
    for kind, (right, predicted, gold) in score.items():
        counts = total[kind]
        counts[0] += right
        counts[1] += predicted
        counts[2] += gold
