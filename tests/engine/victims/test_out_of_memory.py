"""Each library has its own way of saying that a batch is too large."""

from dataclasses import replace

import pytest
import torch

from structattack.engine import VictimOptions, load
from tests.support.sentences import make_words

ERRORS = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
    torch.AcceleratorError("CUDA error: out of memory"),
    RuntimeError("CUDA driver error: out of memory"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    RuntimeError("Triton Error [CUDA]: out of memory"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8589934592 bytes."),
    RuntimeError("std::bad_alloc"),
    MemoryError(),
    # These are ONNX Runtime's.
    RuntimeError("Failed to allocate memory for requested buffer of size 8589934592"),
    RuntimeError("Available memory of 1048576 is smaller than requested bytes of 8589934592"),
    RuntimeError("CUDA failure 2: out of memory ; GPU=0"),
    RuntimeError("CUBLAS failure 3: the resource allocation failed ; GPU=0"),
]
FITTING_TOKENS = 100
SENTENCES = make_words(40)


@pytest.fixture(scope="module")
def victim(tiny):
    return load(VictimOptions(tiny("bert"), device="cpu", precision="fp32"))


def failing_on_large_batches(victim, error):
    def logits(batch):
        if len(batch.ids) > FITTING_TOKENS:
            raise error
        return victim.exact.logits(batch)

    victim.batch_tokens = 1000
    return replace(victim.exact, logits=logits)


@pytest.mark.parametrize("error", ERRORS, ids=repr)
def test_the_batch_shrinks_and_the_answers_stay(victim, error):
    logits = victim.logits(SENTENCES, failing_on_large_batches(victim, error))
    assert FITTING_TOKENS / 2 <= victim.batch_tokens < 2 * FITTING_TOKENS
    assert torch.allclose(logits, victim.logits(SENTENCES, victim.exact), atol=1e-4)


def test_another_cuda_error_is_not_taken_for_it(victim):
    error = RuntimeError("CUDA error: an illegal memory access was encountered")
    with pytest.raises(RuntimeError, match="illegal memory access"):
        victim.logits(SENTENCES, failing_on_large_batches(victim, error))
    assert victim.batch_tokens == 1000
