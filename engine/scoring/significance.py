"""The two tests of "Adversarial Attack and Defense of Structured Prediction Models", its section 4.6."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 50  # as in the paper

Counts = Sequence[Sequence[int]]  # [sentences, 2]: a part and its whole, such as right words and all words


class TTest(NamedTuple):
    t: float
    p: float


class SignTest(NamedTuple):
    wins: int
    losses: int
    p: float


def t_test(first: Sequence[float], second: Sequence[float]) -> TTest | None:
    """Student's, two-tailed, over one figure a seed. None where the seeds show no spread to test against."""
    if min(len(first), len(second)) < 2 or len(set(first)) == len(set(second)) == 1:
        return None
    moments = [value for it in (first, second) for value in (np.mean(it), np.std(it, ddof=1), len(it))]
    return TTest(*map(float, stats.ttest_ind_from_stats(*moments)))


def bootstrap_sign_test(first: Counts, second: Counts, resamples: int = RESAMPLES) -> SignTest:
    """One-tailed: is the first system's rate the higher? Both are scored on the same resamples of the sentences.

    Resamples are not independent evidence, so p falls as their number grows. The share of wins does not.
    """
    counts = np.array([first, second], np.int64).reshape(2, -1, 2)
    rng, sentences = np.random.default_rng(0), counts.shape[1]
    sums = np.stack([counts[:, rng.integers(sentences, size=sentences)].sum(1) for _ in range(resamples)])
    lead = sums[:, 0, 0] * sums[:, 1, 1] - sums[:, 1, 0] * sums[:, 0, 1]  # in whole numbers, so that ties are exact
    wins, losses = int((lead > 0).sum()), int((lead < 0).sum())
    p = stats.binomtest(wins, wins + losses, alternative="greater").pvalue if wins + losses else 1.0
    return SignTest(wins, losses, float(p))
