"""The figures of two runs, gathered from their rows in pairs."""

from collections import Counter, defaultdict

from structattack.engine.attacks.structure import matches
from structattack.engine.data.schemes import spans
from structattack.engine.report.paired import Difference, Paired
from structattack.engine.report.rows import ATTACKED, Row, Score, attacked_score, clean_score, f1_parts
from structattack.engine.scoring.agreement import disagreements

RATES = ("success_rate", "success_rate_upper")  # the figures in which lower is better
_ORDER = (*RATES, "entities", "recall", "clean", "attacked", "agreement")


def both_attacked(old: Row, new: Row) -> bool:
    return old["status"] in ATTACKED and new["status"] in ATTACKED


class Measures:
    """`use_gold` is false where the gold types and a victim's do not meet."""

    def __init__(self, use_gold: bool) -> None:
        self._use_gold = use_gold
        self._figures: dict[str | None, dict[str, Paired]] = defaultdict(lambda: defaultdict(Paired))
        self._void: set[str] = set()  # figures that some row cannot give
        self.counts: Counter[str] = Counter()

    def figures(self, kind: str | None = None) -> dict[str, Difference]:
        """For one type, or for all."""
        found = {name: self._figures[kind][name].difference() for name in _ORDER if name not in self._void}
        return {name: difference for name, difference in found.items() if difference}

    def by_type(self) -> dict[str, dict[str, Difference]]:
        found = {kind: self.figures(kind) for kind in sorted(kind for kind in self._figures if kind is not None)}
        return {kind: figures for kind, figures in found.items() if figures}

    def add(self, old: Row, new: Row) -> None:
        before, after = (clean_score(old), clean_score(new)) if self._use_gold else (None, None)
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
        elif "predicted" in old and "predicted" in new:
            (self._without_gold_structure if "task" in old else self._without_gold_entities)(old, new)

    def _rates(self, old: Row, new: Row, score: Score | None) -> None:
        was, now = old["status"] == "success", new["status"] == "success"
        self.counts.update(both=1, newly_broken=now and not was, newly_resisting=was and new["status"] == "resisted")
        held = [] if "task" in old else spans(old["predicted"] if score is None else old["gold"])
        for kind in {None, *(span[2] for span in held)}:
            self._figures[kind]["success_rate"].add(was, 1, now, 1)
        self._figures[None]["success_rate_upper"].add(old["status"] != "resisted", 1, new["status"] != "resisted", 1)

    def _scores(self, name: str, before: Score, after: Score) -> None:
        for kind in {*before, *after}:
            self._figures[kind][name].add(*f1_parts(before.get(kind)), *f1_parts(after.get(kind)))

    def _without_gold_entities(self, old: Row, new: Row) -> None:
        """Entities are counted as shares of the old run's."""
        before, after = ([span[2] for span in spans(row["predicted"])] for row in (old, new))
        self._figures[None]["entities"].add(len(before), len(before), len(after), len(before))
        for kind in {*before, *after}:
            count = before.count(kind)
            self._figures[kind]["entities"].add(count, count, after.count(kind), count)
        kept = [now != "O" for was, now in zip(old["predicted"], new["predicted"], strict=True) if was != "O"]
        self.counts.update(answers=len(kept), answers_kept=sum(kept))

    def _without_gold_structure(self, old: Row, new: Row) -> None:
        if "references" in old and "references" in new:
            a, b = (disagreements(row["predicted"], *row["references"]) for row in (old, new))
            m, n = a["agreed_words"], b["agreed_words"]
            self._figures[None]["agreement"].add(m - a["consensus_words"], m, n - b["consensus_words"], n)
        else:
            self.counts.update(answers=len(old["tokens"]), answers_kept=matches(old["predicted"], new["predicted"]))
