"""What runs inside a Ray actor: the same worker as in process."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from structattack.engine.errors import UserError, describe, origin
from structattack.engine.runtime.bundle import Bundle
from structattack.engine.runtime.job import Job
from structattack.engine.runtime.shard import Shard
from structattack.engine.victims.locate import Location, recheck


def settle(directory: str, locations: Iterable[Location], on_gpu: bool, threads: int) -> str:
    """Prepare an actor's process, and see that its node has the driver's models. Returns the node's address."""
    import ray

    os.environ["RAYON_NUM_THREADS"] = str(threads)  # the tokenizers' own pool
    if not on_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # an actor that asks for no GPU would see them all
    if os.path.isdir(directory):
        os.chdir(directory)
    host = ray.util.get_node_ip_address()
    try:
        for location in locations:
            recheck(location)
    except UserError as error:
        raise UserError(f"On node {host}: {error} Every node needs the same models at the same paths.") from None
    return host


class Actor:
    def load(self, job: Job, on_gpu: bool, threads: int) -> dict[str, Any]:
        import ray

        host = settle(job.directory, job.locations, on_gpu, threads)
        self._worker = replace(job, victim=replace(job.victim, device="cuda" if on_gpu else "cpu")).start(threads)
        self._place = {
            "host": host,
            "node": ray.get_runtime_context().get_node_id(),
            "pid": os.getpid(),
            "gpu": os.environ.get("CUDA_VISIBLE_DEVICES") or None,
        }
        return self._worker.describe() | self._place

    def exchange(self, bundles: list[Bundle]) -> Shard:
        try:
            shard = self._worker.exchange(bundles)
        except UserError:
            raise
        except Exception as error:  # such as a fault in a user's attack, whose place only this process knows
            raise UserError(f"{describe(error)}, at {origin(error)}.") from error
        shard.worker |= self._place
        return shard
