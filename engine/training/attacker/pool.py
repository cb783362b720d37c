"""Where rollouts come from: this process, or Ray actors that run ahead of the learner.

With N actors, step t is sampled by the weights of step t - N, so that all of them work while the learner updates. That
holds through a worker's death too: its steps go to its successor with the weights that they had.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch
from torch import Tensor

from structattack.engine.errors import UserError
from structattack.engine.models.generator import Generator
from structattack.engine.runtime.options import RunOptions
from structattack.engine.runtime.ray_actor import settle
from structattack.engine.runtime.ray_placement import PLACING_SECONDS, Placement, placed
from structattack.engine.training.attacker.rollout import Ensemble, Order, Rollout, roll_out
from structattack.engine.victims.attacker import Design

_MOST_DEATHS = 3  # over one step


class Rollouts(Protocol):
    def take(self, step: int, policy: Generator) -> Rollout:
        """Steps are taken in order. `policy` has had `step` updates."""


@dataclass
class InProcess:
    models: Mapping[str, Any]
    plan: Callable[[int], Order]

    def take(self, step: int, policy: Generator) -> Rollout:
        with _blaming_models():
            return roll_out(policy, step, self.models, self.plan(step))


@dataclass(frozen=True)
class RolloutJob:
    design: Design
    ensemble: Ensemble
    dtype: torch.dtype
    directory: str


class Actor:
    def __init__(self, job: RolloutJob, on_gpu: bool, threads: int) -> None:
        """Loading waits for the first order, so that its errors reach the learner as they are."""
        self._job, self._on_gpu, self._threads = job, on_gpu, threads
        self._models: dict[str, Any] = {}

    def roll_out(self, weights: dict[str, Tensor], version: int, order: Order) -> Rollout:
        if not self._models:
            job = self._job
            settle(job.directory, job.ensemble.locations.values(), self._on_gpu, self._threads)
            torch.set_num_threads(self._threads)
            options = replace(job.ensemble.options, device="cuda" if self._on_gpu else "cpu")
            ensemble = replace(job.ensemble, options=options)
            self._policy = job.design.build(options, job.dtype)
            self._models = ensemble.load_judges() | ensemble.load_scorers(job.dtype)
        self._policy.load_state_dict(weights)
        with _blaming_models():
            return _moved(roll_out(self._policy, version, self._models, order), torch.device("cpu"))


class RayRollouts:
    def __init__(
        self,
        placement: Placement,
        job: RolloutJob,
        plan: Callable[[int], Order],
        steps: int,
        notify: Callable[[str], None],
    ) -> None:
        self._placement, self._job, self._plan, self._steps, self._notify = placement, job, plan, steps, notify
        self.actors = [self._new_actor() for _ in range(placement.count)]
        self._versions: dict[int, tuple[Any, int]] = {}  # by step in flight: the stored weights and their version
        self._calls: dict[int, Any] = {}

    def take(self, step: int, policy: Generator) -> Rollout:
        ray, count = self._placement.ray, len(self.actors)
        weights = ray.put({name: tensor.cpu() for name, tensor in policy.state_dict().items()})
        for later in range(step, min(step + count + 1, self._steps)):
            if later not in self._calls:
                self._versions[later] = weights, step
                self._send(later)
        for _ in range(_MOST_DEATHS):
            try:
                rollout = self._receive(step)
            except ray.exceptions.RayTaskError as error:
                raise error.cause if isinstance(error.cause, UserError) else error from None
            except ray.exceptions.RayError:
                self._notify("A worker died. Starting another, and redoing its rollouts.")
                ray.kill(self.actors[step % count][0])
                self.actors[step % count] = self._new_actor()
                for lost in [lost for lost in self._calls if lost % count == step % count]:
                    self._send(lost)
            else:
                del self._calls[step], self._versions[step]
                return _moved(rollout, policy.device)
        raise UserError(f"Workers keep dying at step {step + 1}. If memory is short, use fewer of them.")

    def _new_actor(self) -> tuple[Any, Any]:
        """Its handle, and a call that is answered as soon as its process exists."""
        actor = self._placement.actor.remote(self._job, self._placement.on_gpu, self._placement.threads)
        return actor, actor.__ray_ready__.remote()

    def _send(self, step: int) -> None:
        actor, _ = self.actors[step % len(self.actors)]
        self._calls[step] = actor.roll_out.remote(*self._versions[step], self._plan(step))

    def _receive(self, step: int) -> Rollout:
        ray, (_, exists) = self._placement.ray, self.actors[step % len(self.actors)]
        if not ray.wait([exists], timeout=3 * PLACING_SECONDS)[0]:
            raise UserError("The cluster has no room for a worker. The same command resumes, with fewer if need be.")
        return ray.get(self._calls[step])


@contextmanager
def ray_rollouts(
    job: RolloutJob, options: RunOptions, plan: Callable[[int], Order], steps: int, notify: Callable[[str], None]
) -> Iterator[RayRollouts]:
    with placed(Actor, options, "auto") as placement:
        pool = RayRollouts(placement, job, plan, steps, notify)
        try:
            yield pool
        finally:
            for actor, _ in pool.actors:
                placement.ray.kill(actor)


@contextmanager
def _blaming_models() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UserError(f"A model failed on a rollout: {type(error).__name__}: {error}") from error


def _moved(rollout: Rollout, device: torch.device) -> Rollout:
    trace = type(rollout.trace)(*(tensor.to(device) for tensor in rollout.trace))
    return rollout._replace(trace=trace, log_probs=rollout.log_probs.to(device))
