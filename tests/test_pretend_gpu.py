"""The pretend GPU catches what a real one would refuse, and allows what a real one allows."""

import contextlib
import copy

import pytest
import torch

from structattack.kernels.precision import full_products
from tests.support.pretend_gpu import GpuFault, pretend_gpu

FAULTS = {
    "add got tensors on two devices": lambda x: x + torch.ones(3),
    "cat got tensors on two devices": lambda x: torch.cat([x[1:], x.cpu()]),
    "index_select got tensors on two devices": lambda x: x.index_select(0, torch.tensor([0])),
    "__getitem__ got tensors on two devices": lambda x: torch.ones(3)[x.long()],
    "linear got tensors on two devices": lambda x: torch.nn.Linear(3, 3)(x),
    "numpy needs a tensor on the host": lambda x: (x * 2).numpy(),
    "lstm would run in TF32": lambda x: torch.nn.LSTM(3, 3).cuda()(x[None]),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_raised_even_if_the_code_under_test_swallows_it(message):
    with pytest.raises(GpuFault, match=message), pretend_gpu(), contextlib.suppress(RuntimeError):
        FAULTS[message](torch.ones(3, device="cuda"))


def test_an_lstm_in_evaluation_mode_has_no_gradients():
    with pytest.raises(GpuFault, match="evaluation mode"), pretend_gpu(), full_products():
        torch.nn.LSTM(3, 3).cuda().eval()(torch.ones(1, 3, device="cuda"))[0].sum().backward()


def test_tensors_keep_their_device_and_their_values():
    with pretend_gpu(), full_products():
        host = torch.arange(3.0)
        layer = copy.deepcopy(torch.nn.Linear(3, 1, bias=False).to("cuda"))
        moved = host.to("cuda")[torch.tensor([2, 1, 0])] * torch.tensor(2.0)
        layer(moved).sum().backward()
        assert [it.device.type for it in (host, moved, layer.weight.grad, moved.cpu())] == [
            "cpu",
            "cuda",
            "cuda",
            "cpu",
        ]
        assert layer.weight.grad.tolist() == [[4, 2, 0]]
    assert moved.device.type == "cpu"
