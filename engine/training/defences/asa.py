"""Adversarial self-attention (Wu and Zhao, 2022): learn to tag without the pairs that an adversary hides."""

import inspect
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from structattack.engine.errors import UserError
from structattack.engine.models.batch import IGNORE
from structattack.engine.models.layers import widen
from structattack.engine.training.defences.base import Defence, Outcome, Step
from structattack.engine.training.options import TrainOptions
from structattack.engine.training.transformer import Pieces, TransformerTagger

_HIDDEN = -1e4  # added to an attention score
_FIRST_SCORE = -3.0  # an untrained adversary drops about one pair in twenty


class Adversary(nn.Module):
    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.roles, self.heads = nn.Linear(size, 2 * size), heads

    def forward(self, states: Tensor) -> Tensor:
        """[B, T, size] -> [B, heads, T, T]: 1 for a pair to drop and 0 for the others, with a sigmoid's gradient."""
        query, key = self.roles(states.detach()).unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        scores = widen(query @ key.mT) * query.shape[3] ** -0.5 + _FIRST_SCORE
        soft = (scores + torch.rand_like(scores).logit(1e-6)).sigmoid()
        return (soft > 0.5) + (soft - soft.detach())


class Asa(Defence):
    def __init__(self, tagger: TransformerTagger, options: TrainOptions, mean_words: float) -> None:
        super().__init__(tagger, options, mean_words)
        model, config = tagger.model, tagger.model.config
        # These take a mask that is added to the scores. DeBERTa's, which has other names, does not.
        self.layers = [layer for layer in model.modules() if hasattr(layer, "query") or hasattr(layer, "q_lin")]
        if len(self.layers) != config.num_hidden_layers:
            raise UserError(f"--defence asa needs attention layers like BERT's, which {type(model).__name__} lacks")
        self.own.extend(Adversary(config.hidden_size, config.num_attention_heads) for _ in self.layers)

    def __call__(self, step: Step, batch: Pieces) -> Outcome:
        loss, logits = step(batch)
        shares: list[Tensor] = []
        with ExitStack() as hooks:
            for layer, adversary in zip(self.layers, self.own, strict=True):
                hook = partial(_hide, adversary, batch.mask.bool(), shares)
                hooks.enter_context(layer.register_forward_pre_hook(hook, with_kwargs=True))
            hindered = step(batch).logits
        p, q = (widen(values[batch.tags != IGNORE]).log_softmax(1) for values in (logits, hindered))
        symmetric_kl = ((p.exp() - q.exp()) * (p - q)).sum() / self.mean_words
        return Outcome(loss + symmetric_kl + self.options.asa_penalty * torch.stack(shares).mean(), logits)


def _hide(
    adversary: nn.Module, real: Tensor, shares: list[Tensor], layer: nn.Module, args: Any, kwargs: Any
) -> tuple[Any, Any]:
    """Replace the layer's mask, and note the share of pairs dropped. A piece always sees itself."""
    call = inspect.signature(layer.forward).bind(*args, **kwargs)
    others = ~torch.eye(real.shape[1], dtype=torch.bool, device=real.device)
    pairs = real[:, None, :, None] & real[:, None, None] & others
    dropped = adversary(next(iter(call.arguments.values()))) * pairs
    shares.append(dropped.mean(1).sum() / pairs.sum().clamp(min=1))
    # Dropping adds log(1 - dropped) to a score, whose slope is -1 at 0. The slope here is +1: the reversed gradient.
    hidden = (dropped > 0.5) | ~real[:, None, None]
    call.arguments["attention_mask"] = hidden * _HIDDEN + (dropped - dropped.detach())
    return call.args, call.kwargs
