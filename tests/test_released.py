"""Folders that version 0.1.0 wrote open whole. That version is taken from git, and writes them here."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from structattack.cli.main import app
from structattack.engine import read_results
from tests.engine.models import toy
from tests.support.commands import ROOT
from tests.support.sentences import make_rows, write_rows

RELEASE = "1c2ee05"
HERE = "tests.support.annotators:"
BATCH = "batch data.jsonl --victim models/ner.py:tag"
TAGGER = "train window --train tree.conllu --dev tree.conllu --task pos --epochs 8 --out tagger"
REFERENCES = f"--references {HERE}tagger {HERE}other_tagger --fluency-model none --meaning-model none"
ATTACKER = (
    f"train-attacker tree.conllu --victim {HERE}moody_tagger {REFERENCES} --preset paper --steps 2 --pretrain-steps 2 "
    "--hidden 8 --out attacker"
)
FINISHED = [
    "batch data.jsonl --victim bert --fail-above 1 --out neural",
    f"{BATCH} --attack swap_case.py:SwapCase --fail-above 1 --out custom",
    TAGGER,
    ATTACKER,
    "tables viba --only success --victim bert --similarity-model none --corpus toy --out tables "
    "--train data.jsonl --dev data.jsonl --test data.jsonl",
]
AS_RELEASED = """
import sys
from importlib import metadata
from structattack.cli.main import app

version = metadata.version
metadata.version = lambda name: "0.1.0" if name == "structattack" else version(name)
for command in sys.argv[1:]:
    assert not app()(command.split(), standalone_mode=False), command
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory, tiny):
    release, home = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("home")
    archive = ["git", "archive", "--prefix=structattack/", "-o", release / "source.zip", RELEASE]
    if not shutil.which("git") or subprocess.run(archive, cwd=ROOT, capture_output=True).returncode:
        pytest.skip("needs the repository's history")
    shutil.unpack_archive(release / "source.zip", release)
    write_rows(home / "data.jsonl", make_rows(60))
    (home / "tree.conllu").write_text(toy.as_conllu(toy.sentences(8, 0)))
    (home / "models").mkdir()
    (home / "models" / "ner.py").write_text("from tests.support.taggers import moody as tag\n")
    shutil.copy(ROOT / "examples" / "swap_case.py", home)
    shutil.copytree(tiny("bert"), home / "bert")
    environment = os.environ | {"PYTHONPATH": f"{release}{os.pathsep}{ROOT}"}
    commands = [f"{BATCH} --limit 25", *FINISHED]
    subprocess.run([sys.executable, "-c", AS_RELEASED, *commands], cwd=home, env=environment, check=True)
    assert "attack_source" not in json.loads((home / "custom" / "manifest.json").read_text())
    return home


@pytest.fixture
def call(written, monkeypatch):
    def call(command):
        result = CliRunner().invoke(app(), command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    monkeypatch.chdir(written)
    return call


@pytest.mark.parametrize("command", FINISHED)
def test_finished_work_is_not_done_again(call, command):
    def work():
        files = (path for kind in ("jsonl", "safetensors") for path in Path().rglob(f"*.{kind}"))
        return {path: path.stat().st_mtime_ns for path in files}

    before = work()
    call(command)
    assert work() == before


def test_a_stopped_run_resumes_in_its_default_folder(call):
    (folder,) = Path("runs").iterdir()
    assert f"Resuming {folder} at row 25" in call(BATCH)
    call(f"{BATCH} --out whole")
    assert list(read_results(folder)) == list(read_results("whole"))


@pytest.mark.parametrize("run", ["neural", "custom"])
def test_every_reader_takes_a_run(call, run):
    shutil.copy(f"{run}/report.html", f"{run}.html")
    for command in (f"verify {run}", f"report {run} --to {run}.html", f"export {run} --to {run}.conll"):
        call(command)
    assert ("the attacks may differ" in call(f"compare {run} {run} --replay")) == (run == "custom")


def test_a_model_and_an_attacker_load_and_can_be_overwritten(call):
    call(f"batch tree.conllu --victim {HERE}moody_tagger --attack seq2seq --attacker attacker {REFERENCES} --out a")
    call(f"{TAGGER}-again --init tagger")
    for command, folder in (TAGGER, "tagger"), (ATTACKER, "attacker"):
        copy = shutil.copytree(folder, f"{folder}-copy")
        before = {path: path.read_bytes() for path in Path(copy).rglob("*.*") if path.name != ".lock"}
        call(f"{command}-copy --seed 1 --overwrite")
        assert {path for path in Path(copy).rglob("*.*") if path.name != ".lock"} == before.keys()
        assert all(path.read_bytes() != old for path, old in before.items() if path.name == "model.safetensors")
