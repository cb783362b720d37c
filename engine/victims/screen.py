"""When a low-precision answer is trusted, and when the exact model is asked again."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

_MEMORY = 128  # rows over which the share of doubtful answers is averaged


class ScreenFailure(Exception):
    """A trusted answer was wrong. The band is wider now, and the shard must be redone."""


@dataclass
class Screen:
    name: str
    band: float  # an answer whose margin is not above this is redone exactly
    confirms_hits: bool  # whatever their margin
    cost: float  # of a screened pass, as a share of an exact one
    audit_share: float  # of the trusted answers, redone all the same
    safety: float  # the band stays this many times the widest margin at which a tag was seen to be wrong
    audited: int = 0
    failures: int = 0
    _doubt: dict[str, float] = field(default_factory=dict)
    _random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def pays(self, stage: str) -> bool:
        return self.cost + self._doubt.get(stage, 0.0) < 1

    def solid(self, least: np.ndarray) -> np.ndarray:
        """The screened rows that can be reported as they are."""
        return (least > self.band) & (not self.confirms_hits)

    def doubtful(self, stage: str, hit: np.ndarray, margin: np.ndarray, least: np.ndarray) -> np.ndarray:
        """The rows that need the exact model. Exact answers pass through here too, so `pays` stays up to date."""
        doubt = ~(margin > self.band) | (hit & ~self.solid(least))
        before = self._doubt.get(stage, 0.0)
        self._doubt[stage] = before + (float(doubt.mean()) - before) * len(doubt) / (len(doubt) + _MEMORY)
        return doubt

    def audit(self, trusted: np.ndarray) -> np.ndarray:
        chosen = trusted & (self._random.random(len(trusted)) < self.audit_share)
        self.audited += int(chosen.sum())
        return chosen

    def review(self, wrong_margins: np.ndarray, band: float) -> None:
        """Learn from tags that the exact model overturned, which were screened under `band`."""
        widest = float(np.nanmax(wrong_margins, initial=0.0))
        self.band = max(self.band, self.safety * widest)
        if widest > band:
            self.failures += 1
            raise ScreenFailure

    def describe(self) -> dict[str, Any]:
        band = round(self.band, 4) if np.isfinite(self.band) else None
        return {"screen": self.name, "band": band, "audited": self.audited, "audit_failures": self.failures}
