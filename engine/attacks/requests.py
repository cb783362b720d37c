"""What a search may yield to the scheduler. Each request names its model, and is answered by `send`.

A search is a generator over a whole block of sentences, so each request fills batches across them. It may take any
number of rounds and address any of the run's models. Yielding None lets other blocks feed the device meanwhile.
"""

from collections.abc import Generator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from structattack.engine.victims.protocol import Reply, Splices

VICTIM = "victim"
_FINAL = ("losses", "similarities")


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


@dataclass(frozen=True, slots=True)
class Ask:
    """Answered with a list, one answer an item, by the model's method called `kind`."""

    model: str
    kind: str
    items: list[Any]


Request = Encode | Tag | Confirm | Ask
type Search[T] = Generator[Request | None, Any, T]


def together(searches: list[Search[None]]) -> Search[None]:
    """Run one search a sentence, each yielding `Ask`s, as one whose requests are filled across them.

    The fullest request goes first. Scoring, which ends each search, waits until all of them have come to it.
    """
    waiting: dict[tuple[str, str], list[tuple[Search[None], Ask]]] = {}

    def resume(search: Search[None], answer: Any) -> None:
        try:
            ask = search.send(answer)
        except StopIteration:
            return
        assert isinstance(ask, Ask)
        waiting.setdefault((ask.model, ask.kind), []).append((search, ask))

    for search in searches:
        resume(search, None)
    while waiting:
        key = max(waiting, key=lambda key: (key[1] not in _FINAL, len(waiting[key])))
        group = waiting.pop(key)
        answers = iter((yield Ask(*key, [item for _, ask in group for item in ask.items])))
        for search, ask in group:
            resume(search, list(islice(answers, len(ask.items))))
