"""Keep Ctrl-C and SIGTERM out of the few steps that must not be left half done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def deferred_interrupts() -> Iterator[None]:
    """A signal that arrives inside the block reaches its handler when the block ends, even if it ends in an error.

    A signal that is ignored, or that has no Python handler, is left as it is. Only the main thread is ever interrupted.
    """
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers: dict[int, Any] = {stop: handler for stop in stops if callable(handler := signal.getsignal(stop))}
    arrived: list[int] = []
    deferring = True

    def defer(stop: int, frame: FrameType | None) -> None:
        if deferring:
            arrived.append(stop)
        else:  # One signal can cut the restoring short, and then this function stays as the handler of the other.
            handlers[stop](stop, frame)

    try:
        for stop in handlers:
            signal.signal(stop, defer)
        yield
    finally:
        deferring = False
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for stop in arrived:
            handlers[stop](stop, None)
