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

from structattack.engine import RunOptions, UserError, VictimOptions, attack, read_results, run
from structattack.engine.runtime.folder import read_manifest
from tests.engine.runtime.support import MOODY, ROWS, SLOW, Midway
from tests.support.commands import all_gone, family, finish, rows_done, start, wait_for
from tests.support.sentences import write_rows

SMALL_SHARDS = "import structattack.engine.runtime.driver as d; d._MOST_ROWS = 40"
# This prelude sends the command a signal just before each of the named steps of Ray's node, and says that it went on.
SIGNAL_AT = """
import os, signal
from structattack.engine.runtime.ray_start import import_ray

def signal_at(node, step, run):
    def signalled(*arguments, **options):
        os.killpg(0, {stop}) if {stop} == signal.SIGINT else os.kill(os.getpid(), {stop})
        answer = run(*arguments, **options)
        print(step, flush=True)
        return answer
    setattr(node, step, signalled)

node = import_ray(loopback=True)._private.node.Node
for step in {steps}:
    signal_at(node, step, getattr(node, step))
"""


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
    prelude = SMALL_SHARDS + SIGNAL_AT.format(stop=int(stop), steps=["kill_all_processes"])  # a second signal
    process = start("batch", data, "--victim", SLOW, "--out", out, "--workers", 2, prelude=prelude)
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
    status, steps, err = finish(process)
    assert (status, steps, "Traceback" in err) == (130, "kill_all_processes\n", False)
    wait_for(lambda: all_gone(children), seconds=15)


def test_a_signal_while_ray_starts_gives_130_and_leaves_no_process(data, tmp_path):
    def in_session(leader):
        for member in psutil.process_iter():
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(member.pid) == leader.pid:
                    yield member

    processes = []
    for stop in (signal.SIGINT, signal.SIGTERM):  # They run side by side, as Ray's start is mostly waiting.
        prelude = SIGNAL_AT.format(stop=int(stop), steps=["start_raylet"])
        where = ["--out", tmp_path / stop.name, "--workers", 1]
        processes.append(start("batch", data, "--victim", SLOW, *where, prelude=prelude))
    for process, (status, steps, err) in zip(processes, list(map(finish, processes)), strict=True):
        assert (status, steps, "Traceback" in err) == (130, "start_raylet\n", False)
        wait_for(lambda process=process: all_gone(in_session(process)), seconds=15)


@pytest.mark.slow
def test_a_victim_that_is_slow_to_load_is_waited_for(data, tmp_path, truth, monkeypatch):
    monkeypatch.setattr("structattack.engine.runtime.ray_pool._LOADING_SECONDS", 0)
    (tmp_path / "sleepy.py").write_text("import time\nfrom tests.support.taggers import moody\ntime.sleep(2)\n")
    observer, options = Midway(), RunOptions(str(tmp_path / "run"), workers=1, limit=10)
    run(data, VictimOptions(f"{tmp_path}/sleepy.py:moody"), options=options, observer=observer)
    assert "The workers are still loading the victim." in observer.notes
    assert list(read_results(tmp_path / "run")) == truth[:10]


def test_a_killed_actor_is_replaced(data, tmp_path, truth):
    out = tmp_path / "run"
    observer = Midway(lambda: os.kill(read_manifest(out)["workers"][0]["pid"], signal.SIGKILL))
    run(data, VictimOptions(MOODY), options=RunOptions(str(out), workers=2), observer=observer)
    assert any("A worker failed" in note for note in observer.notes)
    assert list(read_results(out)) == truth


@pytest.mark.slow
def test_a_row_that_kills_its_worker_is_isolated(data, tmp_path, truth):
    write_rows(data, [*ROWS[:15], {"tokens": ["POISON"], "id": "p"}, *ROWS[16:40]])
    run(data, VictimOptions("tests.support.taggers:crashing"), options=RunOptions(str(tmp_path / "run"), workers=1))
    rows = list(read_results(tmp_path / "run"))
    poisoned = rows.pop(15)
    assert (poisoned["id"], poisoned["status"]) == ("p", "invalid")
    assert poisoned["reason"].endswith("data.jsonl:16: this row kills the victim's process")
    assert rows == truth[:15] + truth[16:40]


@pytest.mark.slow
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


def test_a_gpu_that_torch_cannot_use_is_not_handed_out(data, tmp_path, monkeypatch):
    monkeypatch.setattr("structattack.engine.victims.devices.usable_gpus", lambda: [1, 2])
    with pytest.raises(UserError, match="CUDA_VISIBLE_DEVICES=1,2"):
        run(data, VictimOptions(SLOW), options=RunOptions(str(tmp_path / "run"), gpus=2))
