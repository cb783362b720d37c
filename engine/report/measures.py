"""The figures of two runs, gathered from their rows in pairs."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from structattack.engine.attacks.structure import matches
from structattack.engine.data.schemes import spans
from structattack.engine.report.paired import Difference, Paired
from structattack.engine.report.rows import (
    ATTACKED,
    UNTESTED,
    Row,
    Score,
    attacked_score,
    clean_score,
    f1_parts,
    labelled_right,
    with_gold_of,
)
from structattack.engine.scoring.agreement import disagreements

RATES = ("success_rate", "success_rate_upper")  # the figures in which lower is better
_ORDER = (*RATES, "entities", "recall", "clean", "labelled", "attacked", "agreement")


def both_attacked(old: Row, new: Row) -> bool:
    return old["status"] in ATTACKED and new["status"] in ATTACKED


def paired_rates(pairs: Iterable[tuple[Row, Row]]) -> Difference | None:
    """The success rates of two runs over the sentences that both could attack; None if there is no such sentence."""
    rates = Paired()
    for old, new in pairs:
        if both_attacked(old, new):
            rates.add(old["status"] == "success", 1, new["status"] == "success", 1)
    return rates.difference()


def _unanswered(row: Row, status: str) -> Row:
    """The row of a model that failed on this sentence: it finds no entity, and gets no head or tag right."""
    predicted = [None if "task" in row else "O"] * len(row["tokens"])
    kept = {key: value for key, value in row.items() if key != "attempt"}
    return kept | {"status": status, "predicted": predicted, "examples": []}


class Measures:
    def __init__(self, use_gold: bool) -> None:
        self._use_gold = use_gold
        self._figures: dict[str | None, dict[str, Paired]] = defaultdict(lambda: defaultdict(Paired))
        self._void: set[str] = set()  # figures that some row cannot give
        self.counts: Counter[str] = Counter()
        # Without gold: the old model's answers, and those that the new one gives too. By entity type, and under None.
        self.answers: Counter[str | None] = Counter()
        self.kept: Counter[str | None] = Counter()

    def figures(self, kind: str | None = None) -> dict[str, Difference]:
        """For one type, or for all."""
        found = {name: self._figures[kind][name].difference() for name in _ORDER if name not in self._void}
        return {name: difference for name, difference in found.items() if difference}

    def by_type(self) -> dict[str, dict[str, Difference]]:
        found = {kind: self.figures(kind) for kind in sorted(kind for kind in self._figures if kind is not None)}
        return {kind: figures for kind, figures in found.items() if figures}

    def add(self, old: Row, new: Row) -> None:
        if new["status"] in UNTESTED and old["status"] not in UNTESTED and "predicted" in old:
            self.counts["newly_untested"] += 1
            new = new if "predicted" in new else _unanswered(old, new["status"])
            if old["status"] in ATTACKED:
                self._figures[None]["success_rate_upper"].add(old["status"] != "resisted", 1, 1, 1)
        if self._use_gold and "predicted" in old and "predicted" in new and ("gold" in old) != ("gold" in new):
            self.counts["gold_in_old" if "gold" in old else "gold_in_new"] += 1
            old, new = with_gold_of(old, new), with_gold_of(new, old)
        before = after = clean_score(old) if self._use_gold else None
        if before is not None and ("gold" not in new or old["predicted"] != new.get("predicted")):
            after = clean_score(new)
        if both_attacked(old, new):
            self._rates(old, new, before)
        elif old["status"] in ATTACKED or new["status"] in ATTACKED:
            self.counts["only_old" if old["status"] in ATTACKED else "only_new"] += 1
        if before is not None and after is not None:
            self._scores("clean", before, after)
            before_attacked, after_attacked = attacked_score(old, before), attacked_score(new, after)
            if before_attacked is None or after_attacked is None:
                self._void.add("attacked")
            else:
                self._scores("attacked", before_attacked, after_attacked)
            for kind in {*before, *after} if "task" not in old else ():
                (a, _, m), (b, _, n) = (score.get(kind, (0, 0, 0)) for score in (before, after))
                self._figures[kind]["recall"].add(a, m, b, n)
            if old.get("gold_relations") and new.get("gold_relations") and old.get("relations"):
                words = len(old["tokens"])
                self._figures[None]["labelled"].add(labelled_right(old), words, labelled_right(new), words)
        elif "predicted" in old and "predicted" in new:
            (self._without_gold_structure if "task" in old else self._without_gold_entities)(old, new)

    def _rates(self, old: Row, new: Row, score: Score | None) -> None:
        was, now = old["status"] == "success", new["status"] == "success"
        self.counts.update(both=1, newly_broken=now and not was, newly_resisting=was and new["status"] == "resisted")
        if "task" in old:
            held = []
        elif score is None:
            held = [kind for _, _, kind in spans(old["predicted"])]
        else:
            held = [kind for kind, counts in score.items() if kind is not None and counts[2]]
        for kind in {None, *held}:
            self._figures[kind]["success_rate"].add(was, 1, now, 1)
        self._figures[None]["success_rate_upper"].add(old["status"] != "resisted", 1, new["status"] != "resisted", 1)

    def _scores(self, name: str, before: Score, after: Score) -> None:
        for kind in {*before, *after}:
            self._figures[kind][name].add(*f1_parts(before.get(kind)), *f1_parts(after.get(kind)))

    def _without_gold_entities(self, old: Row, new: Row) -> None:
        """Entities are counted as shares of the old run's. One is kept if a new one of its type overlaps it."""
        was, now = spans(old["predicted"]), spans(new["predicted"])
        before, after = [span[2] for span in was], [span[2] for span in now]
        self._figures[None]["entities"].add(len(before), len(before), len(after), len(before))
        for kind in {*before, *after}:
            count = before.count(kind)
            self._figures[kind]["entities"].add(count, count, after.count(kind), count)
        for start, end, kind in was:
            kept = any(kind == other and low < end and start < high for low, high, other in now)
            for key in (None, kind):
                self.answers[key] += 1
                self.kept[key] += kept

    def _without_gold_structure(self, old: Row, new: Row) -> None:
        if "references" in old and "references" in new:
            a, b = (disagreements(row["predicted"], *row["references"]) for row in (old, new))
            m, n = a["agreed_words"], b["agreed_words"]
            self._figures[None]["agreement"].add(m - a["consensus_words"], m, n - b["consensus_words"], n)
        else:
            self.answers[None] += len(old["tokens"])
            self.kept[None] += matches(old["predicted"], new["predicted"])
