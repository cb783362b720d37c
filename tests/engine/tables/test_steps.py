import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from structattack.engine import UserError
from structattack.engine.tables.options import TablesOptions
from structattack.engine.tables.steps import Steps
from structattack.engine.tables.table import Table, claim, quoted


def test_a_second_command_waits_for_a_step_and_takes_its_result(tmp_path):
    begun, waiting = threading.Event(), threading.Event()

    def slowly(_):
        begun.set()
        assert waiting.wait(30)
        return "first"

    second = Steps(tmp_path, TablesOptions(), lambda text: text.startswith("Waiting") and waiting.set())
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(Steps(tmp_path, TablesOptions(), print).saved, "a/step", {}, slowly)
        assert begun.wait(30)
        assert second.saved("a/step", {}, lambda _: "second") == first.result() == "first"


def test_a_folder_of_another_format_is_refused(tmp_path):
    claim(tmp_path / "study", print)
    claim(tmp_path / "study", print)
    (tmp_path / "format.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match="has format 2"):
        claim(tmp_path / "study", print)


def test_markdown_shows_spread_over_seeds_and_leaves_out_empty_columns():
    rows = [{"name": "a|b", "asr": [0.5, 0.7], "f1": None, "recall": [0.1, None]}]
    table = Table("T", [["asr", "f1", "recall"]], rows, quoted("asr", {"theirs": (57.1,)}))
    assert table.markdown().split("\n")[2:] == [
        "| | Success | Recall |",
        "| --- | ---: | ---: |",
        "| a\\|b | 60.0 ± 14.1 | – |",
        "| Paper, other data: theirs | 57.1 | – |",
    ]
