"""ONNX Runtime's CUDA provider, as far as it goes without a GPU."""

import ctypes.util
from unittest.mock import Mock

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch

from structattack.engine import UserError
from structattack.engine.victims.graph import Graph
from tests.support.pretend_gpu import CUDA, pretend_gpu

TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture
def path(tmp_path):
    """A graph whose logits are rows of TABLE."""
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 18]>
        lookup (int32[batch, tokens] input_ids) => (float[batch, tokens, 3] logits) {
            logits = Gather(table, input_ids)
        }"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_the_provider_lacks_only_the_driver_and_the_message_says_so(path, capsys):
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers() or ctypes.util.find_library("cuda"):
        pytest.skip("needs ONNX Runtime's GPU build on a machine without NVIDIA's driver")
    # The loader names the first library that it misses, and it looks for the driver's after CUDA's.
    with pytest.raises(UserError, match=r"cannot start its CUDA provider: libcuda\.so\.1: cannot open shared object"):
        Graph(path, CUDA, 0)
    assert capsys.readouterr().out == ""


def test_a_build_for_cpus_is_called_that(path, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(UserError, match="built for CPUs"):
        Graph(path, CUDA, 0)


class SessionOnTheHost(onnxruntime.InferenceSession):
    """The pretend GPU's memory is the host's, so the CPU provider can read and write what is bound."""

    def __init__(self, path, settings, providers, **options):
        assert providers == [("CUDAExecutionProvider", {"device_id": 0, "use_tf32": 0})]
        super().__init__(path, settings, ["CPUExecutionProvider"], **options)

    def get_providers(self):
        return ["CUDAExecutionProvider"]

    def io_binding(self):
        binding = super().io_binding()
        bind_input, bind_output = binding.bind_input, binding.bind_output
        binding.bind_input = lambda name, device, *rest: bind_input(name, "cpu", *rest)
        binding.bind_output = lambda name, device, *rest: bind_output(name, "cpu", *rest)
        return binding


def test_io_binding_reads_and_writes_torchs_memory(path, monkeypatch):
    monkeypatch.setattr(onnxruntime, "InferenceSession", SessionOnTheHost)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload := Mock())
    with pretend_gpu():
        ids = torch.tensor([[3, 1], [0, 2]], device="cuda").T
        logits = Graph(path, CUDA, 0)(ids, torch.ones_like(ids))
        assert logits.is_cuda
    assert logits.tolist() == TABLE[[[3, 0], [1, 2]]].tolist()
    preload.assert_called_once()
