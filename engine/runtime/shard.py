"""The shard function, and the worker that runs it: in this process or, unchanged, in a Ray actor."""

import gc
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from structattack.engine.attacks.baseline import Baseline
from structattack.engine.attacks.block import BREATH, Attack, SearchRows, attack_rows, search_entities
from structattack.engine.attacks.closeness import score_similarity
from structattack.engine.attacks.options import ATTACKER, ENCODER
from structattack.engine.attacks.requests import VICTIM, Search
from structattack.engine.attacks.results import Result, invalid_result
from structattack.engine.attacks.structure import StructureAttack
from structattack.engine.data.sentence import Invalid, Sentence
from structattack.engine.errors import ModelFailure, UserError, VictimDown
from structattack.engine.runtime.bundle import Bundle, split
from structattack.engine.runtime.lanes import most_lanes
from structattack.engine.runtime.lines import Lines
from structattack.engine.runtime.scheduler import Scheduler, Task, serve
from structattack.engine.runtime.tally import tally
from structattack.engine.victims.sample import BUILT_IN
from structattack.engine.victims.screen import ScreenFailure

_TRIES = 3  # for a row that makes the victim raise
_SPLIT = 4
_MOST_SECONDS = 40.0  # for a shard: several times the plan, as when dear rows follow cheap ones
_FEW = 4  # rows, which may take as long as they need


@dataclass
class Shard:
    """Consecutive result rows: as `lines` with their `counts` for a run folder, or else as `results`."""

    start: int
    rows: int
    results: list[Result] = field(default_factory=list)
    lines: Lines = field(default_factory=Lines)
    counts: Counter[str] = field(default_factory=Counter)
    size: int = 0  # of the input
    seconds: float = 0.0
    abandoned: bool = False  # it took too long, and holds nothing: its rows must come again in smaller bundles
    worker: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def encoded(results: list[Result]) -> "Shard":
        return Shard(results[0]["index"], len(results), lines=Lines.of(results), counts=tally(results))


def give_up(bundle: Bundle, cause: str) -> Result:
    """The result for a bundle of one row that cannot be run."""
    (row,) = bundle.rows()
    return invalid_result(bundle.start, row.id, row.reason if isinstance(row, Invalid) else f"{row.place}: {cause}")


class Worker:
    def __init__(
        self, models: Mapping[str, Any], attack: Attack | StructureAttack | None, sample: list[list[str]], encode: bool
    ) -> None:
        self.victim = models[VICTIM if VICTIM in models else ATTACKER]  # what the run describes and counts tokens for
        self._models, self._encode = models, encode
        for name, kinds in (attack.needs if attack else {}).items():
            if missing := kinds - (models[name].gives if name in models else frozenset()):
                raise UserError(f"This attack needs {', '.join(sorted(missing))} from the {name}, which gives none.")
        self._search: SearchRows
        self._probe: Callable[[], Search[Any]]
        if isinstance(attack, StructureAttack):
            attack.prepare(models, sample)
            self._search, self._probe = attack.search, partial(attack.probe, BUILT_IN[0])
        else:
            self._search = partial(search_entities, self.victim, attack)
            self._probe = partial(attack_rows, [Sentence(BUILT_IN[0])], 0, partial(search_entities, self.victim, None))
        if isinstance(attack, Baseline):
            attack.prepare(models, sample)
        # On a CPU, more rows of a dear attack would only be found to take too long.
        self._most_rows = _FEW if getattr(attack, "dear", False) and self.victim.depth == 1 else math.inf
        lanes = most_lanes() if self.victim.divisible else 1
        self._scheduler: Scheduler[Shard] = Scheduler(lanes)
        # Other models compute on every core, so the lanes must be idle when they do.
        self.room = max(self.victim.depth, lanes if len(models) == 1 else 1)  # how many shards it works on at once
        self._reported, self._rows = Counter(self.victim.tokens), 0
        self._left, self._away = time.perf_counter(), 0.0

    def describe(self) -> dict[str, Any]:
        victim = self.victim
        screen = victim.screen.describe() if victim.screen else {"screen": None}
        entities = {"mask": victim.mask_word, "types": victim.tagset.types.copy()} if "tags" in victim.gives else {}
        return victim.describe() | screen | entities | {"depth": victim.depth, "room": self.room, "rows": self._rows}

    def exchange(self, bundles: list[Bundle]) -> Shard:
        """Take on more rows, and work until one shard is done. The others' work stays queued on the device."""
        for bundle in bundles:
            self._scheduler.add(self._shard(bundle))
        self._away += time.perf_counter() - self._left
        try:
            with _rare_collections():
                return self._scheduler.finish_one()
        finally:
            self._left = time.perf_counter()

    def _clock(self) -> float:
        """It stands still while the caller uses a shard's results, which is no cost of the other shards."""
        return time.perf_counter() - self._away

    def _shard(self, bundle: Bundle) -> Task[Shard]:
        began = self._clock()
        seconds = 0 if len(bundle) > self._most_rows else _MOST_SECONDS if len(bundle) > _FEW else math.inf
        results = yield from _within(seconds, self._clock, self._results(bundle))
        if results is None:
            return Shard(bundle.start, len(bundle), abandoned=True, worker=self.describe())
        shard = Shard(bundle.start, len(bundle), size=bundle.size)
        if self._encode:
            for low in range(0, len(results), BREATH):
                part = Shard.encoded(results[low : low + BREATH])
                shard.counts.update(part.counts)
                shard.lines.pieces += part.lines.pieces
                yield None
        else:
            shard.results = results
        tokens, self._reported = Counter(self.victim.tokens) - self._reported, Counter(self.victim.tokens)
        shard.counts.update({f"tokens:{precision}": count for precision, count in tokens.items()})
        self._rows += shard.rows
        shard.seconds, shard.worker = self._clock() - began, self.describe()
        return shard

    def _results(self, bundle: Bundle) -> Task[list[Result]]:
        """If the victim raises or memory runs out, split and split again until the row at fault stands alone."""
        failures = 0
        while True:
            try:
                search = attack_rows(bundle.rows(), bundle.start, self._search)
                results = yield from serve(search, self._models)
                if ENCODER in self._models:
                    yield from serve(score_similarity(results), self._models)
                return results
            except ScreenFailure:
                continue
            except ModelFailure as failure:
                cause = str(failure)
            except MemoryError as error:
                if len(bundle) == 1:
                    raise UserError(
                        f"structattack ran out of memory on row {bundle.start:,} ({str(error) or 'MemoryError'}). "
                        "Finished rows are kept; the same command resumes, with more memory or fewer workers."
                    ) from error
            yield from self._check_health()
            failures += 1
            if len(bundle) > 1:
                results = []
                for part in split(bundle, _SPLIT):
                    results += yield from self._results(part)
                return results
            if failures == _TRIES:
                return [give_up(bundle, f"the victim fails on this row: {cause}")]

    def _check_health(self) -> Task[None]:
        """A service that is down, or a GPU in a bad state, is no fault of the rows: they must not be spent on it."""
        for wait in (1, 4, None):
            try:
                yield from serve(self._probe(), self._models)
                return
            except (ScreenFailure, MemoryError):
                return
            except ModelFailure as failure:
                if wait is None:
                    raise VictimDown(f"The victim now fails on every sentence: {failure}") from failure
                time.sleep(wait)


def _within(seconds: float, clock: Callable[[], float], task: Task[list[Result]]) -> Task[list[Result] | None]:
    """The task's result, or None if it runs out of time first."""
    deadline = clock() + seconds
    answer = None
    try:
        while clock() < deadline:
            answer = yield task.send(answer)
    except StopIteration as stop:
        return stop.value
    return None


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A shard makes many containers and no cycles. At the default threshold, Python keeps searching them all."""
    thresholds = gc.get_threshold()
    gc.set_threshold(max(thresholds[0], 200_000), *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
