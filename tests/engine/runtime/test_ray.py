"""Real Ray, real processes and real kills."""

import contextlib
import functools
import ipaddress
import os
import random
import re
import signal
import time

import psutil
import pytest

from structattack.engine import Observer, RunOptions, UserError, VictimOptions, attack, read_results, run
from structattack.engine.runtime.folder import read_manifest
from structattack.engine.runtime.ray_start import NO_PROBES, import_ray, no_api_server
from tests.support.commands import ROOT, all_gone, family, finish, rows_done, start, wait_for
from tests.support.sentences import make_rows, write_rows
from tests.support.taggers import moody

ROWS = make_rows(2000)
SLOW = "tests.support.taggers:slow"
SMALL_SHARDS = "import structattack.engine.runtime.driver as d; d._MOST_ROWS = 40"


@pytest.fixture(scope="module")
def truth():
    return list(attack(ROWS, moody))


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("structattack.engine.runtime.driver._MOST_ROWS", 40)
    return write_rows(tmp_path / "data.jsonl", ROWS)


class Midway(Observer):
    """Does something once, when a third of the rows are done."""

    def __init__(self, action):
        self.action, self.notes = action, []

    def note(self, text):
        self.notes.append(text)

    def advance(self, rows, expected, examples):
        if rows > len(ROWS) / 3 and self.action:
            action, self.action = self.action, None
            action()


def test_killed_at_random_and_resumed_with_other_workers(data, tmp_path, truth):
    out, rng = tmp_path / "run", random.Random(0)
    for workers in ([], ["--workers", 2], [], ["--workers", 1]):
        process = start("batch", data, "--victim", SLOW, "--out", out, *workers, prelude=SMALL_SHARDS)
        target = rows_done(out) + rng.randint(1, 200)
        wait_for(lambda target=target: rows_done(out) >= target)
        children = family(process)
        agents = [child for child in children if "Agent" in child.name() + "".join(child.cmdline()[:1])]
        time.sleep(rng.random() / 10)
        process.kill()
        wait_for(functools.partial(all_gone, set(children) - set(agents)))
        for agent in agents:  # idle, they would wait a minute for Ray to come back
            with contextlib.suppress(psutil.NoSuchProcess):
                agent.kill()
        finish(process)
        assert list(read_results(out)) == truth[: rows_done(out)] != truth
    assert finish(start("batch", data, "--victim", SLOW, "--out", out, "--workers", 2))[0] == 0
    assert list(read_results(out)) == truth
    assert sum(len(path.read_bytes().splitlines()) for path in (out / "results").iterdir()) == len(ROWS)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_local_run_stays_on_loopback_and_stops_cleanly(data, tmp_path, stop):
    out = tmp_path / "run"
    process = start("batch", data, "--victim", SLOW, "--out", out, "--workers", 2, prelude=SMALL_SHARDS)
    addresses, commands = set(), set()

    def watch():
        for member in [psutil.Process(process.pid), *family(process)]:
            try:
                commands.add(" ".join(member.cmdline()[:3]))
                for c in member.net_connections():
                    addresses.update(end.ip for end in (c.laddr, c.raddr) if end and c.status != psutil.CONN_CLOSE)
            except psutil.NoSuchProcess:
                pass
        return rows_done(out)

    wait_for(watch)
    children = family(process)
    assert addresses
    for address in map(ipaddress.ip_address, addresses):
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback
    assert any("raylet" in command for command in commands)
    # The raylet will not start without its per-node agent, which is no dashboard and which the addresses cover.
    assert not [command for command in commands if re.search(r"dashboard(?!agent|/agent)", command, re.IGNORECASE)]

    if stop == signal.SIGINT:
        os.killpg(process.pid, stop)  # as a terminal does
    else:
        process.send_signal(stop)
    status, _, err = finish(process)
    assert (status, "Traceback" in err) == (130, False)
    wait_for(lambda: all_gone(children), seconds=15)


def test_a_victim_that_is_slow_to_load_is_waited_for(data, tmp_path, truth, monkeypatch):
    monkeypatch.setattr("structattack.engine.runtime.ray_pool.PLACING_SECONDS", 10.0)
    (tmp_path / "sleepy.py").write_text("import time\nfrom tests.support.taggers import moody\ntime.sleep(11)\n")
    observer, options = Midway(None), RunOptions(str(tmp_path / "run"), workers=1, limit=10)
    run(data, VictimOptions(f"{tmp_path}/sleepy.py:moody"), options=options, observer=observer)
    assert "The workers are still loading the victim." in observer.notes
    assert list(read_results(tmp_path / "run")) == truth[:10]


def test_a_killed_actor_is_replaced(data, tmp_path, truth):
    out = tmp_path / "run"
    observer = Midway(lambda: os.kill(read_manifest(out)["workers"][0]["pid"], signal.SIGKILL))
    run(data, VictimOptions(SLOW), options=RunOptions(str(out), workers=2), observer=observer)
    assert any("A worker failed" in note for note in observer.notes)
    assert list(read_results(out)) == truth


def test_a_row_that_kills_its_worker_is_isolated(data, tmp_path, truth):
    write_rows(data, [*ROWS[:15], {"tokens": ["POISON"], "id": "p"}, *ROWS[16:40]])
    run(data, VictimOptions("tests.support.taggers:crashing"), options=RunOptions(str(tmp_path / "run"), workers=1))
    rows = list(read_results(tmp_path / "run"))
    poisoned = rows.pop(15)
    assert (poisoned["id"], poisoned["status"]) == ("p", "invalid")
    assert poisoned["reason"].endswith("data.jsonl:16: this row kills the victim's process")
    assert rows == truth[:15] + truth[16:40]


@pytest.fixture
def cluster(data):
    import_ray(loopback=True)
    from ray.cluster_utils import Cluster

    with no_api_server():
        nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "num_gpus": 4, **NO_PROBES})
    yield nodes
    nodes.shutdown()


def test_a_removed_node_costs_no_row(data, tmp_path, truth, cluster):
    node = cluster.add_node(num_cpus=1, **NO_PROBES)
    observer = Midway(lambda: cluster.remove_node(node, allow_graceful=False))
    options = RunOptions(str(tmp_path / "run"), workers=2, ray_address=cluster.address)
    run(data, VictimOptions(SLOW), options=options, observer=observer)
    assert len({worker["node"] for worker in read_manifest(tmp_path / "run")["workers"]}) == 2
    assert any("A worker failed" in note for note in observer.notes)
    assert list(read_results(tmp_path / "run")) == truth


def test_four_declared_gpus_get_four_actors_and_a_small_file_uses_them_all(data, tmp_path, cluster):
    def options(name, gpus):
        return RunOptions(str(tmp_path / name), gpus=gpus, ray_address=cluster.address)

    write_rows(data, ROWS[:8])
    workers = run(data, VictimOptions(SLOW), options=options("four", 4)).summary["workers"]
    assert sorted(worker["gpu"] for worker in workers) == ["0", "1", "2", "3"]
    assert [worker["rows"] for worker in workers] == [2, 2, 2, 2]
    with pytest.raises(UserError, match=r"the cluster has \(4\)\. Use --gpus 4"):
        run(data, VictimOptions(SLOW), options=options("five", 5))


def test_a_worker_never_falls_back_to_the_cpu(data, tmp_path, tiny, cluster, monkeypatch):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("the declared GPU is real")
    with pytest.raises(UserError, match="no GPU that torch can use"):
        run(
            data,
            VictimOptions(tiny("bert")),
            options=RunOptions(str(tmp_path / "run"), gpus=1, ray_address=cluster.address),
        )


def test_a_neural_victim_gives_the_same_rows_on_workers(data, tmp_path, tiny):
    run(data, VictimOptions(tiny("roberta")), options=RunOptions(str(tmp_path / "run"), workers=2, limit=300))
    assert list(read_results(tmp_path / "run")) == list(attack(ROWS[:300], tiny("roberta")))


@pytest.mark.parametrize(
    ("options", "words"),
    [({"gpus": 64}, "more GPUs than this machine has"), ({"ray_address": "ray://head:1"}, "must be HOST:PORT")],
)
def test_impossible_placements_are_refused(data, tmp_path, options, words):
    with pytest.raises(UserError, match=words):
        run(data, VictimOptions(SLOW), options=RunOptions(str(tmp_path / "run"), **options))
    assert not (tmp_path / "run").exists()
