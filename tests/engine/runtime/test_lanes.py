import dataclasses
import itertools
import signal
import sys
import threading
import time
from types import SimpleNamespace

import pytest
import torch

from structattack.engine import AttackOptions, VictimOptions, attack, load
from structattack.engine.runtime import driver, shard
from structattack.engine.runtime.lanes import Lanes
from tests.support.commands import wait_for
from tests.support.sentences import make_words

SENTENCES = make_words(150)


@pytest.fixture
def threads(request):
    before = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    return torch.set_num_threads


def watched(victim, watch):
    logits = victim.exact.logits
    victim.exact = dataclasses.replace(victim.exact, logits=lambda batch: (watch(batch), logits(batch))[1])
    return victim


@pytest.mark.parametrize("per_sentence", [1, "all"])
@pytest.mark.parametrize("count", [2, 3])
def test_lanes_change_no_result(tiny, threads, count, per_sentence):
    options, seen = AttackOptions(per_sentence=per_sentence), set()
    threads(1)
    truth = list(attack(SENTENCES[:60], tiny("bert"), options))
    threads(count)
    victim = watched(load(tiny("bert")), lambda _: seen.add((threading.current_thread().name, torch.get_num_threads())))
    assert list(attack(SENTENCES[:60], victim, options)) == truth
    assert seen == {("lane", 1)}


def test_no_lane_runs_beside_the_callers_code_and_its_settings_hold(tiny, threads, request):
    threads(2)
    modes, backend = set(), torch.backends.mkldnn.matmul
    request.addfinalizer(lambda: setattr(backend, "fp32_precision", "none"))
    victim = watched(load(VictimOptions(tiny("bert"), precision="fp32")), lambda _: modes.add(backend.fp32_precision))
    backend.fp32_precision = "bf16"
    for _ in attack(SENTENCES, victim):
        assert "lane" not in [thread.name for thread in threading.enumerate()]
        assert (backend.fp32_precision, torch.get_num_threads()) == ("bf16", 2)
    assert modes == {"ieee"}
    later = threading.Thread(target=lambda: modes.add(torch.get_num_threads()))
    later.start()
    later.join()
    assert modes == {"ieee", 2}


def test_a_row_that_raises_in_a_lane_spoils_no_other(tiny, threads):
    threads(2)
    victim = load(VictimOptions(tiny("bert"), precision="fp32"))
    sentences = [*SENTENCES[:20], ["a"] * 100, *SENTENCES[20:40]]
    truth = list(attack(sentences, victim))

    def refuse(batch):
        if batch.lengths[-1] > 100:
            raise RuntimeError("too long for me")

    results = list(attack(sentences, watched(victim, refuse)))
    assert "too long for me" in results.pop(20)["reason"]
    assert results == truth[:20] + truth[21:]


def test_jobs_not_begun_keep_their_place_over_a_stop():
    lanes, begun = Lanes(1), threading.Event()

    def hold():
        begun.set()
        wait_for(lambda: lanes._running is None)

    first, second = lanes.queue([hold, lambda: None])
    begun.wait()
    lanes.stop()
    assert (first.done, second.done) == (True, False)
    lanes.queue()
    lanes.wait(lambda: second.done)
    lanes.stop()


def test_a_ctrl_c_at_any_point_leaves_no_lane_and_no_setting_changed(threads, request):
    """Python handles a signal when a function begins or a built-in one returns, so each such point is tried in turn."""
    threads(2)
    backend = torch.backends.mkldnn.matmul
    request.addfinalizer(lambda: setattr(backend, "fp32_precision", "none"))
    backend.fp32_precision = "bf16"

    def interrupt_at(point, events):
        def profile(frame, event, _):
            # No Python code can guard its own first instruction.
            guarded = event == "c_return" or (event == "call" and frame.f_code is not Lanes.stop.__code__)
            if guarded and next(events) == point:
                signal.raise_signal(signal.SIGINT)

        sys.setprofile(profile)

    for point in itertools.count():
        lanes, events, interrupted = Lanes(2), itertools.count(), False
        try:
            try:
                interrupt_at(point, events)
                (job,) = lanes.queue([lambda: time.sleep(0.001)])
                lanes.wait(lambda job=job: job.done)
            finally:
                lanes.stop()
            sys.setprofile(None)
        except KeyboardInterrupt:
            interrupted = True
        finally:
            sys.setprofile(None)
        assert "lane" not in [thread.name for thread in threading.enumerate()]
        assert (backend.fp32_precision, torch.get_num_threads()) == ("bf16", 2)
        if next(events) <= point:
            break
        assert interrupted
    assert point > 20


def test_a_slow_caller_costs_the_other_shards_nothing(tiny, threads, monkeypatch):
    threads(2)
    victim, hours = load(VictimOptions(tiny("bert"), precision="fp32")), []
    truth = list(attack(SENTENCES, victim))
    seen = []
    monkeypatch.setattr(shard, "time", SimpleNamespace(perf_counter=lambda: time.perf_counter() + 3600 * len(hours)))
    monkeypatch.setattr(driver._Sizer, "learn", lambda self, done: seen.append(done))
    for result in attack(SENTENCES, victim):
        hours.append(result)
    assert hours == truth
    assert not any(done.abandoned or done.seconds > 3600 for done in seen)
