"""Which Ray a run uses: the caller's own session, the cluster at an address, or a new one on this machine."""

import os
import sys
from typing import NamedTuple

from structattack.engine.errors import UserError

_VARIABLE = "RAY_ADDRESS"
_FLAG = "--ray-address"
_STAY_HERE = f"To run on this machine, set {_VARIABLE}=local."


class ClusterAddress(NamedTuple):
    address: str  # HOST:PORT or auto
    source: str  # the option or the variable that gave it

    def error(self, problem: str) -> UserError:
        """Someone who never asked for a cluster is also told how to do without one."""
        return UserError(f"{problem} {_STAY_HERE}" if self.source == _VARIABLE else problem)


def caller_has_session() -> bool:
    ray = sys.modules.get("ray")
    return ray is not None and ray.is_initialized()


def choose_address(option: str | None) -> ClusterAddress | None:
    """The option comes before the variable, except that `auto` defers to it, as in Ray. None means a new Ray."""
    variable = os.environ.get(_VARIABLE, "").strip()
    if option == "auto" and _is_host_and_port(variable):
        return ClusterAddress(variable, _VARIABLE)
    if option:
        return _checked(ClusterAddress(option, _FLAG))
    return None if variable in ("", "local") else _checked(ClusterAddress(variable, _VARIABLE))


def _is_host_and_port(address: str) -> bool:
    host, _, port = address.rpartition(":")
    return bool(host) and "/" not in host and port.isdecimal() and int(port) < 1 << 16


def _checked(cluster: ClusterAddress) -> ClusterAddress:
    if cluster.address == "auto" or _is_host_and_port(cluster.address):
        return cluster
    rule = f"{cluster.source} must be HOST:PORT, as `ray start` prints it, or auto"
    scheme, is_url, _ = cluster.address.partition("://")
    if not is_url:
        raise cluster.error(f"{rule}; not {cluster.address!r}.")
    # A URL is not repeated, because it may hold a password or a token.
    kinds = {"http": "a dashboard's address", "https": "a dashboard's address", "ray": "a Ray Client address"}
    raise cluster.error(
        f"{rule}; not {kinds.get(scheme, 'a URL')} ({scheme}://...). "
        "Run the command on a node of the cluster, or send it there with `ray job submit`."
    )
