"""Where rollouts come from: this process, or Ray actors that run ahead of the learner.

With N actors, step t is sampled by the weights of step t - N, so that all of them work while the learner updates. That
holds while some have no room yet, and through a worker's death: its steps go to others with the weights that they had.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch
from torch import Tensor

from structattack.engine.errors import UserError, describe
from structattack.engine.models.editor import Editor
from structattack.engine.models.generator import Generator, Words
from structattack.engine.runtime.options import RunOptions
from structattack.engine.runtime.ray_actor import settle
from structattack.engine.runtime.ray_placement import Placement, placed
from structattack.engine.runtime.ray_waiting import placed_now, wait_for_actors
from structattack.engine.training.attacker.calibration import calibrate, held_sources
from structattack.engine.training.attacker.presets import Recipe
from structattack.engine.training.attacker.rollout import Ensemble, Order, Rollout, Terms, roll_out, sample_log_probs
from structattack.engine.victims.attacker import Design

_MOST_DEATHS = 3  # over one step
Weights = dict[str, Tensor]


class Rollouts(Protocol):
    def take(self, step: int, policy: Generator) -> Rollout:
        """Steps are taken in order. `policy` has had `step` updates."""

    def calibrate(self, editor: Editor, recipe: Recipe) -> Terms:
        """Set its thresholds, after the last step."""


@dataclass
class InProcess:
    models: Mapping[str, Any]
    plan: Callable[[int], Order]

    def take(self, step: int, policy: Generator) -> Rollout:
        with _blaming_models():
            return roll_out(policy, step, self.models, self.plan(step))

    def calibrate(self, editor: Editor, recipe: Recipe) -> Terms:
        with _blaming_models():
            editor.thresholds, terms = calibrate(editor, held_sources(self.plan, recipe), self.models, recipe)
        return terms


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

    def roll_out(self, weights: Weights, version: int, order: Order) -> Rollout:
        policy = self._load(weights)
        with _blaming_models(), torch.no_grad():
            rollout = roll_out(policy, version, self._models, order)
            log_probs = sample_log_probs(policy(rollout.trace), len(rollout.written))
            return _moved(rollout._replace(log_probs=log_probs), torch.device("cpu"))

    def calibrate(self, weights: Weights, sentences: list[Words], recipe: Recipe) -> tuple[tuple[float, float], Terms]:
        policy = self._load(weights)
        with _blaming_models():
            return calibrate(policy, sentences, self._models, recipe)

    def _load(self, weights: Weights) -> Any:
        if not self._models:
            job = self._job
            settle(job.directory, job.ensemble.locations.values(), self._on_gpu, self._threads)
            torch.set_num_threads(self._threads)
            options = replace(job.ensemble.options, device="cuda" if self._on_gpu else "cpu")
            ensemble = replace(job.ensemble, options=options)
            self._policy = job.design.build(options, job.dtype)
            self._models = ensemble.load_judges() | ensemble.load_scorers(job.dtype)
        self._policy.load_state_dict(weights)
        return self._policy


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
        self.actors = [self._new_actor() for _ in range(placement.workers)]
        self._orders: dict[int, tuple[Any, ...]] = {}  # by step in flight: a method's name and its arguments
        self._calls: dict[int, Any] = {}
        self._slots: dict[int, int] = {}  # Each step in flight is with the actor at this index.

    def take(self, step: int, policy: Generator) -> Rollout:
        weights = self._store(policy)
        for later in range(step, min(step + len(self.actors) + 1, self._steps)):
            if later not in self._calls:
                self._send(later, "roll_out", weights, step, self._plan(later))
        return _moved(self._receive(step), policy.device)

    def calibrate(self, editor: Editor, recipe: Recipe) -> Terms:
        self._send(self._steps, "calibrate", self._store(editor), held_sources(self._plan, recipe), recipe)
        editor.thresholds, terms = self._receive(self._steps)
        return terms

    def wait_for_actors(self) -> None:
        wait_for_actors(self._placement, [ping for _, ping in self.actors], self._notify)

    def _store(self, policy: Generator) -> Any:
        return self._placement.ray.put({name: tensor.cpu() for name, tensor in policy.state_dict().items()})

    def _new_actor(self) -> tuple[Any, Any]:
        """Its handle, and a call that is answered as soon as its process exists."""
        actor = self._placement.actor.remote(self._job, self._placement.on_gpu, self._placement.threads)
        return actor, actor.__ray_ready__.remote()

    def _choose_slot(self, step: int) -> int:
        """The actors take turns. The turn of one that is not placed yet goes to the least busy of the others."""
        while not (answered := placed_now(self._placement.ray, [ping for _, ping in self.actors])):
            self.wait_for_actors()
        slots = [slot for slot, (_, ping) in enumerate(self.actors) if ping in answered]
        turn = step % len(self.actors)
        return turn if turn in slots else min(slots, key=list(self._slots.values()).count)

    def _send(self, step: int, method: str, *arguments: Any) -> None:
        self._slots[step] = self._choose_slot(step)
        actor, _ = self.actors[self._slots[step]]
        self._orders[step], self._calls[step] = (method, *arguments), getattr(actor, method).remote(*arguments)

    def _receive(self, step: int) -> Any:
        ray = self._placement.ray
        for _ in range(_MOST_DEATHS):
            try:
                answer = ray.get(self._calls[step])
            except ray.exceptions.RayTaskError as error:
                raise error.cause if isinstance(error.cause, UserError) else error from None
            except ray.exceptions.RayError:
                self._notify("A worker died. Starting another, and redoing its rollouts.")
                slot = self._slots[step]
                ray.kill(self.actors[slot][0])
                self.actors[slot] = self._new_actor()
                for lost in [lost for lost, holder in self._slots.items() if holder == slot]:
                    self._send(lost, *self._orders[lost])
            else:
                del self._calls[step], self._orders[step], self._slots[step]
                return answer
        raise UserError(f"Workers keep dying at step {step + 1}. If memory is short, use fewer of them.")


@contextmanager
def ray_rollouts(
    job: RolloutJob, options: RunOptions, plan: Callable[[int], Order], steps: int, notify: Callable[[str], None]
) -> Iterator[RayRollouts]:
    with placed(Actor, options, "auto", notify) as placement:
        pool = RayRollouts(placement, job, plan, steps, notify)
        try:
            if placement.present() < placement.wanted:  # If the cluster will not grow, say so before the pretraining.
                pool.wait_for_actors()
            yield pool
        finally:
            for actor, _ in pool.actors:
                placement.ray.kill(actor)


@contextmanager
def _blaming_models() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UserError(f"A model failed on a rollout: {describe(error)}") from error


def _moved(rollout: Rollout, device: torch.device) -> Rollout:
    assert rollout.log_probs is not None
    trace = type(rollout.trace)(*(tensor.to(device) for tensor in rollout.trace))
    return rollout._replace(trace=trace, log_probs=rollout.log_probs.to(device))
