"""How many Ray actors to start, and on what. More than a machine or cluster can have is refused, as Ray would hang."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from structattack.engine.errors import UserError
from structattack.engine.runtime.options import RunOptions
from structattack.engine.runtime.ray_address import caller_has_session, choose_address
from structattack.engine.runtime.ray_private import Autoscaler, read_autoscaler
from structattack.engine.runtime.ray_start import Notify, callers_ray, joined_ray, local_ray


class Placement(NamedTuple):
    ray: Any
    actor: Any  # the remote class, with its resources
    workers: int
    on_gpu: bool
    threads: int
    resource: str  # GPU or CPU
    each: int  # Each actor takes this much of that resource.
    autoscales: bool

    @property
    def wanted(self) -> int:
        return self.workers * self.each

    def present(self) -> int:
        return _present(self.ray, self.resource)

    def too_small(self, most: int, verb: str = "has") -> UserError:
        """The refusal for a cluster that offers only `most` of the resource."""
        if self.on_gpu:
            return _too_few_gpus(self.workers, most, f"the cluster {verb}", max(1, _present(self.ray, "CPU")))
        need = f"{self.workers} workers of {self.threads} threads need"
        return UserError(f"{need} more CPUs than the cluster {verb} ({most}).")


@contextmanager
def placed(actor: type, options: RunOptions, device: str, notify: Notify) -> Iterator[Placement]:
    if device == ("cpu" if options.gpus else "cuda") and (options.gpus or options.workers):
        raise UserError(f"--device {device} contradicts {'--gpus' if options.gpus else '--workers'}.")
    if caller_has_session():
        session = callers_ray(notify)
    elif cluster := choose_address(options.ray_address):
        session = joined_ray(cluster, notify)
    else:
        with _on_this_machine(actor, options) as placement:
            yield placement
        return
    with session as ray:
        yield _on_cluster(ray, actor, options, device, notify)


@contextmanager
def _on_this_machine(actor: type, options: RunOptions) -> Iterator[Placement]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count, on_gpu = options.gpus or options.workers or 1, bool(options.gpus)
    share = max(1, cores // count)
    threads = options.threads or (min(share, 4) if on_gpu else share)
    if on_gpu:
        _require_local_gpus(count, cores)
    with local_ray(count, options.gpus or 0) as ray:
        # Each actor takes one CPU whatever its threads, as Ray would start an idle process for each CPU declared.
        yield _placement(ray, actor, count, on_gpu, threads, cpus_each=1, autoscales=False)


def _on_cluster(ray: Any, actor: type, options: RunOptions, device: str, notify: Notify) -> Placement:
    autoscaler, threads = read_autoscaler(), options.threads or 1
    count, on_gpu = options.gpus or options.workers, bool(options.gpus)
    if not count:
        count, on_gpu = _whole_cluster(ray, autoscaler, device, threads, notify)
    placement = _placement(ray, actor, count, on_gpu, threads, cpus_each=threads, autoscales=autoscaler.enabled)
    if placement.wanted > (present := placement.present()):
        if not autoscaler.enabled:
            raise placement.too_small(present)
        if autoscaler.limits is not None and placement.wanted > (limit := autoscaler.limits.get(placement.resource, 0)):
            raise placement.too_small(max(limit, present), "can have")
    return placement


def _whole_cluster(ray: Any, autoscaler: Autoscaler, device: str, threads: int, notify: Notify) -> tuple[int, bool]:
    """How many actors fit, and whether on GPUs. Nodes cost money, so no more are asked for than one actor needs."""
    gpus = _present(ray, "GPU")
    gpus_can_come = bool((autoscaler.limits or {}).get("GPU"))
    on_gpu = device == "cuda" or (device == "auto" and (gpus > 0 or gpus_can_come))
    count = max(1, gpus if on_gpu else _present(ray, "CPU") // threads)
    if autoscaler.enabled:
        using = f"Using {count} {'GPU' if on_gpu else 'CPU'} worker{'s' * (count > 1)}."
        if device == "auto" and not on_gpu and autoscaler.limits is None:
            notify(f"{using} The cluster has no GPU now, but may add some: pass --gpus N to ask for them.")
        else:
            notify(f"{using} The cluster may be able to grow: pass {'--gpus' if on_gpu else '--workers'} N for more.")
    return count, on_gpu


def _placement(
    ray: Any, actor: type, count: int, on_gpu: bool, threads: int, cpus_each: int, autoscales: bool
) -> Placement:
    remote = ray.remote(actor).options(num_gpus=int(on_gpu), num_cpus=0 if on_gpu else cpus_each)
    resource, each = ("GPU", 1) if on_gpu else ("CPU", cpus_each)
    return Placement(ray, remote, count, on_gpu, threads, resource, each, autoscales)


def _present(ray: Any, resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def _require_local_gpus(count: int, cores: int) -> None:
    """Ray hands out the first `count` GPUs, whether or not torch can use them."""
    from structattack.engine.victims.devices import usable_gpus, why_no_gpu

    usable = usable_gpus()
    if count > len(usable):
        raise UserError(f"{_too_few_gpus(count, len(usable), 'this machine has', cores)} {why_no_gpu() or ''}".strip())
    if usable[:count] != list(range(count)):
        visible = ",".join(map(str, usable))
        raise UserError(f"torch cannot use some of this machine's GPUs. Set CUDA_VISIBLE_DEVICES={visible}.")


def _too_few_gpus(wanted: int, most: int, where: str, cores: int) -> UserError:
    instead = f"--gpus {most}" if most else f"--workers {cores}, or neither option to run in this process"
    return UserError(f"--gpus {wanted} asks for more GPUs than {where} ({most}). Use {instead}.")
