"""How far the Triton kernels are from torch's in fp64.

As a program, with TRITON_INTERPRET=1, it prints those errors as JSON. Triton reads that variable as it is imported.
"""

import json

import numpy as np
import torch

from structattack.kernels import encoder
from structattack.kernels.splice import Batch

TOLERANCE = {torch.float32: 2e-5, torch.float16: 5e-3}
HEAD_SIZES = 8, 26, 64  # below the smallest tile, between two powers of two, and BERT's
_HEADS = 2


def attention_error(dtype, size, device, longest=300):
    from structattack.kernels import fused

    torch.manual_seed(0)
    lengths = np.array([1, 2, 31, 32, 32, 33, 64, longest])
    bounds = torch.tensor([0, *lengths.cumsum()], device=device)
    qkv = torch.randn(int(lengths.sum()), 3 * _HEADS * size, device=device).to(dtype)
    batch = Batch(None, None, None, bounds, None, lengths)
    truth = encoder.attend(qkv.double(), batch, _HEADS)
    return float((fused.attend(qkv, batch, _HEADS) - truth).abs().max())


def norm_error(dtype, device):
    from structattack.kernels import fused

    torch.manual_seed(0)
    update, residual, norm = torch.randn(3, 20, 312, device=device).to(dtype).unbind()
    affine = encoder.Affine(norm[0] / 4, norm[1] / 4)
    truth = encoder.add_norm(update.double(), residual.double(), affine.to(device, torch.float64), 1e-12)
    return float((fused.add_norm(update, residual, affine, 1e-12) - truth).abs().max())


if __name__ == "__main__":
    errors = {
        str(dtype): [norm_error(dtype, "cpu"), *(attention_error(dtype, size, "cpu", 65) for size in HEAD_SIZES)]
        for dtype in TOLERANCE
    }
    print(json.dumps(errors))
