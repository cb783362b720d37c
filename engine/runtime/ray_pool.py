"""Ray actors as an executor. A dead actor is replaced and its shards are redone.

Rows travel to the actors, and results back, through Ray, so only the driver touches the input and the run folder.
"""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from structattack.engine.errors import UserError, VictimDown
from structattack.engine.runtime.bundle import Bundle, split
from structattack.engine.runtime.job import Job
from structattack.engine.runtime.options import RunOptions
from structattack.engine.runtime.ray_actor import Actor
from structattack.engine.runtime.ray_placement import Placement, placed
from structattack.engine.runtime.ray_start import Notify
from structattack.engine.runtime.ray_waiting import placed_now, wait_for_actors
from structattack.engine.runtime.shard import Shard, give_up

_POLL_SECONDS = 1.0
_LOADING_SECONDS = 60.0  # After this long, the run starts without the workers that are still loading.
_DEATHS_TO_BLAME = 2  # after so many, the rows are suspected and not the machine
_SPLIT = 8
_MOST_DEATHS = 12  # for each actor, with no shard finished in between


class _Work(NamedTuple):
    bundle: Bundle
    deaths: int = 0  # of actors that held it; such work runs alone, so that it takes nothing else down


@dataclass
class _Slot:
    handle: Any
    ping: Any  # answered as soon as the actor's process exists
    call: Any  # the call in flight, if any: first `load`, then `exchange`
    description: dict[str, Any] | None = None
    held: dict[int, _Work] = field(default_factory=dict)
    unsent: list[Bundle] = field(default_factory=list)

    def room(self) -> int:
        if self.description is None or self.call or any(work.deaths for work in self.held.values()):
            return 0
        return self.description["room"] - len(self.held)


class RayPool:
    def __init__(self, placement: Placement, job: Job, notify: Notify) -> None:
        self._placement, self._ray, self._job, self._notify = placement, placement.ray, job, notify
        self._slots = [self._new_slot() for _ in range(placement.workers)]
        self._queue: deque[_Work] = deque()
        self._deaths, self._started = 0, False
        self._described: dict[tuple[str, int], dict[str, Any]] = {}

    @property
    def workers(self) -> list[dict[str, Any]]:
        return [slot.description for slot in self._slots if slot.description] or list(self._described.values())

    def wait_until_ready(self) -> None:
        """Every worker loads and checks the victim before any row is run, unless the cluster has no room for it."""
        wait_for_actors(self._placement, self._pings(), self._notify)
        began = time.monotonic()
        while self._loading() or not self.workers:
            self.collect()
            if time.monotonic() - began > _LOADING_SECONDS:
                if ready := self.workers:
                    self._notify(f"Starting with {len(ready)} of {len(self._slots)} workers; the rest join when ready.")
                    break
                if self._loading():
                    self._notify("The workers are still loading the victim.")
                else:  # Those that were placed have died, and their successors have no room yet.
                    wait_for_actors(self._placement, self._pings(), self._notify)
                began = time.monotonic()
        self._started = True

    def close(self) -> None:
        for slot in self._slots:
            self._ray.kill(slot.handle)

    def room(self) -> int:
        return sum(slot.room() for slot in self._slots) - len(self._queue)

    def submit(self, bundle: Bundle) -> None:
        self._queue.append(_Work(bundle))
        if self.room() <= 0:
            self._dispatch()

    def collect(self) -> list[Shard]:
        self._dispatch()
        calls = {slot.call: slot for slot in self._slots if slot.call}
        ready, _ = self._ray.wait(list(calls), timeout=_POLL_SECONDS)
        return [shard for call in ready for shard in self._receive(calls[call])]

    def _pings(self) -> list[Any]:
        return [slot.ping for slot in self._slots]

    def _loading(self) -> bool:
        answered = placed_now(self._ray, self._pings())
        return any(slot.ping in answered and slot.description is None for slot in self._slots)

    def _new_slot(self) -> _Slot:
        handle, on_gpu, threads = self._placement.actor.remote(), self._placement.on_gpu, self._placement.threads
        return _Slot(handle, handle.__ray_ready__.remote(), handle.load.remote(self._job, on_gpu, threads))

    def _dispatch(self) -> None:
        while self._queue:
            work = self._queue[0]
            free = [slot for slot in self._slots if slot.room() > 0 and not (work.deaths and slot.held)]
            if not free:
                break
            slot = min(free, key=lambda slot: len(slot.held))
            slot.held[work.bundle.start] = self._queue.popleft()
            slot.unsent.append(work.bundle)
        for slot in self._slots:
            if slot.held and not slot.call:
                slot.call, slot.unsent = slot.handle.exchange.remote(slot.unsent), []

    def _receive(self, slot: _Slot) -> list[Shard]:
        errors = self._ray.exceptions
        call, slot.call = slot.call, None
        try:
            answer = self._ray.get(call)
        except errors.RayTaskError as error:
            reloading = self._started and slot.description is None  # one bad node must not stop the others
            if not (reloading or isinstance(error.cause, VictimDown)):
                raise error.cause if isinstance(error.cause, UserError) else error from None
            return self._replace(slot, str(error.cause))
        except errors.RayError:
            return self._replace(slot, "its process or node is gone")
        slot.description = answer.worker if isinstance(answer, Shard) else answer
        self._described[slot.description["node"], slot.description["pid"]] = slot.description
        if not isinstance(answer, Shard):
            return []
        del slot.held[answer.start]
        self._deaths = 0
        return [answer]

    def _replace(self, slot: _Slot, cause: str) -> list[Shard]:
        self._ray.kill(slot.handle)
        self._deaths += 1
        if self._deaths > (_MOST_DEATHS if self._described else 2) * len(self._slots):
            raise UserError(f"Workers keep dying ({cause}). If memory is short, use fewer of them.")
        self._notify(f"A worker failed ({cause}). Starting another, and redoing its rows.")
        self._slots[self._slots.index(slot)] = self._new_slot()

        node = slot.description and slot.description["node"]
        node_lives = any(other["Alive"] and other["NodeID"] == node for other in self._ray.nodes())
        again: list[_Work] = []
        given_up = []
        for bundle, deaths in slot.held.values():
            deaths += node_lives
            if deaths < _DEATHS_TO_BLAME or (len(bundle) == 1 and deaths == _DEATHS_TO_BLAME):
                again.append(_Work(bundle, deaths))
            elif len(bundle) > 1:
                again += [_Work(part, _DEATHS_TO_BLAME - 1) for part in split(bundle, _SPLIT)]
            else:
                given_up.append(Shard.encoded([give_up(bundle, "this row kills the victim's process")]))
        self._queue = deque(sorted([*again, *self._queue], key=lambda work: work.bundle.start))
        return given_up


@contextmanager
def ray_pool(job: Job, options: RunOptions, notify: Notify) -> Iterator[RayPool]:
    with placed(Actor, options, job.victim.device, notify) as placement:
        pool = RayPool(placement, job, notify)
        try:
            pool.wait_until_ready()
            yield pool
        finally:
            pool.close()
