"""FreeLB (Zhu et al., 2020): ascend on the embeddings, and learn from every point on the way."""

import torch
from torch import Tensor

from structattack.engine.training.defences.base import Defence, Outcome, Step
from structattack.engine.training.transformer import Pieces


class FreeLB(Defence):
    def __call__(self, step: Step, batch: Pieces) -> Outcome:
        """All passes but the last have added their gradients by the time that it returns."""
        embeddings = self.tagger.model.get_input_embeddings()
        passes, radius = self.options.freelb_steps, self.options.freelb_radius
        shift = embeddings.weight.new_zeros(*batch.ids.shape, embeddings.weight.shape[1])
        spent = shift.new_zeros(())
        with embeddings.register_forward_hook(lambda _, __, vectors: vectors + shift):
            for _ in range(passes - 1):
                shift.requires_grad_()
                loss = step(batch).loss / passes
                with torch.autocast(shift.device.type, enabled=False):
                    loss.backward()
                assert shift.grad is not None
                moved = shift.detach() + radius * shift.grad / _norms(shift.grad)
                shift, spent = moved * (radius / _norms(moved)).clamp(max=1), spent + loss.detach()
            loss, logits = step(batch)
        return Outcome(spent + loss / passes, logits)


def _norms(vectors: Tensor) -> Tensor:
    """[B, pieces, D] -> [B, 1, 1]"""
    return torch.linalg.vector_norm(vectors, dim=(1, 2), keepdim=True).clamp(min=1e-12)
