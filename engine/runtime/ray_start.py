"""The only place that starts or joins Ray.

A plain `ray.init()` probes cloud metadata addresses and listens on every interface, even with usage statistics and the
dashboard off. Avoiding that takes private API, which is why Ray's version is bounded and the tests watch the sockets.
"""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from structattack.engine.errors import UserError

_OBJECT_STORE = 256 << 20  # bytes, for each GPU; it holds only the shards in flight
_LOOPBACK = ("127.", "localhost:", "[::1]:")
NO_PROBES = {"resources": {"TPU": 0}, "include_dashboard": False}  # counting TPUs asks the cloud's metadata service


def import_ray(loopback: bool) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if loopback:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    from ray._private import ray_constants

    if loopback:
        ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before
    return ray


@contextmanager
def no_api_server() -> Iterator[None]:
    """The dashboard's process starts even when the dashboard is off, and it is what probes the cloud."""
    with patch("ray._private.node.Node.start_api_server"):
        yield


@contextmanager
def ray_session(address: str | None, workers: int, gpus: int) -> Iterator[Any]:
    """Ray, connected: to the caller's own session if there is one, to `address`, or to a new one on loopback."""
    ray = import_ray(loopback=address is None or address.startswith(_LOOPBACK))
    if ray.is_initialized():
        yield ray
        return
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address:
            with _own_signals():
                _join(ray, address, quiet)
        else:
            store = _OBJECT_STORE * (gpus or 1)
            with _own_signals(), no_api_server():
                ray.init("local", num_cpus=workers, num_gpus=gpus, object_store_memory=store, **NO_PROBES, **quiet)
        yield ray
    finally:
        ray.shutdown(wait_for_processes=True)


@contextmanager
def _own_signals() -> Iterator[None]:
    """Ray takes over SIGTERM as it starts; the program's own handler is put back."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _join(ray: Any, address: str, quiet: dict[str, Any]) -> None:
    host, _, port = address.rpartition(":")
    if address != "auto" and (not host or not port.isdigit() or "/" in host):
        raise UserError(f"--ray-address must be HOST:PORT, as `ray start` prints it, or auto; not {address!r}.")
    try:
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()  # Ray would retry for minutes
        ray.init(address, **quiet)
    except Exception as error:
        raise UserError(f"Cannot join the Ray cluster at {address}: {error}") from None
