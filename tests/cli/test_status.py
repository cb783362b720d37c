"""Exit 1 is for a failed gate or verification. Whatever else goes wrong exits 2, with a message."""

import json
import sys
from pathlib import Path

import pytest

from structattack.engine import RunOptions, UserError, VictimOptions, read_results, run, verify
from tests.support.commands import finish, start

MOODY = ("--victim", "tests.support.taggers:moody")
EXITING = """
import pathlib, sys
from tests.support.taggers import moody
from tests.support.sentences import make_words

if pathlib.Path("on import").exists():
    sys.exit()

def tag(sentences):
    if pathlib.Path("when checked").exists() or pathlib.Path("on a row").exists() and ROW in sentences:
        sys.exit()
    return moody(sentences)

ROW = make_words(60)[int(pathlib.Path("row").read_text())]
"""


@pytest.mark.parametrize("when", ["on import", "when checked", "on a row"])
def test_a_victim_that_exits_passes_nothing(call, when, monkeypatch):
    call("batch", "data.jsonl", *MOODY, "--out", "moody")
    Path("row").write_text(str(next(row["index"] for row in read_results("moody") if row["examples"])))
    Path("exiting.py").write_text(EXITING)
    assert call("batch", "data.jsonl", "--victim", "exiting:tag", "--out", "run").exit_code == 0
    Path(when).touch()
    monkeypatch.delitem(sys.modules, "exiting")
    for command in (
        ["batch", "data.jsonl", "--victim", "exiting:tag", "--fail-above", "1"],
        ["verify", "run"],
        ["predict", "data.jsonl", "--victim", "exiting:tag"],
    ):
        result = call(*command)
        assert result.exit_code == 2
        assert "exiting.py:" in result.stderr
    gate = RunOptions(fail_above=1)
    for use in (lambda: run("data.jsonl", VictimOptions("exiting:tag"), options=gate), lambda: verify("run")):
        with pytest.raises(UserError, match="ended the program"):
            use()


def test_a_custom_attack_that_raises_is_named_by_its_line(call):
    Path("faulty.py").write_text(
        "from structattack.engine import EditAttack\n\nclass Faulty(EditAttack):\n"
        "    succeeds = None\n    def candidates(self, *_):\n        return 1 / 0\n"
    )
    result = call("batch", "data.jsonl", *MOODY, "--attack", "faulty.py:Faulty", "--fail-above", "1")
    assert result.exit_code == 2
    assert f"ZeroDivisionError: division by zero, at {Path.cwd()}/faulty.py:6" in result.stderr


@pytest.mark.parametrize("option", ["--seed", "--budget"])
def test_a_number_past_64_bits_is_refused(call, option):
    result = call("batch", "data.jsonl", *MOODY, option, str(2**64))
    assert (result.exit_code, f"{option} must be below" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("manifest.json", lambda it: [it]),
        ("manifest.json", lambda it: {"format": 1}),
        ("manifest.json", lambda it: it | {"options": []}),
        ("manifest.json", lambda it: it | {"location": {"kind": 1}}),
        ("summary.json", lambda it: [it]),
        ("summary.json", lambda it: {}),
        ("summary.json", lambda it: it | {"rows": "60"}),
        ("summary.json", lambda it: it | {"statuses": {}}),
    ],
)
def test_a_stored_file_of_the_wrong_shape_is_named(call, name, damage):
    batch = ["batch", "data.jsonl", *MOODY, "--out", "run", "--fail-above", "1"]
    call(*batch)
    path = Path("run", name)
    path.write_text(json.dumps(damage(json.loads(path.read_text()))))
    readers = ["verify", "run"], ["report", "run"], ["compare", "run", "run"], ["export", "run", "--to", "x.jsonl"]
    for command in (batch, *readers):
        result = call(*command)
        assert (result.exit_code, f"{name} is damaged" in result.stderr) == (2, True)


def test_verify_says_when_it_verified_nothing(call):
    call("batch", "data.jsonl", "--victim", "tests.engine.report.made:sure", "--out", "run", "--limit", "20")
    result = call("verify", "run")
    assert result.exit_code == 0
    assert "Nothing was verified" in result.stdout
    assert "stopped after 20 rows" in result.stdout


def test_an_ascii_terminal_changes_no_status(call, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    Path("data.jsonl").write_text("".join(json.dumps({"tokens": ["Zoë", *"é" * 30, str(i)]}) + "\n" for i in range(9)))
    status, out, err = finish(start("batch", "data.jsonl", *MOODY, "--fail-above", 1))
    assert (status, "Passed" in out, "\\xe9" in out) == (0, True, True), err


OUTPUTS = {
    "full": "import os; os.dup2(os.open('/dev/full', os.O_WRONLY), 1)",
    "no reader": "import os; reader, writer = os.pipe(); os.dup2(writer, 1); os.close(reader)",
    "closed": "import os, sys; os.close(1); sys.stdout = sys.__stdout__ = None",
}


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_an_output_that_cannot_be_written_exits_2(call, output, form):
    call("batch", "data.jsonl", *MOODY, "--out", "run")
    status, _, err = finish(start("compare", "run", "run", *form, prelude=OUTPUTS[output]))
    assert (status, "tandard output" in err, len(err.splitlines())) == (2, True, 1), err


def test_help_that_cannot_be_written_exits_2():
    assert finish(start("--help", prelude=OUTPUTS["full"]))[0] == 2


def test_what_a_victim_prints_stays_out_of_the_predictions(call):
    Path("noisy.py").write_text(
        "import atexit, os\nfrom tests.support.taggers import moody\nprint('loading')\natexit.register(print, 'bye')\n"
        "def tag(batch):\n    print('asked')\n    os.write(1, b'native\\n')\n    return moody(batch)\n"
    )
    status, out, err = finish(start("predict", "data.jsonl", "--victim", "noisy:tag"))
    assert (status, len(list(map(json.loads, out.splitlines())))) == (0, 60)
    assert {"loading", "asked", "native", "bye"} <= set(err.split())


def test_a_run_ends_without_its_libraries_noise(call, tiny):
    status, _, err = finish(start("batch", "data.jsonl", "--victim", tiny("bert"), "--limit", 5))
    assert (status, "nanobind" in err, "Warning" in err) == (0, False, False)
