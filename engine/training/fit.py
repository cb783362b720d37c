"""The one fit loop: seeded, resumable, and keeping the best model on dev."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from structattack.engine.errors import UserError
from structattack.engine.training.folder import STATE, TrainingFolder
from structattack.engine.training.state import load_state, save_state
from structattack.kernels.precision import full_products

SAVE_SECONDS = 60  # the most work that a kill can cost, give or take a step
_WARM_UP = 0.1  # share of the steps over which the learning rate rises; it then falls linearly to zero


class Objective(Protocol):
    """What is trained, and on what. All its randomness comes from `random` or from torch's global generators."""

    @property
    def module(self) -> nn.Module:
        """Holds every parameter and buffer that training changes."""

    def batches(self, random: np.random.Generator) -> Sequence[Any]:
        """One epoch, as light descriptions for `loss`. Every epoch has the same number."""

    def loss(self, batch: Any) -> Tensor:
        """The scalar to minimise. Gradients that it accumulates by itself are part of the step."""

    def evaluate(self) -> dict[str, float]:
        """Scores on dev. The first decides which model is kept; higher is better."""

    def save(self, folder: Path) -> None:
        """Write the model's files into an empty folder."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.98)
    max_norm: float = 1.0  # of the gradient
    eval_every: int = 1  # epochs; the last is always scored
    bf16: bool = False  # autocast the steps; weights and dev scores stay in fp32
    seed: int = 0


@dataclass(frozen=True)
class Evaluation:
    epoch: int  # from 1
    loss: float  # the mean over that epoch's steps
    scores: dict[str, float]


@dataclass
class Progress:
    """Where a training stands; at the end, its result."""

    epochs: int
    steps: int
    step: int = 0  # steps done
    loss: float = 0.0  # the mean over the current epoch's steps
    seconds: float = 0.0  # both clocks add up over restarts
    cpu_seconds: float = 0.0
    history: list[Evaluation] = field(default_factory=list)

    @property
    def epoch(self) -> int:
        """That of the latest step, from 1."""
        return -(-self.step * self.epochs // self.steps)

    @property
    def best(self) -> Evaluation | None:
        """Of equals, the latest."""
        return max(reversed(self.history), key=lambda entry: next(iter(entry.scores.values())), default=None)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Progress":
        progress = cls(**saved)
        progress.history = [Evaluation(**entry) for entry in saved["history"]]
        return progress


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the CPU and for `device`, and put them back afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.set_rng_state(torch.Generator(gpu).manual_seed(seed).get_state(), gpu)
        yield


@full_products()
def fit(
    objective: Objective, schedule: Schedule, folder: TrainingFolder, report: Callable[[Progress], None] | None = None
) -> Progress:
    """Train, or go on training, to the end of the schedule. `report` is called after every step.

    On a CPU, with the same number of threads, a training that was killed ends on the very same weights.
    """
    if folder.record["finished"]:
        return Progress.from_json(folder.record["progress"])
    module = objective.module.train()
    device = next(module.parameters()).device
    optimizer = _optimizer(module, schedule)

    def plan(epoch: int) -> Sequence[Any]:
        return objective.batches(np.random.default_rng([schedule.seed, epoch]))

    with seeded(schedule.seed + 1, device):  # not the stream that drew the first weights
        batches = plan(0)
        progress = Progress(schedule.epochs, schedule.epochs * len(batches))
        if folder.state.exists():
            progress = Progress.from_json(load_state(folder.state, module, optimizer))
            batches = plan(progress.step // len(batches))
        saved_at = time.monotonic()
        origin, cpu_origin = saved_at - progress.seconds, time.process_time() - progress.cpu_seconds

        while progress.step < progress.steps:
            epoch, index = divmod(progress.step, len(batches))
            for group in optimizer.param_groups:
                group["lr"] = schedule.learning_rate * _rate(progress.step, progress.steps)
            optimizer.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, enabled=schedule.bf16):
                loss = objective.loss(batches[index])
            loss.backward()
            norm = nn.utils.clip_grad_norm_(module.parameters(), schedule.max_norm)
            if not math.isfinite(norm.item() + loss.item()):
                raise UserError(f"the training diverged at step {progress.step + 1}; try a lower --learning-rate")
            optimizer.step()
            progress.step += 1
            progress.loss = (progress.loss * index + loss.item()) / (index + 1)

            scored = False
            if index + 1 == len(batches):
                batches = plan(epoch + 1)
                if scored := (epoch + 1) % schedule.eval_every == 0 or epoch + 1 == schedule.epochs:
                    progress.history.append(Evaluation(epoch + 1, progress.loss, objective.evaluate()))
                    if progress.best is progress.history[-1]:
                        folder.publish(objective.save)  # before the state, so that a kill between them redoes it
            progress.seconds, progress.cpu_seconds = time.monotonic() - origin, time.process_time() - cpu_origin
            if progress.step == progress.steps:
                folder.update(progress=asdict(progress), finished=True)
                folder.state.unlink(missing_ok=True)
            elif scored or time.monotonic() - saved_at >= SAVE_SECONDS:
                folder.publish(lambda draft: save_state(draft / STATE, module, optimizer, asdict(progress)))
                folder.update(progress=asdict(progress))
                saved_at = time.monotonic()
            if report:
                report(progress)
    return progress


def _rate(step: int, steps: int) -> float:
    return min((step + 1) / max(_WARM_UP * steps, 1), (steps - step) / ((1 - _WARM_UP) * steps), 1)


def _optimizer(module: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad and parameter.numel()]
    groups = [
        {"params": [parameter for parameter in trained if parameter.dim() > 1], "weight_decay": schedule.weight_decay},
        {"params": [parameter for parameter in trained if parameter.dim() <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=schedule.learning_rate, betas=schedule.betas, fused=True)
