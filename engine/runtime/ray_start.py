"""The only place that starts or joins Ray.

A plain `ray.init()` probes cloud metadata addresses and listens on every interface, even with usage statistics and the
dashboard off. It also takes over SIGTERM. Neither happens here.
"""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from structattack.engine.runtime.interrupts import deferred_interrupts
from structattack.engine.runtime.ray_address import ClusterAddress
from structattack.engine.runtime.ray_private import find_running_cluster, import_ray, no_api_server, no_signal_handlers

_OBJECT_STORE = 256 << 20  # bytes, for each GPU; it holds only the shards in flight
_LOOPBACK = ("127.", "localhost:", "[::1]:")
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
NO_PROBES = {"resources": {"TPU": 0}, "include_dashboard": False}  # counting TPUs asks the cloud's metadata service

Notify = Callable[[str], None]


@contextmanager
def callers_ray(notify: Notify) -> Iterator[Any]:
    """The session that the calling program has started, which is also that program's to end."""
    import ray

    notify("Using the Ray session that this program has already started.")
    yield ray


@contextmanager
def local_ray(workers: int, gpus: int) -> Iterator[Any]:
    """A new Ray on loopback. An interrupt waits for the start to end, as Ray cannot stop what it has half started."""
    with _session(loopback=True) as ray:
        store = _OBJECT_STORE * (gpus or 1)
        with deferred_interrupts(), no_signal_handlers(), no_api_server():
            ray.init("local", num_cpus=workers, num_gpus=gpus, object_store_memory=store, **NO_PROBES, **_QUIET)
        yield ray


@contextmanager
def joined_ray(cluster: ClusterAddress, notify: Notify) -> Iterator[Any]:
    """Joining starts no process and can take minutes to fail, so an interrupt acts at once."""
    with _session(loopback=cluster.address.startswith(_LOOPBACK)) as ray:
        try:
            address = find_running_cluster() if cluster.address == "auto" else cluster.address
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()  # Ray would retry for minutes
            with no_signal_handlers():
                ray.init(address, **_QUIET)
        except Exception as error:
            where = f"{cluster.address}, which {cluster.source} names"
            raise cluster.error(f"Cannot join the Ray cluster at {where}: {str(error).rstrip('.')}.") from None
        found = " with auto" if cluster.address == "auto" else ""
        notify(f"Joined the Ray cluster at {address}, which {cluster.source} names{found}.")
        yield ray


@contextmanager
def _session(loopback: bool) -> Iterator[Any]:
    with deferred_interrupts():  # An interrupt inside an import can come out as another error, or be swallowed.
        ray = import_ray(loopback)
    try:
        yield ray
    finally:
        with deferred_interrupts():
            ray.shutdown(wait_for_processes=True)
