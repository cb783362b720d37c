"""What a search may yield to the scheduler. Each request names its model, and is answered by `send`.

A search is a generator over a whole block of sentences, so each request fills batches across them. It may take any
number of rounds and address any of the run's models. Yielding None lets other blocks feed the device meanwhile.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from structattack.engine.victims.protocol import Reply, Splices

VICTIM = "victim"


@dataclass(frozen=True, slots=True)
class Encode:
    """Answered with a `Pool`."""

    sentences: list[list[str]]
    model: str = VICTIM


@dataclass(frozen=True, slots=True)
class Tag:
    """Answered with a `Reply` whose verdicts are sure and whose hits are fit to report."""

    splices: Splices
    model: str = VICTIM


@dataclass(frozen=True, slots=True)
class Confirm:
    """Make more rows of an earlier reply fit to report, in place."""

    splices: Splices
    reply: Reply
    rows: np.ndarray
    model: str = VICTIM


Request = Encode | Tag | Confirm
T = TypeVar("T")
Search = Generator[Request | None, Any, T]
