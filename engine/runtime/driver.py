"""Cut a stream into shards as workers free up, and give the results back in input order."""

import math
import time
from collections.abc import Iterator
from typing import Any, Protocol

from structattack.engine.runtime.bundle import Bundle, Stream, split
from structattack.engine.runtime.shard import Shard, Worker

_SHARD_SECONDS = 8.0  # so that a kill costs well under a minute even where the rows get several times dearer
_MOST_ROWS, _MOST_BYTES = 8192, 4 << 20
_FIRST_ROWS = {False: 16, True: 512}  # by whether the workers interleave shards, as on a GPU
_GROWTH = 8
# Finished shards wait in memory for the ones before them. Past either bound, no new shard starts.
_MOST_WAITING_SECONDS, _MOST_WAITING_BYTES = 45.0, 512 << 20


class Executor(Protocol):
    @property
    def workers(self) -> list[dict[str, Any]]:
        """Their descriptions."""

    def room(self) -> int:
        """How many more bundles it wants now."""

    def submit(self, bundle: Bundle) -> None: ...

    def collect(self) -> list[Shard]:
        """Wait for finished shards, which may be parts of what was submitted. It may return none."""


class InProcess:
    def __init__(self, worker: Worker) -> None:
        self._worker, self.workers = worker, [worker.describe()]
        self._new: list[Bundle] = []
        self._busy = 0

    def room(self) -> int:
        return self._worker.victim.depth - self._busy

    def submit(self, bundle: Bundle) -> None:
        self._new.append(bundle)
        self._busy += 1

    def collect(self) -> list[Shard]:
        new, self._new = self._new, []
        shard = self._worker.exchange(new)
        self._busy -= 1
        self.workers = [shard.worker]
        return [shard]


class _Sizer:
    """Shards follow the measured pace. No result depends on where they are cut."""

    def __init__(self, interleaved: bool) -> None:
        self._least = self.rows = _FIRST_ROWS[interleaved]
        self.size = self.rows * 1024

    def learn(self, shard: Shard) -> None:
        if shard.seconds:
            scale = _SHARD_SECONDS / shard.seconds
            self.rows = max(1, int(min(shard.rows * scale, self.rows * _GROWTH, _MOST_ROWS)))
            self.size = max(1, int(min(1.5 * shard.size * scale, self.size * _GROWTH, _MOST_BYTES)))

    def share(self, left: float, workers: int) -> int:
        """Toward the end the shards shrink, so that all workers finish together."""
        fair = math.ceil(left / workers / 2) if workers > 1 and math.isfinite(left) else self.rows
        return min(self.rows, max(fair, self._least // 2))


def drive(stream: Stream, executor: Executor, start: int = 0) -> Iterator[Shard]:
    sizer = _Sizer(executor.workers[0]["depth"] > 1)
    waiting: dict[int, Shard] = {}
    handed, ended, moved = start, False, time.monotonic()

    def feed() -> None:
        nonlocal handed, ended
        held_up = waiting and (
            time.monotonic() - moved > _MOST_WAITING_SECONDS
            or sum(len(shard.lines) for shard in waiting.values()) > _MOST_WAITING_BYTES
        )
        if not ended and not held_up and (room := executor.room()) > 0:
            rows = sizer.share(stream.rows_left(), len(executor.workers))
            bundle = stream.take(rows * room, sizer.size * room)
            ended = bundle is None
            for part in split(bundle, room) if bundle else []:
                executor.submit(part)
                handed += len(part)

    feed()
    while start < handed or not ended:  # there may be no worker for a while
        for shard in executor.collect():
            sizer.learn(shard)
            waiting[shard.start] = shard
        due = []
        while start in waiting:
            due.append(waiting.pop(start))
            start, moved = start + due[-1].rows, time.monotonic()
        feed()
        yield from due
