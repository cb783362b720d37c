"""How many Ray actors to start, and on what. More than the machine or cluster has is refused, as Ray would hang."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from structattack.engine.errors import UserError
from structattack.engine.runtime.options import RunOptions
from structattack.engine.runtime.ray_start import ray_session

PLACING_SECONDS = 60.0  # for the cluster to find room for an actor


class Placement(NamedTuple):
    ray: Any
    actor: Any  # the remote class, with its resources
    workers: int
    on_gpu: bool
    threads: int


@contextmanager
def placed(actor: type, options: RunOptions, device: str) -> Iterator[Placement]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count, local = options.gpus or options.workers or 1, not options.ray_address
    threads = options.threads or (max(1, cores // count) if local else 1)
    cpus_each = 1 if local else threads  # a Ray of our own would start an idle process for each CPU declared
    if device == ("cpu" if options.gpus else "cuda") and (options.gpus or options.workers):
        raise UserError(f"--device {device} contradicts {'--gpus' if options.gpus else '--workers'}.")
    if options.gpus and local:
        _require_gpus(options.gpus, _local_gpus(), "this machine", cores)
    with ray_session(options.ray_address, count, options.gpus or 0) as ray:
        resources = ray.cluster_resources()
        gpus, cpus = int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
        on_gpu = bool(options.gpus)
        if not (options.gpus or options.workers):  # the whole cluster
            on_gpu = device == "cuda" or (device == "auto" and gpus > 0)
            count = max(1, gpus if on_gpu else cpus // threads)
        if on_gpu:
            _require_gpus(count, gpus, "the cluster", cpus)
            threads = options.threads or min(threads, 4)
        elif count * cpus_each > cpus:
            raise UserError(f"{count} workers of {threads} threads need more than the cluster's {cpus} CPUs.")
        remote = ray.remote(actor).options(num_gpus=int(on_gpu), num_cpus=0 if on_gpu else cpus_each)
        yield Placement(ray, remote, count, on_gpu, threads)


def _local_gpus() -> int:
    import torch

    return torch.cuda.device_count()


def _require_gpus(wanted: int, present: int, where: str, cores: int) -> None:
    if wanted > present:
        instead = f"--gpus {present}" if present else f"--workers {cores}, or neither option to run in this process"
        raise UserError(f"--gpus {wanted} asks for more GPUs than {where} has ({present}). Use {instead}.")
