"""How unlikely a neural victim finds given labels. Its screen gives a bound on that, and fp32 the value."""

from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from structattack.engine.victims.neural import NeuralVictim
from structattack.engine.victims.protocol import offsets

Labelled = tuple[list[str], list[str]]  # words, and one of the victim's own labels for each
_ROWS = 4096  # at a time
_TOO_LONG = -np.inf


class Likelihood:
    """A surprisal is minus the log probability of all of a sentence's labels.

    It is minus infinity for a sentence past the victim's limit, and NaN where the victim's output is not finite.
    """

    gives = frozenset({"labels", "bounds", "surprisals"})

    def __init__(self, victim: NeuralVictim) -> None:
        self._victim = victim
        self._numbers = {label: number for number, label in enumerate(victim.tagset.labels)}

    def labels(self, sentences: list[list[str]]) -> list[tuple[list[str], float]]:
        """The victim's own labels for sentences within its limit, and their surprisal."""
        logits, names = self._logits(sentences, exact=True), self._victim.tagset.labels
        return [
            ([names[label] for label in part.argmax(1).tolist()], float(_surprisals(part, part.argmax(1), 0.0).sum()))
            for part in logits.split(list(map(len, sentences)))
        ]

    def bounds(self, rows: list[Labelled]) -> list[float]:
        """What each surprisal is at most, if no word's log odds are off by more than the screen's band."""
        screen = self._victim.screen
        if screen is None:
            return self._sums(rows, exact=True, slack=0.0).tolist()
        sums = self._sums(rows, exact=False, slack=screen.band)
        bounds = np.where(np.isnan(sums), np.inf, sums).tolist()
        self.surprisals([(rows[i], bounds[i]) for i in np.flatnonzero(screen.audit(np.isfinite(sums)))])
        return bounds

    def surprisals(self, rows: list[tuple[Labelled, float]]) -> list[float]:
        """For rows with their bounds. Each is also a test of the screen."""
        screen, bounds = self._victim.screen, [bound for _, bound in rows]
        if screen is None or not rows:
            return bounds
        exact = self._sums([row for row, _ in rows], exact=True, slack=0.0)
        excess = exact - bounds
        screen.review(np.nextafter(screen.band + excess[excess > 0], np.inf), screen.band)
        return exact.tolist()

    def _sums(self, rows: list[Labelled], exact: bool, slack: float) -> np.ndarray:
        sums = np.full(len(rows), _TOO_LONG)
        for low in range(0, len(rows), _ROWS):
            fits = low + np.flatnonzero(self._pieces([words for words, _ in rows[low : low + _ROWS]]))
            if len(fits):
                sentences, labels = zip(*(rows[i] for i in fits), strict=True)
                wanted = torch.tensor([self._numbers[label] for label in chain.from_iterable(labels)])
                each = _surprisals(self._logits(list(sentences), exact), wanted, slack).numpy()
                sums[fits] = np.add.reduceat(each, offsets(np.array(list(map(len, sentences))))[:-1])
        return sums

    def _pieces(self, sentences: list[list[str]]) -> np.ndarray:
        """Of each sentence; 0 for one past the limit."""
        pool = self._victim.encode(sentences)
        pieces = pool.sizes
        return pieces * (pieces <= pool.limit)

    def _logits(self, sentences: list[list[str]], exact: bool) -> Tensor:
        victim = self._victim
        victim.tokens["exact" if exact else "screen"] += int(self._pieces(sentences).sum())
        return victim.logits(sentences, victim.exact if exact else victim.fast)


def _surprisals(logits: Tensor, labels: Tensor, slack: float) -> Tensor:
    """Of each word's label, with its log odds lowered by `slack`. In fp64, since most are close to 0."""
    logits, labels = logits.double(), labels[:, None]
    odds = logits.gather(1, labels)[:, 0] - logits.scatter(1, labels, -torch.inf).logsumexp(1)
    return torch.where(logits.amax(1).isfinite(), F.softplus(slack - odds), torch.nan)
