"""The reward, its baseline, and the weights that adapt so that the outputs meet their aims."""

import math

import numpy as np
import torch
from torch import nn

from structattack.engine.training.attacker.presets import Recipe
from structattack.engine.training.attacker.rollout import Terms

LENGTH_CHANGE = 0.12  # the mean share by which the default lets a sentence grow or shrink
# For fluency, meaning and length: the first weight, and how far its logarithm moves for a unit of shortfall.
_FIRST = np.array([0.6, 8.0, 0.1])
_GAIN = np.array([0.04, 2.0, 0.7])
_SHORTFALL = np.array([0.4, 0.04, 0.1])  # the most that counts in a step
_LEAST, _MOST = _FIRST / 2, _FIRST * 100
_FIRST_SLACK = 0.5  # in nats a token
_REPEAT = 2.0  # as much as a word can gain: else one word that works is written everywhere
_DECAY, _LEAST_NEARNESS = 0.7, 0.25


class Reward(nn.Module):
    """A module, so that what it has learnt is saved with the learner's state."""

    weights: torch.Tensor
    history: torch.Tensor

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._recipe, self._paper = recipe, recipe.preset == "paper"
        given = [recipe.fluency_weight, recipe.meaning_weight, 0.0 if self._paper else None]
        self._adapts = np.array([weight is None for weight in given])
        self.register_buffer("weights", torch.tensor(np.where(self._adapts, _FIRST, np.array(given, float))))
        self.register_buffer("history", torch.zeros(2, dtype=torch.float64))  # the sum and count of earlier rewards

    def parts(self, terms: Terms) -> dict[str, np.ndarray]:
        """The weighted terms, whose sum is the reward."""
        fluency, meaning, length = self.weights.tolist()
        # Equation 1, with f as agreement. It costs 1 for each word written, which the default gives back.
        structure = terms.structure + terms.words * (not self._paper)
        return {
            "structure": self._recipe.structure_weight * structure,
            "fluency": -fluency
            * terms.scored
            * (np.exp(terms.loss) if self._paper else terms.loss - terms.source_loss),
            "meaning": meaning * terms.scored * (terms.bertscore - (not self._paper)),
            "length": -length * np.abs(terms.words - terms.source_words),
            "repeats": -_REPEAT * self._recipe.structure_weight * (not self._paper) * terms.repeats,
            "unknown": -self._recipe.unknown_weight * terms.unknown / terms.words,
        }

    def advantages(self, terms: Terms, parts: dict[str, np.ndarray], shares: np.ndarray) -> np.ndarray:
        """[samples, places]. A sample that could not be measured counts as the worst of its batch."""
        rewards = np.sum(list(parts.values()), 0)
        known = np.isfinite(rewards)
        rewards = np.where(known, rewards, rewards[known].min() if known.any() else 0.0)
        credit = np.repeat(rewards[:, None], shares.shape[2], 1)
        if not self._paper:
            # An edit answers for what happens near it, and only in part for the rest: other edits mostly caused that.
            places = np.arange(shares.shape[2])
            nearness = np.clip(_DECAY ** (np.abs(places - places[:, None]) - 1.0), _LEAST_NEARNESS, 1)
            local = (
                self._recipe.structure_weight * shares[:, 0]
                - float(self.weights[0]) * terms.scored[:, None] * shares[:, 1]
            )
            credit[known] -= local[known] @ (1 - nearness)
        samples = self._recipe.samples
        if samples == 1:
            total, count = self.history.tolist()
            self.history += self.history.new_tensor([rewards.sum(), len(rewards)])
            return credit - (total / count if count else rewards.mean())
        groups = credit.reshape(-1, samples, shares.shape[2])
        others = (groups.sum(1, keepdims=True) - groups) / (samples - 1)
        # Rewards spread with the length. Scaling by it lets every source teach about as much.
        return (groups - others).reshape(credit.shape) / (1 + np.sqrt(terms.source_words[:, None]) / 3)

    def adapt(self, terms: Terms, step: int) -> None:
        """Dual ascent: a weight grows while its aim is missed, and shrinks while it is met.

        Fluency is far easier to learn than the attack, and a policy that learns it first stops exploring. So the aim
        for perplexity starts loose, and tightens over the first half of the training.
        """
        recipe, known = self._recipe, np.isfinite(terms.loss + terms.source_loss + terms.bertscore) & (terms.scored > 0)
        if not known.any():
            return
        slack = _FIRST_SLACK * max(1 - 2 * step / recipe.steps, 0)
        shortfall = [
            (terms.loss - terms.source_loss)[known].mean() - math.log(recipe.perplexity_ratio or 1) - slack,
            (recipe.bertscore or 0) - terms.bertscore[known].mean(),
            np.abs(terms.words - terms.source_words).sum() / terms.source_words.sum() - LENGTH_CHANGE,
        ]
        old = self.weights.cpu().numpy()
        new = np.clip(old * np.exp(_GAIN * np.clip(shortfall, -_SHORTFALL, _SHORTFALL)), _LEAST, _MOST)
        self.weights.copy_(torch.tensor(np.where(self._adapts, new, old)))
