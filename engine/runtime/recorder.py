"""Commit shards to the run folder, on a thread of its own so that the disk never holds up the device."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from structattack.engine.runtime.folder import RunFolder
from structattack.engine.runtime.shard import Shard
from structattack.engine.runtime.tally import examples

STALL_SECONDS = 120.0


class Recorder:
    """`summarise` makes the summary from the counts so far, which include `rows` and `bytes`."""

    def __init__(
        self,
        folder: RunFolder,
        counts: Counter[str],
        max_examples: int | None,
        summarise: Callable[[Counter[str]], dict[str, Any]],
        notify: Callable[[str], None],
    ) -> None:
        self.counts = counts
        self._folder, self._max_examples, self._summarise, self._notify = folder, max_examples, summarise, notify
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._closed, self._moved = threading.Event(), time.monotonic()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._writer.shutdown()
        self._wait()

    @property
    def has_enough(self) -> bool:
        return self._max_examples is not None and examples(self.counts) >= self._max_examples

    def add(self, shard: Shard) -> None:
        if self._max_examples is not None and examples(self.counts + shard.counts) >= self._max_examples:
            shard = _cut(shard, self._max_examples - examples(self.counts))
        self._wait()
        self.counts = self.counts + shard.counts + Counter(rows=shard.rows, bytes=len(shard.lines))
        self._writing = self._writer.submit(self._folder.commit, shard.start, shard.lines, self._summarise(self.counts))
        self._moved = time.monotonic()

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _watch(self) -> None:
        while not self._closed.wait(STALL_SECONDS / 4):
            if time.monotonic() - self._moved > STALL_SECONDS:
                self._notify(
                    f"Stalled: row {self.counts['rows']:,} has been waited for over {STALL_SECONDS:.0f} seconds. "
                    "The victim may hang, or no worker be left. Ctrl-C stops, and the same command resumes."
                )
                self._moved = time.monotonic()


def _cut(shard: Shard, wanted: int) -> Shard:
    """The shard up to the row that brings its examples to `wanted`."""
    results = []
    for result in shard.lines.rows():
        results.append(result)
        if (wanted := wanted - len(result["examples"])) <= 0:
            break
    kept = Shard.encoded(results)
    kept.counts.update({key: count for key, count in shard.counts.items() if key.startswith("tokens:")})
    return kept
