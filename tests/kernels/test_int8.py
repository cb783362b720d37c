import pytest
import torch

from structattack.kernels import int8
from structattack.kernels.encoder import Affine
from structattack.kernels.linear import Dense

pytestmark = pytest.mark.skipif(not int8.is_supported(), reason="needs VNNI")


@pytest.mark.parametrize("kind", ["fixed", "fixed with GELU", "rowwise"])
def test_int8_is_close_to_fp32_and_ignores_the_batch(kind):
    torch.manual_seed(0)
    x = torch.randn(300, 96) * torch.logspace(-1, 1, 96) + torch.randn(96)
    affine, spread, gelu = Affine(torch.randn(40, 96) / 10, torch.randn(40)), int8.Spread.of(x), "GELU" in kind
    linear = int8.RowwiseInt8(affine, spread) if kind == "rowwise" else int8.FixedInt8(affine, gelu, spread)
    truth, together = Dense(affine, gelu)(x), linear(x.clone())
    assert (together - truth).norm() < 0.02 * truth.norm()
    assert torch.allclose(linear(x[:1].clone()), together[:1], atol=1e-5)


@pytest.mark.parametrize("gelu", [False, True])
def test_inputs_past_the_calibrated_range_are_not_clipped(gelu):
    torch.manual_seed(0)
    affine, x = Affine(torch.randn(40, 96) / 10, torch.randn(40)), torch.randn(50, 96) * torch.rand(50, 1) * 8
    linear, truth = int8.FixedInt8(affine, gelu, int8.Spread.of(torch.randn(300, 96))), Dense(affine, gelu)(x)
    assert (linear(x) - truth).norm() < 0.02 * truth.norm()
