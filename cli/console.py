"""The terminal. Results go to standard output and everything else to standard error. Users' text stays text."""

import errno
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any, BinaryIO

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

from structattack.engine.errors import UserError
from structattack.engine.report.wording import duration as duration
from structattack.engine.report.wording import visible


@contextmanager
def _writing(stream: str) -> Iterator[None]:
    """An error of another kind, or one that names a file, comes from the work and not from the stream."""
    try:
        yield
    except OSError as error:
        if error.filename or error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EBADF, errno.EIO):
            raise
        raise UserError(f"Cannot write to standard {stream}: {error.strerror}.") from None


class _Console(Console):
    def print(self, *objects: Any, **settings: Any) -> None:
        with _writing("error" if self.stderr else "output"):
            super().print(*objects, **settings)

    def on_broken_pipe(self) -> None:
        """rich would exit with 1 here, as a failed gate does."""
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


out = _Console(markup=False, highlight=False, emoji=False)
err = _Console(markup=False, highlight=False, emoji=False, stderr=True)


@contextmanager
def data_output() -> Iterator[BinaryIO]:
    """Standard output, for data that a program will read. Whatever a victim prints goes to standard error instead.

    That holds for native code and child processes too, and until the process ends, since they may print late.
    """
    with _writing("output"), ExitStack() as stack:
        stream = sys.stdout.buffer
        if sys.stdout is sys.__stdout__:
            stream = stack.enter_context(os.fdopen(os.dup(1), "wb"))
            os.dup2(2, 1)
        stack.enter_context(redirect_stdout(sys.stderr))
        yield stream


def printable(text: str) -> str:
    """What the output's encoding lacks is escaped too, before a table measures its columns."""
    return visible(text).encode(out.encoding, "backslashreplace").decode(out.encoding)


def say(text: str, style: str = "") -> None:
    err.print(Text(printable(text), style), soft_wrap=True)


def finite(total: float) -> float | None:
    return total if math.isfinite(total) else None


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        total = "?" if task.total is None else f"{task.total:,.0f}"
        return Text(f"{task.completed:,.0f}/{total}" + (f"  {task.speed:,.1f}/s" if task.speed else ""))


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), _Rate(), TimeRemainingColumn()
    return Progress(*columns, console=err, transient=True, speed_estimate_period=120, disable=not err.is_terminal)
