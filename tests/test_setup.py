"""`make` gets the project's Python whatever `python3` is, or says that it cannot."""

import os
import shutil
import subprocess

import pytest

from tests.support.commands import ROOT

UV = shutil.which("uv") or shutil.which("uv", path=ROOT / ".uv" / "bin")
pytestmark = pytest.mark.skipif(not (UV and shutil.which("make")), reason="needs make and uv")


def make(folder, target, version):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, folder)
    (folder / ".python-version").write_text(version)
    command = ["make", target, f"UV={UV}", "PYTHON=false"]
    return subprocess.run(command, cwd=folder, env=os.environ | {"UV_OFFLINE": "1"}, capture_output=True, text=True)


def test_the_environment_has_the_python_that_the_project_names(tmp_path):
    version = (ROOT / ".python-version").read_text()
    assert make(tmp_path, ".venv/.python", version).returncode == 0
    made = subprocess.run([tmp_path / ".venv" / "bin" / "python", "-V"], capture_output=True, text=True)
    assert made.stdout.startswith(f"Python {version.strip()}.")


def test_a_python_that_cannot_be_had_stops_make_before_it_installs(tmp_path):
    result = make(tmp_path, "demo", "3.99")
    assert result.returncode
    assert "structattack needs Python 3.99" in result.stderr
    assert "pip install" not in result.stdout
