"""Answer searches' requests, and interleave several searches so that the device always has work queued.

A task is a generator that yields what it waits for, or None to give way during long host work. All tasks run on the
caller's thread; only a CPU's batches run on others.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from structattack.engine.attacks.requests import Ask, Confirm, Encode, Search, Tag
from structattack.engine.errors import ModelFailure, RandomVictim, describe, is_out_of_memory
from structattack.engine.runtime.lanes import Job, Lanes
from structattack.engine.victims.protocol import Divisible, Launch, Reply, Splices, Victim, ranges
from structattack.engine.victims.screen import ScreenFailure

type Task[T] = Generator[Launch | Divisible | None, list[Job] | None, T]


@contextmanager
def _in_model() -> Iterator[None]:
    """A user's function raises `ModelFailure` itself, so any lack of memory that is seen here is our own."""
    try:
        yield
    except (ScreenFailure, ModelFailure, RandomVictim):
        raise
    except Exception as error:
        raise (MemoryError if is_out_of_memory(error) else ModelFailure)(describe(error)) from error


class _Wait(NamedTuple):
    number: int  # in the order of launching
    ready: Callable[[], bool]
    parts: list[Job] | None  # in the lanes


class Scheduler[T]:
    def __init__(self, lanes: int) -> None:
        self._waits: dict[Task[T], _Wait | None] = {}  # oldest task first
        self._launches = 0
        self._lanes = Lanes(lanes)

    def add(self, task: Task[T]) -> None:
        self._waits[task] = None

    def finish_one(self) -> T:
        """Run until some task returns. The others keep their place, and their work stays queued."""
        try:
            self._lanes.queue()
            while True:
                task = self._pick()
                wait = self._waits[task]
                try:
                    work = task.send(wait and wait.parts)
                except StopIteration as stop:
                    del self._waits[task]
                    return stop.value
                self._waits[task] = work and self._begin(work)
        finally:
            self._lanes.stop()

    def _begin(self, work: Launch | Divisible) -> _Wait:
        self._launches += 1
        if isinstance(work, Launch):
            return _Wait(self._launches, work.ready, None)
        parts = self._lanes.queue(work.parts(-(-self._lanes.count // len(self._waits))))
        return _Wait(self._launches, lambda: all(part.done for part in parts), parts)

    def _pick(self) -> Task[T]:
        """A task whose answer has come, as it will queue more; else one with host work; else the next in line."""
        waiting = sorted(((wait, task) for task, wait in self._waits.items() if wait), key=lambda pair: pair[0].number)
        busy = len(waiting) == len(self._waits)
        if busy and waiting[0][0].parts:  # lanes finish in any order
            self._lanes.wait(lambda: any(wait.ready() for wait, _ in waiting))
        for wait, task in waiting:
            if wait.ready():
                return task
        return waiting[0][1] if busy else next(task for task, wait in self._waits.items() if not wait)


def serve[T](search: Search[T], models: Mapping[str, Any]) -> Task[T]:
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
        for part in (yield launch) or ():
            if part.error:
                raise part.error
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
