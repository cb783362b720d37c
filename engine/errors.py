"""The exceptions that users are meant to read, and what can be told from other programs' exceptions."""

import re

# Only torch's CUDA allocator has an exception of its own. The CPU's, ONNX Runtime, the CUDA runtime, cuBLAS, cuDNN and
# Triton say it in words.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemory|(can't|cannot|failed to|unable to) allocate (enough )?memory|bad_alloc"
    r"|_ALLOC(ATION)?_FAILED|cudaErrorMemoryAllocation|Available memory of \d+ is smaller than requested",
    re.IGNORECASE,
)


class UserError(Exception):
    """A wrong call, unreadable input, unusable model or full disk. The message names the cause and the fix."""


class VictimDown(UserError):
    """The victim worked and now fails on every sentence. A fresh process may mend it."""


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"))
