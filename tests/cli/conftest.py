import pytest
from typer.testing import CliRunner

from structattack.cli.main import app
from tests.support.sentences import make_rows, write_rows


@pytest.fixture
def call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "data.jsonl", make_rows(60))
    return lambda *arguments: CliRunner().invoke(app(), list(arguments), catch_exceptions=False)
