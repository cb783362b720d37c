import json

import pytest

from tests.support.commands import finish, start
from tests.support.reference import iob2
from tests.support.sentences import make_rows, write_rows
from tests.support.taggers import tag_one

MOODY = ("--victim", "tests.support.taggers:moody")
LOADED = "import atexit, sys; atexit.register(lambda: print('loaded:', *sorted({%s} & set(sys.modules))))"


def test_help_imports_nothing_heavy():
    status, out, _ = finish(start("batch", "--help", prelude=LOADED % "'numpy', 'torch', 'ray', 'transformers'"))
    assert (status, out.splitlines()[-1]) == (0, "loaded:")
    assert "--per-sentence" in out


def test_a_run_in_process_does_not_import_ray(call):
    status, out, _ = finish(start("batch", "data.jsonl", *MOODY, prelude=LOADED % "'ray', 'torch'"))
    assert (status, out.splitlines()[-1]) == (0, "loaded: torch")


def test_attack_verify_and_export(call, tmp_path):
    result = call("batch", "data.jsonl", *MOODY, "--out", "run", "--per-sentence", "all")
    assert result.exit_code == 0
    for words in ("success", "95% interval", "EASR1", "Clean F1", "Row "):
        assert words in result.stdout
    examples = json.loads((tmp_path / "run" / "summary.json").read_text())["examples"]
    assert call("verify", "run").stdout == f"{examples} of {examples} examples replay.\n"
    assert call("export", "run", "--to", "train.parquet").exit_code == 0
    assert (tmp_path / "train.parquet").exists()


def test_a_failed_verification_exits_1(call, monkeypatch):
    call("batch", "data.jsonl", *MOODY, "--out", "run")
    monkeypatch.setattr("tests.support.taggers.tag_one", lambda words: ["O"] * len(words))
    result = call("verify", "run")
    assert result.exit_code == 1
    assert "the clean prediction does not replay" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["batch", "absent.jsonl", *MOODY], "absent.jsonl"),
        (["batch", "data.jsonl", *MOODY, "--per-sentence", "some"], "--per-sentence"),
        (["batch", "data.jsonl", *MOODY, "--per-sentence", "0"], "--per-sentence"),
        (["batch", "data.jsonl", *MOODY, "--attack", "vibe"], "--attack"),
        (["batch", "data.jsonl", *MOODY, "--gpus", "1", "--workers", "1"], "not both"),
        (["batch", "data.jsonl", *MOODY, "--out", "data.jsonl"], "run folder"),
        (["verify", "."], "not a run folder"),
    ],
)
def test_a_wrong_call_exits_2(call, arguments, words):
    result = call(*arguments)
    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.parametrize(("bad", "status"), [(1, 0), (2, 3)])
def test_over_one_percent_of_unusable_rows_exits_3(call, tmp_path, bad, status):
    write_rows(tmp_path / "data.jsonl", [*make_rows(100 - bad), *[None] * bad])
    for command in ("batch", "predict"):
        result = call(command, "data.jsonl", *MOODY)
        assert result.exit_code == status
        assert "data.jsonl:100: " in result.stderr


def test_users_text_stays_text_in_the_terminal(call, tmp_path):
    words = ["Al", "a", "b", "[bold]", "\x1b[2J", ":smile:", "c", "d"]
    write_rows(tmp_path / "data.jsonl", [{"tokens": [*words, str(i)]} for i in range(20)])
    out = call("batch", "data.jsonl", *MOODY).stdout
    assert "[bold]" in out
    assert ":smile:" in out
    assert "\x1b[2J" not in out


def test_predict_keeps_the_inputs_format(call, tmp_path):
    rows = make_rows(100)
    (tmp_path / "data.conll").write_text("".join("\n".join(row["tokens"]) + "\n\n" for row in rows))
    blocks = call("predict", "data.conll", "--format", "conll", *MOODY).stdout.strip().split("\n\n")
    expected = [list(zip(row["tokens"], iob2(tag_one(row["tokens"])), strict=True)) for row in rows]
    assert [[tuple(line.split()) for line in block.splitlines()] for block in blocks] == expected


def test_report_writes_the_page_again(call, tmp_path):
    assert "\nReport: run/report.html\n" in call("batch", "data.jsonl", *MOODY, "--out", "run").stdout
    assert call("report", "run", "--to", "pages/a.html").stdout == "pages/a.html\n"
    assert (tmp_path / "pages" / "a.html").read_bytes() == (tmp_path / "run" / "report.html").read_bytes()


def test_fail_above_gates_a_run_and_a_finished_one(call, tmp_path):
    def gate(rate, *more):
        return call("batch", "data.jsonl", *MOODY, "--fail-above", str(rate), *more)

    assert gate(0, "--out", "run").exit_code == 1
    rate = json.loads((tmp_path / "run" / "summary.json").read_text())["asr"]
    assert [gate(most, "--out", "run").exit_code for most in (rate, rate - 0.001, 25, "nan")] == [0, 1, 2, 2]
    assert gate(1, "--limit", "5").exit_code == 2
    cut_short = gate(rate, "--budget", "2")
    assert (cut_short.exit_code, "ran out of budget" in cut_short.stdout) == (1, True)


@pytest.mark.parametrize(("rows", "words"), [([{"tokens": ["a"]}], "no sentence"), ([*make_rows(20), None], "over 1%")])
def test_a_run_that_could_not_be_evaluated_passes_no_gate(call, tmp_path, rows, words):
    write_rows(tmp_path / "data.jsonl", rows)
    result = call("batch", "data.jsonl", *MOODY, "--fail-above", "1")
    assert result.exit_code == 1
    assert words in result.stdout.splitlines()[-1]
