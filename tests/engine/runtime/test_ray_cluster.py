"""Joining a fixed cluster, by option, by RAY_ADDRESS and through the caller's own session."""

import functools
import logging
import signal
import socket

import pytest

from structattack.engine import RunOptions, UserError, VictimOptions, read_results, run
from structattack.engine.runtime.folder import read_manifest
from structattack.engine.runtime.ray_start import NO_PROBES
from tests.engine.runtime.support import MOODY, ROWS, STATUS, Midway
from tests.support.commands import finish, start, wait_for
from tests.support.sentences import write_rows


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(num_cpus=1, num_gpus=4)


@pytest.fixture
def attempt(data, tmp_path):
    """Runs eight rows, and returns the workers and the notes."""
    write_rows(data, ROWS[:8])

    def attempt(**options):
        observer, where = Midway(), RunOptions(str(tmp_path / "run"), overwrite=True, **options)
        return run(data, VictimOptions(MOODY), options=where, observer=observer).summary["workers"], observer.notes

    return attempt


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def test_a_removed_node_costs_no_row(data, tmp_path, truth, cluster):
    node = cluster.add_node(num_cpus=1, **NO_PROBES)
    observer = Midway(lambda: cluster.remove_node(node, allow_graceful=False))
    options = RunOptions(str(tmp_path / "run"), workers=2, ray_address=cluster.address)
    run(data, VictimOptions(MOODY), options=options, observer=observer)
    assert len({worker["node"] for worker in read_manifest(tmp_path / "run")["workers"]}) == 2
    assert any("A worker failed" in note for note in observer.notes)
    assert list(read_results(tmp_path / "run")) == truth


def test_a_submitted_job_gets_four_gpus_and_a_small_file_uses_them_all(attempt, cluster, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)  # The job server sets these two for its command.
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", '{"runtime_env": {}, "metadata": {"job_submission_id": "a"}}')
    workers, notes = attempt(gpus=4)
    assert sorted(worker["gpu"] for worker in workers) == ["0", "1", "2", "3"]
    assert [worker["rows"] for worker in workers] == [2, 2, 2, 2]
    assert f"Joined the Ray cluster at {cluster.address}, which RAY_ADDRESS names." in notes


def test_a_worker_never_falls_back_to_the_cpu(data, tmp_path, tiny, cluster):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("the declared GPU is real")
    with pytest.raises(UserError, match="no GPU that torch can use"):
        run(
            data,
            VictimOptions(tiny("bert")),
            options=RunOptions(str(tmp_path / "run"), gpus=1, ray_address=cluster.address),
        )


@pytest.mark.parametrize(
    ("variable", "option"),
    [("{closed}", "{cluster}"), ("{cluster}", "auto"), ("auto", None), ("local", "auto"), ("http://{closed}", "auto")],
)
def test_each_way_to_name_the_cluster_reaches_it(attempt, cluster, closed_port, monkeypatch, variable, option):
    """Only the cluster has four GPUs, so the refusal shows where the run went."""
    from ray._private.node import Node

    def connect_only(*arguments, head, **options):
        assert not head, "A new Ray was about to start."
        return Node(*arguments, head=head, **options)

    addresses = {"cluster": cluster.address, "closed": closed_port}
    monkeypatch.setenv("RAY_ADDRESS", variable.format(**addresses))
    # `auto` must not find another cluster on the developer's machine, and no mistake may start Ray with its defaults.
    monkeypatch.setattr("ray._private.services.find_bootstrap_address", lambda _: cluster.address)
    monkeypatch.setattr("ray._private.services.find_gcs_addresses", functools.cache(set))
    monkeypatch.setattr("ray._private.node.Node", connect_only)
    with pytest.raises(UserError, match=r"the cluster has \(4\)\. Use --gpus 4"):
        attempt(gpus=5, ray_address=option and option.format(**addresses))


def test_a_callers_session_is_a_cluster_and_stays_open(attempt, cluster):
    import ray

    ray.init(cluster.address, logging_level=logging.ERROR, log_to_driver=False)
    try:
        workers, notes = attempt(gpus=1)
        assert workers[0]["node"] == cluster.head_node.node_id
        assert "Using the Ray session that this program has already started." in notes
        # A fixed cluster stores a status too, which must not be taken for an autoscaler's.
        wait_for(lambda: b"node_type_mapping" in (cluster.head_node.get_gcs_client().internal_kv_get(STATUS) or b""))
        with pytest.raises(UserError, match=r"more CPUs than the cluster has"):
            attempt(workers=64)
        assert ray.is_initialized()
    finally:
        ray.shutdown()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_joining_interrupts_at_once(attempt, cluster, monkeypatch, stop):
    import ray

    def connect(*_, **__):
        signal.raise_signal(stop)
        pytest.fail("The joining went on.")

    monkeypatch.setattr(ray._private.worker, "connect", connect)
    signal.signal(
        signal.SIGTERM, signal.default_int_handler
    )  # The commands do so, and the cluster's fixture undoes it.
    with pytest.raises(KeyboardInterrupt):
        attempt(workers=1, ray_address=cluster.address)
    assert not ray.is_initialized()


def test_sigterm_while_ray_stops_gives_130(data, tmp_path, cluster):
    """The signal comes after Ray's C++ side has stopped. Five GPUs are refused, which ends the session soonest."""
    prelude = """
import signal
from structattack.engine.runtime.ray_start import import_ray
state = import_ray(loopback=True)._private.state.state
def disconnect():
    del state.disconnect
    signal.raise_signal(signal.SIGTERM)
    state.disconnect()
    print("disconnected")
state.disconnect = disconnect
"""
    where = ["--out", tmp_path / "run", "--gpus", 5, "--ray-address", cluster.address]
    status, out, err = finish(start("batch", data, "--victim", MOODY, *where, prelude=prelude))
    assert (status, out, "Traceback" in err) == (130, "disconnected\n", False)


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("http://me:secret@{closed}", r"RAY_ADDRESS must be .* a dashboard's address .*`ray job submit`"),
        ("https://{closed}/?token=secret", r"RAY_ADDRESS must be .* a dashboard's address"),
        ("ray://{closed}", r"RAY_ADDRESS must be .* a Ray Client address"),
        ("localhost", r"RAY_ADDRESS must be HOST:PORT.* not 'localhost'"),
        ("localhost:99999", r"RAY_ADDRESS must be HOST:PORT"),
        ("{closed}", r"Cannot join the Ray cluster at 127\.0\.0\.1:\d+, which RAY_ADDRESS names"),
    ],
)
def test_an_unusable_variable_is_named(attempt, closed_port, monkeypatch, variable, words):
    monkeypatch.setenv("RAY_ADDRESS", variable.format(closed=closed_port))
    with pytest.raises(UserError, match=words + ".* set RAY_ADDRESS=local") as refusal:
        attempt(gpus=64)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("variable", ["", " ", "local"])
def test_an_empty_or_local_variable_means_this_machine(attempt, monkeypatch, variable):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    with pytest.raises(UserError, match="more GPUs than this machine has"):
        attempt(gpus=64)


def test_a_run_without_workers_stays_in_its_process(attempt, closed_port, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", closed_port)
    (worker,), _ = attempt()
    assert "node" not in worker
