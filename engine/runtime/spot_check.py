"""Run some stored rows again before trusting them all.

No fingerprint sees the weights or the service behind a function. A row is attacked again from the start, since a new
model may give the same clean tags and still break where the old one resisted.
"""

import random
import time
from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import orjson

from structattack.engine.data.source import Source
from structattack.engine.runtime.bundle import Bundle, Chunks
from structattack.engine.runtime.driver import Executor
from structattack.engine.runtime.folder import pick_results

_ROWS_READ = 20_000  # evenly spread; the sample is drawn from these
_ROWS_PER_STATUS, _MAX_SAMPLE_BYTES = 500, 64 << 20  # of input
_COSTLY_QUERIES = 5000  # a row that took more comes last in the sample
# A quick victim answers the whole sample. A slow one is asked for a share of the time that its run took.
_MIN_ROWS, _MIN_SECONDS, _MAX_SECONDS, _SHARE_OF_RUN = 24, 3.0, 60.0, 0.05


def first_stale_row(run: Path, summary: dict[str, Any], source: Source, executor: Executor) -> int | None:
    """The index of a stored row that now comes out differently, if the sample holds one. `source` is used up."""
    stored = _sample(run, summary)
    bundles = _bundles(source, stored)
    seconds = max(_MIN_SECONDS, _SHARE_OF_RUN * summary["seconds"]["attack"])
    began, sent, waiting = time.monotonic(), 0, 0

    def goes_on() -> bool:
        spent = time.monotonic() - began
        return sent < len(bundles) and spent < _MAX_SECONDS and (sent < _MIN_ROWS or spent < seconds)

    while waiting or goes_on():
        while executor.room() > 0 and goes_on():
            executor.submit(bundles[sent])
            sent, waiting = sent + 1, waiting + 1
        for shard in executor.collect() if waiting or goes_on() else ():
            waiting -= 1
            if _verdict(next(shard.lines.rows())) != stored[shard.start]:
                return shard.start
    return None


def _sample(run: Path, summary: dict[str, Any]) -> dict[int, int]:
    """Verdicts by row, in the order in which to check them. The statuses take turns, so that a rare one is met."""
    by_status: dict[str, list[tuple[bool, float, int, int]]] = {}
    rng = random.Random(0)
    for row in pick_results(run, summary, [True] + [False] * (summary["rows"] // _ROWS_READ)):
        if row["status"] != "invalid":  # such a row claims nothing, and its fault may have passed
            entry = row["queries"] > _COSTLY_QUERIES, rng.random(), row["index"], _verdict(row)
            by_status.setdefault(row["status"], []).append(entry)
    turns = zip_longest(*(sorted(entries)[:_ROWS_PER_STATUS] for entries in by_status.values()))
    ordered = sorted(filter(None, chain.from_iterable(turns)), key=lambda entry: entry[0])
    return {index: verdict for _, _, index, verdict in ordered}


def _bundles(source: Source, wanted: dict[int, int]) -> list[Bundle]:
    """Each wanted row of the input alone, in the order of `wanted`."""
    found: dict[int, Bundle] = {}
    position = size = 0
    for index in sorted(wanted):
        source.skip(index - position)
        if size > _MAX_SAMPLE_BYTES or not (chunk := source.take(1, 1)):
            break
        found[index], position, size = Chunks([chunk]), index + 1, size + chunk.size
    return [found[index] for index in wanted if index in found]


def _verdict(row: dict[str, Any]) -> int:
    """A hash of what the models said. Scores are left out, since their last digit depends on the device."""

    def answers() -> Iterator[bytes]:
        for sentence in chain([row], row["examples"], [row.get("attempt", {})]):
            yield orjson.dumps(
                [sentence.get(key) for key in ("status", "tokens", "predicted", "relations", "references")]
            )

    return hash(tuple(map(hash, answers())))
