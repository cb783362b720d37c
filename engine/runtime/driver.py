"""Cut a stream into shards as workers free up, and give the results back in input order."""

import math
import time
from collections.abc import Iterator
from typing import Any, Protocol

from structattack.engine.errors import forbid_exit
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
        return self._worker.room - self._busy

    def submit(self, bundle: Bundle) -> None:
        self._new.append(bundle)
        self._busy += 1

    def collect(self) -> list[Shard]:
        new, self._new = self._new, []
        with forbid_exit():
            shard = self._worker.exchange(new)
        self._busy -= 1
        self.workers = [shard.worker]
        return [shard]


class _Sizer:
    """Shards follow the measured pace. No result depends on where they are cut."""

    def __init__(self, interleaved: bool) -> None:
        self._least = self.rows = _FIRST_ROWS[interleaved]
        self.size, self._growth = self.rows * 1024, _GROWTH

    def learn(self, shard: Shard) -> None:
        if shard.abandoned:
            self._growth = 2  # so that the same dear rows are not run into at full size again
            self.rows = max(1, min(shard.rows // _GROWTH, self._least))
        elif shard.seconds:
            scale = _SHARD_SECONDS / shard.seconds
            self.rows = max(1, int(min(shard.rows * scale, self.rows * self._growth, _MOST_ROWS)))
            self.size = max(1, int(min(1.5 * shard.size * scale, self.size * _GROWTH, _MOST_BYTES)))

    def share(self, left: float, workers: int) -> int:
        """Toward the end the shards shrink, so that all workers finish together."""
        fair = math.ceil(left / workers / 2) if workers > 1 and math.isfinite(left) else self.rows
        return min(self.rows, max(fair, self._least // 2))


def drive(stream: Stream, executor: Executor, start: int = 0) -> Iterator[Shard]:
    sizer = _Sizer(executor.workers[0]["depth"] > 1)
    out: list[Bundle] = []  # handed out, and not yet given back in order
    again: list[Bundle] = []  # of abandoned shards, in order
    waiting: dict[int, Shard] = {}
    ended, moved = False, time.monotonic()

    def take(rows: int, size: int) -> Bundle | None:
        nonlocal ended
        if again:
            bundle = again.pop(0)
            if len(bundle) > rows:
                again.insert(0, bundle.slice(rows, len(bundle)))
            return bundle.slice(0, min(rows, len(bundle)))
        held_up = waiting and (
            time.monotonic() - moved > _MOST_WAITING_SECONDS
            or sum(len(shard.lines) for shard in waiting.values()) > _MOST_WAITING_BYTES
        )
        if ended or held_up:
            return None
        fresh = stream.take(rows, size)
        ended = fresh is None
        out.extend([fresh] if fresh else [])
        return fresh

    def feed() -> None:
        if (room := executor.room()) > 0:
            bundle = take(sizer.share(stream.rows_left(), len(executor.workers)) * room, sizer.size * room)
            for part in split(bundle, room) if bundle else []:
                executor.submit(part)

    feed()
    while out or not ended:  # there may be no worker for a while
        for shard in executor.collect():
            sizer.learn(shard)
            if shard.abandoned:
                whole = next(bundle for bundle in reversed(out) if bundle.start <= shard.start)
                again.append(whole.slice(shard.start - whole.start, shard.start - whole.start + shard.rows))
                again.sort(key=lambda bundle: bundle.start)
            else:
                waiting[shard.start] = shard
        due = []
        while start in waiting:
            due.append(waiting.pop(start))
            start, moved = start + due[-1].rows, time.monotonic()
        out[:] = [bundle for bundle in out if bundle.start + len(bundle) > start]
        feed()
        yield from due
