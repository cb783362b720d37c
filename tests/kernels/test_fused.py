"""The Triton kernels without a GPU: compiled for each card, and run in Triton's interpreter."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tests.support.fused_errors import HEAD_SIZES, TOLERANCE

triton = pytest.importorskip("triton")
CAPABILITIES = 80, 86, 89, 90, 100, 120
SHARED_MEMORY = 99 * 1024  # bytes for a block, on those of the cards that have least


@pytest.fixture
def compile_for(monkeypatch, tmp_path):
    """From a compute capability and a dtype to the kernels of a BERT-base, which our own launches compile."""
    from triton.backends.compiler import GPUTarget

    from structattack.kernels import fused

    launches, launch = [], triton.JITFunction.run

    def compile_only(kernel, *arguments, **options):
        launches.append((launch(kernel, *arguments, **options | {"warmup": True}), options))

    def compile_for(capability, dtype):
        driver = SimpleNamespace(
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
            get_current_device=lambda: capability,  # Triton keeps the target and the kernels for each device.
            get_current_stream=lambda device: 0,
        )
        monkeypatch.setattr(triton.runtime.driver, "_active", driver)
        fused.compile_for(torch.device("cpu"), dtype, 768, 12)
        return launches

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    return compile_for


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize("capability", CAPABILITIES)
def test_the_kernels_compile_for_each_card(compile_for, capability, dtype):
    (attention, _), _ = launches = compile_for(capability, dtype)
    assert "mma" in attention.asm["ptx"], "attention does not use the tensor cores"
    for kernel, options in launches:
        assert f".target sm_{capability}" in kernel.asm["ptx"]
        assert kernel.asm["cubin"]
        assert kernel.metadata.shared <= SHARED_MEMORY
        assert options["enable_fp_fusion"]  # Triton warns of its absence only once in a process.


def test_the_kernels_equal_torchs_in_the_interpreter():
    pytest.importorskip("triton", minversion="3.9")  # The interpreter of 3.6 fails on the loops with a recent NumPy.
    command, environment = [sys.executable, "-m", "tests.support.fused_errors"], os.environ | {"TRITON_INTERPRET": "1"}
    process = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    errors = json.loads(process.stdout)
    for dtype, tolerance in TOLERANCE.items():
        assert [error < tolerance for error in errors[str(dtype)]] == [True] * (1 + len(HEAD_SIZES)), errors
