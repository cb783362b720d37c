"""A cluster scaled to zero. No autoscaler runs: the tests store what one stores, and add nodes when demand shows."""

import itertools
import json
import logging
from types import SimpleNamespace

import pytest
import torch

from structattack.engine import RunOptions, UserError, VictimOptions, read_results, run
from structattack.engine.runtime.ray_pool import RayPool
from structattack.engine.runtime.ray_start import NO_PROBES
from structattack.engine.training.attacker import pool
from tests.engine.runtime.support import MOODY, STATUS, Midway
from tests.support.commands import wait_for

WAITING = "structattack.engine.runtime.ray_waiting."
VERSIONS = itertools.count(1)


class Autoscaler:
    """With nothing stored, the cluster looks like one under version 2, whose nodes carry their types."""

    def __init__(self, cluster):
        from ray.core.generated import autoscaler_pb2

        self.cluster, self.messages, self.gcs = cluster, autoscaler_pb2, cluster.head_node.get_gcs_client()

    def reset(self):
        self.gcs.internal_kv_del(STATUS, False)
        self.gcs.report_cluster_config(b"")
        self.report()

    def store_version_1_status(self, head_type):
        status = {"autoscaler_report": {"node_type_mapping": {"127.0.0.1": head_type}}}
        self.gcs.internal_kv_put(STATUS, json.dumps(status).encode(), True)

    def publish_limits(self, nodes, **resources):
        config = self.messages.ClusterConfig(node_group_configs=[{"resources": resources, "max_count": nodes}])
        self.gcs.report_cluster_config(config.SerializeToString())

    def report(self, **state):
        state = self.messages.AutoscalingState(autoscaler_state_version=next(VERSIONS), **state)
        self.gcs.report_autoscaling_state(state.SerializeToString())

    def demand(self, resource):
        """Waits for a pending request for the resource, and returns it."""
        found = []

        def look():
            reply = self.messages.GetClusterResourceStateReply.FromString(self.gcs.get_cluster_resource_state())
            requests = [pending.request for pending in reply.cluster_resource_state.pending_resource_requests]
            found.extend(request for request in requests if resource in request.resources_bundle)
            return found

        wait_for(look)
        return found[0]

    def add_node(self, resource):
        self.demand(resource)
        self.cluster.add_node(num_cpus=int(resource == "CPU"), num_gpus=int(resource == "GPU"), **NO_PROBES)


@pytest.fixture(scope="module")
def cluster(start_cluster):
    import ray

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_NODE_TYPE_NAME", "head")
        cluster = start_cluster(num_cpus=0, no_monitor=True)
    ray.init(cluster.address, logging_level=logging.ERROR, log_to_driver=False)  # This saves each test the joining.
    yield cluster
    ray.shutdown()


@pytest.fixture
def autoscaler(cluster, monkeypatch):
    import ray

    for name in ("GATHERING_SECONDS", "NOTE_SECONDS"):
        monkeypatch.setattr(WAITING + name, 0)
    monkeypatch.setattr(WAITING + "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(WAITING + "PLACING_SECONDS", 0)  # A node must be waited for beyond a fixed cluster's limit.
    monkeypatch.setattr(WAITING + "SCALING_SECONDS", 120)
    autoscaler = Autoscaler(cluster)
    autoscaler.reset()
    yield autoscaler
    for node in list(cluster.worker_nodes):
        cluster.remove_node(node)
    wait_for(lambda: not {"CPU", "GPU"} & ray.cluster_resources().keys())


class Cued(Midway):
    """Does something once, at the first note that the run is still waiting."""

    def __init__(self, while_waiting):
        super().__init__()
        self.while_waiting = while_waiting

    def note(self, text):
        super().note(text)
        if text.startswith("Still waiting") and self.while_waiting:
            action, self.while_waiting = self.while_waiting, None
            action()


@pytest.fixture
def attempt(data, tmp_path, cluster):
    def attempt(observer=None, device="auto", **options):
        where = RunOptions(str(tmp_path / "run"), ray_address=cluster.address, **options)
        return run(data, VictimOptions(MOODY, device=device), options=where, observer=observer)

    return attempt


def test_a_run_starts_on_the_first_node_and_the_second_joins(attempt, autoscaler, tmp_path, truth, monkeypatch):
    def first_node():
        # One request is beyond the limit for now, which is no reason to refuse while a node is on its way.
        autoscaler.report(infeasible_resource_requests=[autoscaler.demand("GPU")], pending_instances=[{}])
        autoscaler.add_node("GPU")

    def then_second_node(workers, wait_until_ready=RayPool.wait_until_ready):
        wait_until_ready(workers)
        assert len(workers.workers) == 1
        autoscaler.add_node("GPU")
        wait_for(lambda: not workers.collect() and len(workers.workers) == 2)

    monkeypatch.setattr(RayPool, "wait_until_ready", then_second_node)
    observer = Cued(first_node)
    workers = attempt(observer, gpus=2, limit=8).summary["workers"]
    assert any(note.startswith("The cluster has 0 of the 2 GPUs needed. Waiting up to") for note in observer.notes)
    assert "The cluster has placed 1 of 2 workers. The rest join when there is room." in observer.notes
    assert [worker["rows"] > 0 for worker in workers] == [True, True]
    assert list(read_results(tmp_path / "run")) == truth[:8]


def test_rollouts_start_on_the_first_node_and_the_second_joins(autoscaler, cluster, monkeypatch):
    import ray

    class Actor:
        def __init__(self, *_):
            pass

        def roll_out(self, weights, version, order):
            return order, version, ray.get_runtime_context().get_node_id()

    monkeypatch.setattr(pool, "Actor", Actor)
    monkeypatch.setattr(pool, "_moved", lambda rollout, device: rollout)
    policy = SimpleNamespace(state_dict=dict, device=torch.device("cpu"))
    observer, options = Cued(lambda: autoscaler.add_node("CPU")), RunOptions(workers=2, ray_address=cluster.address)
    with pool.ray_rollouts(None, options, lambda step: step, 9, observer.note) as rollouts:
        taken = [rollouts.take(step, policy) for step in range(3)]
        autoscaler.add_node("CPU")
        ray.get([ping for _, ping in rollouts.actors])
        taken += [rollouts.take(step, policy) for step in range(3, 9)]
    steps, versions, nodes = zip(*taken, strict=True)
    assert (steps, versions) == (tuple(range(9)), (0, 0, 0, 1, 2, 3, 4, 5, 6))
    assert (len(set(nodes[:5])), len(set(nodes[5:]))) == (1, 2)


@pytest.mark.parametrize("version", [1, 2])
def test_the_wait_for_a_node_is_bounded(attempt, autoscaler, monkeypatch, tmp_path, version):
    monkeypatch.setattr(WAITING + "SCALING_SECONDS", 0)
    if version == 1:
        autoscaler.store_version_1_status("headgroup")
    with pytest.raises(UserError, match="found no room for a worker"):
        attempt(gpus=1)
    assert not (tmp_path / "run").exists()


def test_nodes_with_types_are_fixed_if_version_1_does_not_manage_them(attempt, autoscaler, cluster):
    autoscaler.store_version_1_status(f"node_{cluster.head_node.node_id}")
    with pytest.raises(UserError, match=r"more GPUs than the cluster has \(0\)"):
        attempt(gpus=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"gpus": 9}, r"GPUs than the cluster can have \(8\)\. Use --gpus 8"), ({"workers": 7}, r"can have \(6\)")],
)
def test_more_than_the_published_limit_is_refused_at_once(attempt, autoscaler, options, words):
    autoscaler.publish_limits(nodes=2, GPU=4, CPU=3)
    observer = Midway()
    with pytest.raises(UserError, match=words):
        attempt(observer, **options)
    assert not any("Waiting" in note for note in observer.notes)


@pytest.mark.parametrize(("options", "resource"), [({"gpus": 1}, "GPU"), ({"workers": 1, "threads": 2}, "CPU")])
def test_what_the_autoscaler_calls_infeasible_is_refused(attempt, autoscaler, options, resource):
    observer = Cued(lambda: autoscaler.report(infeasible_resource_requests=[autoscaler.demand(resource)]))
    with pytest.raises(UserError, match=rf"more {resource}s than the cluster can have \(0\)"):
        attempt(observer, **options)


@pytest.mark.parametrize(
    ("limits", "device", "asked", "words"),
    [
        ({"GPU": 4, "CPU": 4}, "auto", "GPUs", "Using 1 GPU worker. The cluster may be able to grow: pass --gpus N"),
        ({"GPU": 4, "CPU": 4}, "cpu", "CPUs", "pass --workers N"),
        ({"CPU": 4}, "auto", "CPUs", "pass --workers N"),
        (None, "cuda", "GPUs", "Using 1 GPU worker."),
        (None, "auto", "CPUs", "Using 1 CPU worker. The cluster has no GPU now, but may add some: pass --gpus N"),
    ],
)
def test_an_address_alone_never_picks_cpus_silently(attempt, autoscaler, monkeypatch, limits, device, asked, words):
    monkeypatch.setattr(WAITING + "SCALING_SECONDS", 0)
    if limits:
        autoscaler.publish_limits(nodes=2, **limits)
    observer = Midway()
    with pytest.raises(UserError, match=f"no room for a worker .* its {asked}"):
        attempt(observer, device)
    assert any(words in note for note in observer.notes)
