"""Weight perturbation by Flipout (Wen et al., 2018): one Gaussian draw a layer, with other signs for each sentence."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from structattack.engine.training.defences.base import Defence, Outcome, Step
from structattack.engine.training.transformer import Pieces


class Flipout(Defence):
    def __call__(self, step: Step, batch: Pieces) -> Outcome:
        with ExitStack() as hooks:
            for layer in self.tagger.model.modules():
                if isinstance(layer, nn.Linear):
                    hooks.enter_context(layer.register_forward_hook(self.perturb))
            return step(batch)

    def perturb(self, layer: nn.Linear, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        """Wx + b + r * D(s * x), for x [B, ..., inputs]."""
        noise = torch.randn_like(layer.weight) * (self.options.flipout_scale * layer.weight.detach().std())
        return output + F.linear(inputs[0] * _signs(inputs[0]), noise) * _signs(output)


def _signs(values: Tensor) -> Tensor:
    return values.new_empty(len(values), *[1] * (values.dim() - 2), values.shape[-1]).bernoulli_() * 2 - 1
