"""Exit statuses. A failed gate has 1 to itself, so whatever else goes wrong is caught here."""

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

from structattack.engine.errors import UserError, describe, forbid_exit, is_out_of_memory, origin

FAILED, ERROR, UNUSABLE_ROWS, INTERRUPTED = 1, 2, 3, 130
_TRACEBACK = "STRUCTATTACK_TRACEBACK"


def exit_status(command: Callable[[], int | None]) -> int:
    try:
        if sys.stdout is None:
            raise UserError(f"Standard output is closed. To discard it, send it to {os.devnull}.")
        with forbid_exit():
            status = command() or 0
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        _tell("Interrupted. Finished work is kept.", "yellow")
        return INTERRUPTED
    except BaseException as error:  # a library's panic is no Exception
        return report_error(error)


def report_error(error: BaseException) -> int:
    if os.environ.get(_TRACEBACK):
        traceback.print_exception(error)
    _tell(f"Error: {_explain(error)}", "red")
    return ERROR


def _explain(error: BaseException) -> str:
    if isinstance(error, UserError):
        return str(error)
    if is_out_of_memory(error):
        return f"structattack ran out of memory ({describe(error)}). Finished work is kept."
    return f"{describe(error)}, at {origin(error)}. Set {_TRACEBACK}=1 to see the calls that led there."


def _tell(message: str, style: str) -> None:
    from structattack.cli.console import say

    with suppress(UserError):
        say(message, style)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would flush it again at the end, and then exit with a status of its own
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
