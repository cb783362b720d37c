import json

import pytest
from rich.console import Console

from structattack.bench import compare, contestants, gpu_check, host
from structattack.bench.options import BenchOptions
from structattack.engine import AttackOptions, ReadOptions, VictimOptions
from tests.support.sentences import make_rows, write_rows


@pytest.fixture
def data(tmp_path):
    return str(write_rows(tmp_path / "data.jsonl", make_rows(300)))


@pytest.fixture
def one_process(monkeypatch):
    """Starting a process for each contestant is for timing, and takes most of the time."""
    for module in (compare, contestants):
        monkeypatch.setattr(module, "in_fresh_process", lambda function, *arguments: function(*arguments))


@pytest.mark.parametrize("per_sentence", [1, "all"])
def test_all_contestants_agree(data, tiny, one_process, per_sentence):
    options = VictimOptions(tiny("bert")), AttackOptions(per_sentence=per_sentence), BenchOptions(25), ReadOptions()
    a, b, c, d = rows = compare.bench([data], *options, print)
    assert [(row["sentences"], row["disagreements"]) for row in rows] == [(25, 0)] * 4
    assert a["queries"] == b["queries"]
    assert d["queries"] < c["queries"]
    assert d["replayed"][0] == d["replayed"][1] > 0


def test_the_gpu_check_runs_small_on_a_cpu(data, tmp_path, one_process):
    outcome = gpu_check.check(data, gpu_check.SMALL, tmp_path, Console())
    assert outcome["passed"]
    assert outcome["differing"] == {"torch": 0, "onnx": 0}


def test_the_cheap_victim_draws_as_much_work_as_bert(corpora, capsys):
    host.main(str(corpora / "wnut17" / "emerging.test.annotated"), [1287])
    line = json.loads(capsys.readouterr().out)
    assert line["entities_per_sentence"] >= 1076 / 1287
    assert line["queries_per_sentence"] >= 7655 / 1287
