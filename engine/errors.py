"""The exceptions that users are meant to read, and what can be told from other programs' exceptions."""

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

# Only torch's CUDA allocator has an exception of its own. The CPU's, ONNX Runtime, the CUDA runtime, cuBLAS, cuDNN and
# Triton say it in words.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemory|(can't|cannot|failed to|unable to) allocate (enough )?memory|bad_alloc"
    r"|_ALLOC(ATION)?_FAILED|resource allocation failed|cudaErrorMemoryAllocation"
    r"|Available memory of \d+ is smaller than requested",
    re.IGNORECASE,
)
# Where a service's errors hold credentials: a URL's user and query, a header's scheme, or a value named like one.
_SECRETS = re.compile(
    r"(?<=://)[^/\s]+(?=@)|(?<=\?)[^\s='\"]+=[^\s'\"]*|\b(?:bearer|basic) [\w.~+/=-]{8,}"
    r"|(?:token|key|secret|password|authorization)['\"]? ?[=:] ?['\"]?(?:bearer |basic )?[^\s'\"]+",
    re.IGNORECASE,
)
_MOST_CHARACTERS = 2000  # of another program's message


class UserError(Exception):
    """A wrong call, unreadable input, unusable model or full disk. The message names the cause and the fix."""


class VictimDown(UserError):
    """The victim worked and now fails on every sentence. A fresh process may mend it."""


class RandomVictim(UserError):
    """The victim gave two answers for one sentence, so none of its results can be trusted."""


class ModelFailure(Exception):
    """A model raised. Unlike a fault in an attack, this may be down to one row."""


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"))


def describe(error: BaseException) -> str:
    """An exception's type and text, without what looks like a credential, since it ends up in logs and results."""
    if isinstance(error, ModelFailure | UserError):
        return str(error)
    text = _SECRETS.sub("[hidden]", str(error)[:_MOST_CHARACTERS]).encode(errors="backslashreplace").decode()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def origin(error: BaseException) -> str:
    """The file and line at which an exception was raised, in the user's own code if it passed through any."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith((sys.prefix, sys.base_prefix, "<"))]
    frame = (own or frames)[-1]
    return f"{frame.filename}:{frame.lineno}"


@contextmanager
def forbid_exit() -> Iterator[None]:
    """For a user's model or attack. Its `sys.exit()` would end a gate with the status of a pass."""
    try:
        yield
    except SystemExit as error:
        raise UserError(f"{origin(error)}: the model or attack ended the program, with {describe(error)}.") from error
