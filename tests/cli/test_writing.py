"""No command writes over an input or over someone else's file, and what is passed on holds no secret."""

import json
import shlex
import shutil
import stat
from pathlib import Path

import pytest
from typer.testing import CliRunner

from structattack.cli.main import app
from structattack.engine import Observer, RunOptions, VictimOptions, read_results, run, write_report
from tests.engine.models import toy
from tests.support.sentences import make_rows, write_rows

HERE = "tests.support.annotators:"
BATCH = "batch --victim tests.support.taggers:moody"
TRAIN = "--train data.jsonl --dev data.jsonl --epochs 1 --overwrite"
TAGGER = "train window --train tree.conllu --dev tree.conllu --task pos --epochs 8"
ATTACKER = (
    f"train-attacker tree.conllu --references {HERE}tagger {HERE}other_tagger --preset paper --steps 1 "
    "--pretrain-steps 1 --hidden 8 --fluency-model none --meaning-model none --overwrite"
)
TABLES = "tables viba --only data --corpus conll --train {0}/train.jsonl --dev {0}/dev.jsonl --test {0}/test.jsonl"
# What other programs leave in a folder, under the names that ours use.
THEIRS = {
    "manifest.json": '{"format": 1, "name": "a web page"}',
    "summary.json": "{}",
    "results/000000000000.jsonl": "{}\n",
    "training.json": '{"format": 1, "epochs": 3}',
    "model.safetensors": "weights",
    "tables.md": "# Our tables",
    "probe.json": '{"depth": 3}',
    "index.html": "<title>Home</title>",
    "train.jsonl": "{}\n",
}
# Each command, with the words of its refusal.
REFUSED = {
    f"{BATCH} run/results --tokens-field tokens --out run --overwrite": "is an input",
    f"{BATCH} data.jsonl --out theirs --overwrite": "not taken for a run folder",
    f"{BATCH} data.jsonl --out conll --overwrite": "neither empty nor a run folder",
    "export run --to data.jsonl --overwrite": "is an input",
    "export run --to link.jsonl --overwrite": "is an input",
    "export run --to model/config.json --overwrite": "is an input",
    "export run --to run/results/0.jsonl": "among the files of the run",
    "export run --to run/results/000000000000.jsonl --overwrite": "among the files of the run",
    "export run --to run/summary.json --overwrite": "among the files of the run",
    "export run --to theirs/train.jsonl": "already exists",
    "report run --to page.html --overwrite": "is an input",
    "report run --to theirs/index.html": "is not a report",
    "probe theirs/probe.json --format text --victim model --out theirs": "is an input",
    "probe data.jsonl --victim model --out theirs": "not written by a probe",
    f"train transformer --encoder model --out model {TRAIN}": "is an input",
    f"train transformer --encoder model --out theirs {TRAIN}": "not a training's",
    f"{TAGGER} --init tagger --out tagger --overwrite": "is an input",
    f"{TAGGER} --out conll --overwrite": "not a training's",
    f"train transformer --encoder encoder --out model {TRAIN} --learning-rate 1e30 --batch-sentences 4": "diverged",
    f"{ATTACKER} --victim tagger --out tagger": "is an input",
    f"{ATTACKER} --victim {HERE}moody_tagger --out theirs": "not a training's",
    f"{TABLES.format('conll/data')} --out .": "not made by `structattack tables`",
    f"{TABLES.format('conll/data')} --out theirs": "not made by `structattack tables`",
}
WRITERS = [
    f"{BATCH} data.jsonl --out '~/x'",
    "export run --to '~/x/a.jsonl'",
    "report run --to '~/x/a.html'",
    "probe data.jsonl --limit 3 --victim model --out '~/x'",
    f"{TAGGER} --out '~/x'",
    f"{ATTACKER} --victim {HERE}moody_tagger --out '~/x'",
    f"{TABLES.format('conll/data')} --out '~/x'",
]


def invoke(command):
    return CliRunner().invoke(app(), shlex.split(command), catch_exceptions=False)


def contents(folder="."):
    """Hidden files are our locks and drafts."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and "/." not in f"/{path}")
    return {path: path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def home(tmp_path_factory, tiny):
    """A user's folder, with data, models that were trained there, a run and other programs' files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("home"))
        for name, text in THEIRS.items():
            Path("theirs", name).parent.mkdir(exist_ok=True)
            Path("theirs", name).write_text(text)
        Path("conll/data").mkdir(parents=True)
        for name in ("data.jsonl", "page.html", *(f"conll/data/{split}.jsonl" for split in ("train", "dev", "test"))):
            write_rows(Path(name), make_rows(30))
        Path("link.jsonl").symlink_to("data.jsonl")
        Path("tree.conllu").write_text(toy.as_conllu(toy.sentences(8, 0)))
        shutil.copytree(tiny("bert"), "encoder")
        for command in (
            f"train transformer --encoder encoder --out model {TRAIN}",
            f"{TAGGER} --out tagger",
            "batch data.jsonl page.html --format jsonl --victim model --out run",
        ):
            assert invoke(command).exit_code == 0
        return Path.cwd()


@pytest.fixture
def at_home(home, tmp_path, monkeypatch):
    """The run names its inputs by their absolute paths, so the folder is put back in place after each test."""
    backup = shutil.copytree(home, tmp_path / "backup", symlinks=True)
    monkeypatch.chdir(home)
    yield
    shutil.rmtree(home)
    backup.rename(home)


@pytest.mark.parametrize("command", REFUSED, ids=str)
def test_a_command_that_would_destroy_a_file_changes_none(at_home, command):
    before = contents()
    result = invoke(command)
    assert contents() == before
    assert (result.exit_code, REFUSED[command] in result.stderr) == (2, True), result.output


@pytest.mark.parametrize("command", WRITERS, ids=str)
def test_a_tilde_is_the_home_folder_and_a_command_may_repeat(at_home, command, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for again in ("", " --overwrite" * command.startswith("export")):
        assert invoke(command + again).exit_code == 0
    assert contents(tmp_path / "x")
    assert not Path("~").exists()


def test_an_overwrite_deletes_only_the_runs_own_files(call):
    batch = [*BATCH.split(), "data.jsonl", "--out", "run", "--overwrite"]
    call(*batch)
    mine = [Path("run", name) for name in ("results/7-checked.jsonl", "results/0.jsonl", "notes.txt")]
    for path in mine:
        path.write_text("mine")
    assert call(*batch).exit_code == call("verify", "run").exit_code == 0
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_a_start_that_fails_spares_a_run_that_finished_inside_its_folder(call):
    class Nesting(Observer):
        def note(self, text):
            if text.startswith("Writing to"):
                run("data.jsonl", VictimOptions("tests.support.taggers:moody"), options=RunOptions("outer/inner"))

    with pytest.raises(Exception, match="Cannot import"):
        run(
            "data.jsonl", VictimOptions("tests.support.taggers:absent"), options=RunOptions("outer"), observer=Nesting()
        )
    assert len(list(read_results("outer/inner"))) == 60


def test_private_files_stay_private(call):
    commands = (
        [*BATCH.split(), "data.jsonl", "--out", "run", "--overwrite"],
        ["export", "run", "--to", "a.jsonl", "--overwrite"],
    )
    for command in commands:
        call(*command)
    for path in (Path("a.jsonl"), *contents("run")):
        path.chmod(0o600)
    for command in commands:
        assert call(*command).exit_code == 0
    assert {stat.S_IMODE(path.stat().st_mode) for path in (Path("a.jsonl"), *contents("run"))} == {0o600}


def test_no_secret_or_folder_reaches_a_page_or_an_export(call, tmp_path, tiny):
    Path("service.py").write_text(
        "from tests.support.taggers import moody\ndef tag(batch):\n    if ['POISON'] in batch:\n"
        "        raise OSError('401 for https://ann:pw123@ner.example/v1?token=abc123, on account 4711')\n"
        "    return moody(batch)\n"
    )
    data = write_rows(tmp_path / "data.jsonl", [*make_rows(30), {"tokens": ["POISON"]}, None])
    shown = call("batch", str(data), "--victim", "service:tag", "--out", "run").output
    page, rows = Path("run/report.html").read_text(), json.dumps(list(read_results("run")))
    assert "data.jsonl:31: the victim fails on this row: OSError<" in page
    assert [secret in page for secret in (str(tmp_path), "ner.example", "account 4711")] == [False] * 3
    assert "account 4711" in rows
    assert [secret in rows + shown for secret in ("pw123", "abc123")] == [False] * 2

    shutil.copytree(tiny("bert"), "models/tiny")
    call("batch", str(data), "--victim", "models/tiny", "--out", "neural")
    assert call("export", "neural", "--to", "a.jsonl").exit_code == 0
    assert {json.loads(line)["victim"] for line in Path("a.jsonl").read_text().splitlines()} == {"tiny"}


def test_a_page_from_the_middle_of_a_run_is_not_kept(call):
    class Reporting(Observer):
        def advance(self, rows, expected, examples):
            if rows > 16 and not early:
                early.append(write_report("run").read_text())

    early, moody = [], VictimOptions("tests.support.taggers:moody")
    data = write_rows(Path("data.jsonl"), make_rows(400))
    assert "400 rows of" in run(data, moody, options=RunOptions("run"), observer=Reporting()).report.read_text()
    assert "400 rows of" not in early[0]
    Path("run/report.html").write_text(early[0])  # as a slow `structattack report` would
    assert "400 rows of" in run(data, moody, options=RunOptions("run")).report.read_text()
