"""Run a CPU's batches side by side, each on a few cores of its own.

Cores that share one small product spend much of their time waiting for each other, and nearly all of it when another
program takes one away. torch lets go of the interpreter while it computes, so threads are enough.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from queue import SimpleQueue

from structattack.engine.runtime.interrupts import deferred_interrupts

_MOST = 4  # the interpreter's share of a batch cannot run side by side


def most_lanes() -> int:
    import torch

    return min(torch.get_num_threads(), _MOST)


@dataclass
class Job:
    """Not a `Future`, whose lock a Ctrl-C can leave held."""

    run: Callable[[], None]
    done: bool = False
    error: BaseException | None = None


class Lanes:
    """They run from `queue` to `stop`, so that none runs beside the caller's code. Jobs not begun keep their place."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._jobs: deque[Job] = deque()
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        # The caller waits on this and not on the condition, whose `wait` a Ctrl-C can leave without its lock.
        self._finished: SimpleQueue[None] = SimpleQueue()
        self._running: ExitStack | None = None

    def queue(self, parts: Sequence[Callable[[], None]] = ()) -> list[Job]:
        jobs = list(map(Job, parts))
        with self._lock:
            self._jobs += jobs
            self._changed.notify_all()
        if self._jobs and self._running is None:
            with deferred_interrupts():
                self._start()
        return jobs

    def wait(self, until: Callable[[], bool]) -> None:
        """The condition is tested again whenever a job finishes."""
        while not until():
            self._finished.get()

    def stop(self) -> None:
        try:
            self._stop()
        finally:
            self._stop()  # An interrupt may have ended the first call before interrupts were deferred.

    def _stop(self) -> None:
        if running := self._running:
            with deferred_interrupts():
                with self._lock:
                    self._running = None
                    self._changed.notify_all()
                running.close()

    def _start(self) -> None:
        import torch

        from structattack.kernels.precision import full_products

        def lane(threads: int) -> None:
            with self._lock:
                if self._running is running:
                    torch.get_num_threads()  # a thread's first call resets its count to the process's
                    torch.set_num_threads(threads)
            while job := self._next(running):
                try:
                    job.run()
                except BaseException as error:
                    job.error = error
                job.done = True
                self._finished.put(None)

        self._running = running = ExitStack()
        running.enter_context(full_products())  # that setting is the process's, so the lanes must not each switch it
        threads = torch.get_num_threads()
        running.callback(torch.set_num_threads, threads)  # a lane's count would pass to the caller's later threads
        for number in range(self.count):
            share = max((threads + number) // self.count, 1)
            thread = threading.Thread(target=lane, args=(share,), name="lane", daemon=True)
            thread.start()
            running.callback(thread.join)

    def _next(self, running: ExitStack) -> Job | None:
        with self._lock:
            self._changed.wait_for(lambda: self._jobs or self._running is not running)
            return self._jobs.popleft() if self._running is running else None
