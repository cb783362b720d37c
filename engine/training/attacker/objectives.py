"""The attacker's two objectives on the one fit loop: denoising, and then REINFORCE."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from structattack.engine.models.batch import length_buckets
from structattack.engine.models.editor import SHORT, Editor
from structattack.engine.models.generator import Choices, Generator, Words
from structattack.engine.training.attacker.log import Log, describe
from structattack.engine.training.attacker.pool import Rollouts
from structattack.engine.training.attacker.presets import PRETRAIN_SENTENCES, Recipe
from structattack.engine.training.attacker.reward import Reward
from structattack.engine.training.attacker.rollout import Order, Terms, sample_log_probs, sum_by_sample

_MOST_IMPORTANCE = 2.0
_FIRST_FLOOR, _CEILING = 0.22, 0.25  # edits for each source word; the ceiling allows one more
_STIFFNESS = 4.0


@dataclass
class Denoising:
    module: Generator
    sentences: Sequence[Words]
    steps: int
    save: Callable[[Path], None]

    def batches(self, random: np.random.Generator) -> list[list[int]]:
        lengths = list(map(len, self.sentences))
        batches: list[list[int]] = []
        while len(batches) < self.steps:
            buckets = length_buckets(lengths, None, PRETRAIN_SENTENCES, random.permutation(len(lengths)).tolist())
            random.shuffle(buckets)
            batches += buckets
        return batches[: self.steps]

    def loss(self, batch: list[int]) -> Tensor:
        return self.module.denoising_loss([self.sentences[index] for index in batch])

    def evaluate(self) -> dict[str, float]:
        return {"steps": self.steps}


def plan(sentences: Sequence[Words], recipe: Recipe) -> Callable[[int], Order]:
    """From a step to its sources and seeds. They depend on nothing else, so any worker can be given any step."""
    count, size = len(sentences), recipe.batch_sentences
    scored = min(max(round(size * recipe.scored_share), 1), size)
    order = np.random.default_rng([recipe.seed, count]).permutation(count)

    def order_at(step: int) -> Order:
        places = np.arange(step * size, (step + 1) * size)
        seeds = np.random.default_rng([recipe.seed, step, size]).integers(1 << 62, size=size)
        sources = [sentences[index] for index in order[places % count].tolist()]
        return Order(sources, seeds.tolist(), recipe.samples, scored)

    return order_at


class Learner(nn.Module):
    """All that a resumed training needs beside the optimiser."""

    step: Tensor

    def __init__(self, policy: Generator, recipe: Recipe) -> None:
        super().__init__()
        self.policy, self.reward = policy, Reward(recipe)
        self.register_buffer("step", torch.tensor(0))


class Reinforce:
    """The policy must hold its pretrained weights when this is made."""

    def __init__(
        self, policy: Generator, recipe: Recipe, rollouts: Rollouts, log: Log, save: Callable[[Path], None]
    ) -> None:
        self.module = Learner(policy, recipe)
        self._recipe, self._rollouts, self._log, self._save = recipe, rollouts, log, save
        self._pretrained = {name: weight.detach().clone() for name, weight in policy.named_parameters()}
        # The fit loop's epochs, each of which ends in a saved model.
        self.rounds = max(n for n in range(1, min(recipe.steps // 50, 20) + 2) if recipe.steps % n == 0)
        self._clock = time.perf_counter()

    def batches(self, random: np.random.Generator) -> range:
        return range(self._recipe.steps // self.rounds)

    def loss(self, batch: int) -> Tensor:
        policy, reward, step = self.module.policy, self.module.reward, int(self.module.step)
        rollout = self._rollouts.take(step, policy)
        parts, samples = reward.parts(rollout.terms), len(rollout.written)

        choices = policy(rollout.trace)
        with torch.no_grad():
            before = torch.func.functional_call(policy, self._pretrained, (rollout.trace,))
        log_probs = sample_log_probs(choices, samples).detach()
        advantages = torch.tensor(reward.advantages(rollout.terms, parts, rollout.shares)).to(log_probs)
        # Truncated importance weights correct for samples that older weights drew. They are 1 for fresh ones.
        drawn = log_probs if rollout.log_probs is None else rollout.log_probs
        importance = (log_probs - drawn).exp().clamp(max=_MOST_IMPORTANCE)
        shares = [it.log_probs.exp() for it in choices]
        gaps = [
            (p * (new.log_probs - old.log_probs)).sum(1) for p, new, old in zip(shares, choices, before, strict=True)
        ]
        kl = sum_by_sample(choices, gaps, samples).mean()
        with torch.no_grad():
            entropy = -sum(float((p * it.log_probs).sum()) for p, it in zip(shares, choices, strict=True)) / samples

        began, self._clock = self._clock, time.perf_counter()
        self._log.add(
            {
                "step": step + 1,
                "staleness": step - rollout.version,
                "samples_per_second": samples / (self._clock - began),
            }
            | describe(rollout.terms, parts, self._recipe)
            | {"kl": kl.item(), "entropy": entropy, "importance": importance.mean().item()}
            | dict(zip(("fluency_weight", "meaning_weight", "length_weight"), reward.weights.tolist(), strict=True))
        )
        reward.adapt(rollout.terms, step)
        self.module.step += 1
        gains = [advantages[it.owner, it.place] * it.taken() for it in choices]
        gain = (importance * sum_by_sample(choices, gains, samples)).mean()
        return self._recipe.kl_weight * kl - gain + self._excess(choices, rollout.terms, step)

    def _excess(self, choices: list[Choices], terms: Terms, step: int) -> Tensor | float:
        """Hold the expected number of edits between a floor and a ceiling, by its exact gradient.

        An edit that is not yet aimed costs more than it gains, so a free policy learns at once to copy, and then stops
        learning; the floor, which sinks to nothing, keeps it trying. One that has found a weakness writes word salad
        sooner than the weights can adapt; the ceiling stops that.
        """
        editing = [it for it in choices if it.edits]
        if not editing:
            return 0.0
        edits = sum_by_sample(editing, [1 - it.log_probs[:, 0].exp() for it in editing], len(terms.words))
        words = torch.tensor(terms.source_words).to(edits)
        floor = _FIRST_FLOOR * (1 - (step / self._recipe.steps) ** 2)
        kinds = torch.stack([words <= SHORT, words > SHORT]).to(words)  # each has its own weights, so its own floor
        too_few = ((floor * words - edits) @ kinds.T).relu().square() @ (1 / (kinds @ words).clamp(min=1)) / len(words)
        return _STIFFNESS * too_few + (edits - 1 - _CEILING * words).relu().square().mean() / 2

    def evaluate(self) -> dict[str, float]:
        """Rewards under different weights do not compare, so the latest policy is the one that is kept."""
        step, policy = int(self.module.step), self.module.policy
        scores = {"steps": step} | self._log.means(self._recipe.steps // self.rounds)
        if step == self._recipe.steps and isinstance(policy, Editor):
            terms = self._rollouts.calibrate(policy, self._recipe)
            scores |= describe(terms, self.module.reward.parts(terms), self._recipe)
        return scores

    def save(self, folder: Path) -> None:
        self._save(folder)
        self._log.plot(folder)
