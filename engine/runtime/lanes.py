"""Run a CPU's batches side by side, each on a few cores of its own.

Cores that share one small product spend much of their time waiting for each other, and nearly all of it when another
program takes one away. torch lets go of the interpreter while it computes, so threads are enough.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Self

Job = Callable[[], None]
_MOST = 4  # the interpreter's share of a batch cannot run side by side


def most_lanes() -> int:
    import torch

    return min(torch.get_num_threads(), _MOST)


class Lanes:
    """Threads live only in a `with` block, so none runs beside the caller's code. Jobs not begun wait for the next."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._jobs: deque[tuple[Job, Future[None]]] = deque()
        self._changed = threading.Condition()
        self._running: ExitStack | None = None

    def __enter__(self) -> Self:
        if self._jobs:
            self._start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            running, self._running = self._running, None
            self._changed.notify_all()
        if running:
            running.close()

    def queue(self, jobs: Sequence[Job]) -> list[Future[None]]:
        entries = [(job, Future[None]()) for job in jobs]
        with self._changed:
            self._jobs += entries
            self._changed.notify_all()
        if self._running is None:
            self._start()
        return [future for _, future in entries]

    def wait(self, until: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(until)

    def _start(self) -> None:
        import torch

        from structattack.engine.victims.precision import full_products

        self._running = running = ExitStack()
        running.enter_context(full_products())  # that setting is the process's, so the lanes must not each switch it
        threads, count = torch.get_num_threads(), self.count

        def lane(share: int, begun: threading.Event) -> None:
            torch.get_num_threads()  # a thread's first call resets its count to the process's
            torch.set_num_threads(share)
            begun.set()
            self._work(running)

        try:
            for number in range(count):
                begun = threading.Event()
                thread = threading.Thread(target=lane, args=(max((threads + number) // count, 1), begun), name="lane")
                thread.start()
                running.callback(thread.join)
                begun.wait()
        finally:
            torch.set_num_threads(threads)  # for the caller's later threads

    def _work(self, running: ExitStack) -> None:
        while True:
            with self._changed:
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._jobs or self._running is not running)
                if self._running is not running:
                    return
                job, future = self._jobs.popleft()
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
