"""Answer searches' requests, and interleave several searches so that the device always has work queued.

There are no threads. A task is a generator that yields what it waits for, or None to give way during long host work.
"""

from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import numpy as np

from structattack.engine.attacks.requests import Ask, Confirm, Encode, Search, Tag
from structattack.engine.victims.protocol import Launch, Reply, Splices, Victim, ranges
from structattack.engine.victims.screen import ScreenFailure

T = TypeVar("T")
Task = Generator[Launch | None, None, T]


class ModelFailure(Exception):
    """A model raised. Unlike a fault in an attack, this may be down to one row."""


@contextmanager
def _in_model() -> Iterator[None]:
    try:
        yield
    except ScreenFailure:
        raise
    except Exception as error:
        raise ModelFailure(f"{type(error).__name__}: {error}") from error


class Scheduler(Generic[T]):
    def __init__(self) -> None:
        self._waits: dict[Task[T], tuple[int, Launch] | None] = {}  # oldest task first
        self._launches = 0

    def __len__(self) -> int:
        return len(self._waits)

    def add(self, task: Task[T]) -> None:
        self._waits[task] = None

    def finish_one(self) -> T:
        """Run until some task returns. The others keep their place, and their work stays queued on the device."""
        while True:
            task = self._pick()
            try:
                launch = next(task)
            except StopIteration as stop:
                del self._waits[task]
                return stop.value
            self._launches += 1
            self._waits[task] = (self._launches, launch) if launch else None

    def _pick(self) -> Task[T]:
        """A task whose answer has come, as it will queue more; else one with host work; else the next in line."""
        waiting = sorted(((wait, task) for task, wait in self._waits.items() if wait), key=lambda pair: pair[0][0])
        if waiting and (waiting[0][0][1].ready() or len(waiting) == len(self._waits)):
            return waiting[0][1]
        return next(task for task, wait in self._waits.items() if not wait)


def serve(search: Search[T], models: Mapping[str, Any]) -> Task[T]:
    """Run a search to its end."""
    answer: Any = None
    while True:
        try:
            request = search.send(answer)
        except StopIteration as stop:
            return stop.value
        answer = None
        match request:
            case None:
                yield None
            case Encode(sentences, model):
                with _in_model():
                    answer = models[model].encode(sentences)
            case Ask(model, kind, items):
                with _in_model():
                    answer = getattr(models[model], kind)(items)
                yield None
            case Tag(splices, model):
                answer = yield from _tag(models[model], splices)
            case Confirm(splices, reply, rows, model):
                yield from _redo(models[model], splices, reply, rows[~reply.solid[rows]])


def _run(victim: Victim, splices: Splices, exact: bool) -> Task[Reply]:
    with _in_model():
        launch = victim.launch(splices, exact)
        yield launch
        return launch.collect()


def _tag(victim: Victim, splices: Splices) -> Task[Reply]:
    screen = victim.screen
    exact = screen is None or not screen.pays(splices.stage)
    reply = yield from _run(victim, splices, exact)
    if screen:
        doubtful = screen.doubtful(splices.stage, reply.hit, reply.margin, reply.least)
        if not exact:
            reply.solid, reply.band = screen.solid(reply.least), screen.band
            yield from _redo(victim, splices, reply, np.flatnonzero(doubtful | screen.audit(~doubtful)))
    return reply


def _redo(victim: Victim, splices: Splices, reply: Reply, rows: np.ndarray) -> Task[None]:
    """Replace screened rows with exact ones. Every such row is also a test of the screen."""
    if not len(rows):
        return
    again = splices[rows]
    exact = yield from _run(victim, again, exact=True)
    old, new = ranges(reply.at[rows], again.words), ranges(exact.at, again.words)
    if victim.screen:
        sound = np.repeat(~(reply.broken[rows] | exact.broken), again.words)
        victim.screen.review(reply.margins[old][sound & (reply.tags[old] != exact.tags[new])], reply.band)
    reply.tags[old], reply.margins[old] = exact.tags[new], exact.margins[new]
    reply.hit[rows], reply.margin[rows], reply.least[rows] = exact.hit, exact.margin, exact.least
    reply.solid[rows] = True
