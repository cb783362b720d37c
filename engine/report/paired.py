"""The difference between two runs in a ratio of sums, such as a success rate or F1, on the same sentences."""

import math
from collections import Counter
from dataclasses import dataclass
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)
# Half a sentence of each outcome, so that a few sentences that all agree do not give an interval of no width.
_PRIOR = {(old, 1, new, 1): 0.5 for old in (0, 1) for new in (0, 1)}


@dataclass(frozen=True)
class Difference:
    sentences: int
    old: float
    new: float
    difference: float  # new - old
    interval: tuple[float, float]  # of the difference, at 95%


class Paired:
    """Sentences are the independent units, and the variance is the delta method's.

    Where every part is 0 or 1 of a whole of 1, this is Agresti and Min's interval for paired proportions. Beside
    sentences of many words their prior weighs too little, so there the interval is Student's.
    """

    def __init__(self) -> None:
        self._seen: Counter[tuple[int, int, int, int]] = Counter()

    def add(self, old_part: int, old_whole: int, new_part: int, new_whole: int) -> None:
        if old_part or old_whole or new_part or new_whole:
            self._seen[old_part, old_whole, new_part, new_whole] += 1

    def difference(self) -> Difference | None:
        """None where either ratio is 0 / 0."""
        a, m, b, n = _sums(list(self._seen.items()))
        if not (m and n):
            return None
        old, new = a / m, b / n
        weighted = [*self._seen.items(), *_PRIOR.items()]
        a, m, b, n = _sums(weighted)
        centre = b / n - a / m
        variance = sum(w * ((x[2] - b / n * x[3]) / n - (x[0] - a / m * x[1]) / m) ** 2 for x, w in weighted)
        is_rate = all(x[1] == x[3] == 1 and x[2] <= 1 for x in self._seen)
        half, change = (_Z if is_rate else _student(self._seen.total())) * math.sqrt(variance), new - old
        low, high = max(centre - half, -max(1.0, old)), min(centre + half, 1.0 if new <= 1 else math.inf)
        return Difference(self._seen.total(), old, new, change, (min(low, change), max(high, change)))


def _student(sentences: int) -> float:
    """In place of z: Student's t, by Fisher's series, times the correction for a variance taken about its own mean."""
    freedom = max(sentences - 1, 1)
    t = _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
    return t * math.sqrt(1 + 1 / freedom)


def _sums(weighted: list[tuple[tuple[int, int, int, int], float]]) -> list[float]:
    return [sum(weight * sentence[i] for sentence, weight in weighted) for i in range(4)]
