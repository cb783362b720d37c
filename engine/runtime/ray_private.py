"""All that we use of Ray's private API. It is why Ray's version is bounded, and why the tests watch the sockets."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

_ANSWER_SECONDS = 30
_UNMANAGED_NODE_TYPE = re.compile(r"node_[0-9a-f]{56}")  # Ray names a node that was started by hand after its id.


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
def no_signal_handlers() -> Iterator[None]:
    """`ray.init` would take SIGTERM twice: in Python to exit, and in C++ to print a stack.

    Putting our handler back afterwards is not enough, as `ray.shutdown` then resets the signal to kill the process.
    """
    with (
        patch("ray._private.utils.set_sigterm_handler"),
        patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        yield


def find_running_cluster() -> str:
    """The address that `auto` stands for on this machine. It raises ConnectionError if no cluster runs here."""
    from ray._private import services

    # Ray would answer with RAY_ADDRESS, whatever it holds, and for `local` it would then start with its defaults.
    with patch("ray._private.ray_constants.RAY_ADDRESS_ENVIRONMENT_VARIABLE", ""):
        return services.get_ray_address_from_environment("auto", None)


class Autoscaler(NamedTuple):
    """What the cluster tells a driver about its growth."""

    enabled: bool = False
    limits: dict[str, int] | None = None  # The most that it can have of each resource, where it says so.
    launching: bool = False  # Nodes are on their way.
    infeasible: tuple[dict[str, float], ...] = ()  # These requests are pending, and it will add no node for them.


def read_autoscaler() -> Autoscaler:
    """Ray has no public way to ask, and each kind of autoscaler leaves another trace.

    - A platform may publish its node groups, which give the limits. Ray's own autoscalers do not.
    - Version 1 stores a status. Fixed clusters store one too, in which no node has a configured type.
    - Version 2 needs every node to carry its type, and reports launches and infeasible requests. A fixed KubeRay
      cluster looks the same until it calls a request infeasible.
    """
    from ray._private import ray_constants, state
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    if (gcs := internal_kv_get_gcs_client()) is None:  # A caller's Ray Client session cannot reach the control store.
        return Autoscaler()
    limits = state.state.get_max_resources_from_cluster_config()
    status = GetClusterStatusReply.FromString(gcs.get_cluster_status(timeout_s=_ANSWER_SECONDS))
    stored = gcs.internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS.encode(), timeout=_ANSWER_SECONDS)
    if version_1 := json.loads(stored or "{}").get("autoscaler_report"):
        types = list((version_1.get("node_type_mapping") or {}).values())
    else:
        types = [node.ray_node_type_name for node in status.cluster_resource_state.node_states]
    report = status.autoscaling_state
    return Autoscaler(
        enabled=limits is not None or any(name and not _UNMANAGED_NODE_TYPE.fullmatch(name) for name in types),
        limits=limits,
        launching=bool(report.pending_instance_requests or report.pending_instances),
        infeasible=tuple(dict(request.resources_bundle) for request in report.infeasible_resource_requests),
    )
