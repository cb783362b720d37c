import signal

import pytest
import typer
from typer.testing import CliRunner

from structattack.cli.train import train


@pytest.fixture
def run(treebank, tmp_path):
    app, handler = typer.Typer(), signal.getsignal(signal.SIGTERM)
    app.command()(train)
    files = ["--train", str(treebank[0]), "--dev", str(treebank[1]), "--out", str(tmp_path / "out")]
    yield lambda *arguments: CliRunner().invoke(app, [*arguments, *files])
    signal.signal(signal.SIGTERM, handler)


def test_trains_once_and_keeps_the_result(run):
    first = run("loglinear", "--epochs", "2")
    assert first.exit_code == 0
    assert "Epoch 2/2: loss" in first.stderr
    assert "dev accuracy" in first.stdout

    again = run("loglinear", "--epochs", "2")
    assert (again.exit_code, again.stdout) == (0, first.stdout)
    assert "already finished" in again.stderr

    other = run("loglinear", "--epochs", "1")
    assert other.exit_code == 2
    assert "differs in epochs" in other.stderr
    assert run("loglinear", "--epochs", "1", "--overwrite").exit_code == 0
