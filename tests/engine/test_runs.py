import dataclasses
import errno
import gzip
import json
import os
import shutil
import time

import numpy as np
import pytest
from seqeval.metrics import f1_score

from structattack.engine import (
    AttackOptions,
    ExportOptions,
    Observer,
    ReadOptions,
    RunOptions,
    UserError,
    VictimOptions,
    attack,
    export,
    read_results,
    run,
    verify,
)
from structattack.engine.data.source import Source
from structattack.engine.runtime.folder import open_folder, read_summary
from structattack.engine.scoring.spans import span_f1, wilson_interval
from tests.support.sentences import make_rows, write_rows
from tests.support.taggers import moody

MOODY = VictimOptions("tests.support.taggers:moody")
ROWS = make_rows(400)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_rows(tmp_path / "data.jsonl", ROWS)


@pytest.fixture(scope="module")
def truth():
    return list(attack(ROWS, moody))


def results(finished):
    return list(read_results(finished.folder))


def test_files_give_what_the_python_api_gives(data, truth):
    finished = run(data, MOODY)
    summary = finished.summary
    assert results(finished) == truth
    assert summary == read_summary(finished.folder)
    assert summary["complete"]
    assert summary["queries"] == sum(row["queries"] for row in truth)
    success, resisted = (sum(row["status"] == status for row in truth) for status in ("success", "resisted"))
    assert summary["asr"] == summary["asr_upper"] == success / (success + resisted)
    counted = [row for row in truth if len({tag == "O" for tag in row["gold"]}) == 2]
    assert summary["paper_asr"] == sum(row["status"] == "success" for row in counted) / len(counted)


def test_span_f1_equals_seqevals(data, truth):
    gold, predicted = [row["gold"] for row in truth], [row["predicted"] for row in truth]
    assert run(data, MOODY).summary["clean"]["f1"] == pytest.approx(f1_score(gold, predicted))
    raw = [[tag.replace("B-", "I-") for tag in tags] for tags in predicted]
    assert span_f1(gold, raw)["f1"] == pytest.approx(f1_score(gold, raw))


def test_the_interval_is_wilsons():
    from scipy.stats import binomtest

    for successes, trials in [(0, 5), (3, 10), (507, 640), (9, 9)]:
        expected = binomtest(successes, trials).proportion_ci(method="wilson")
        assert wilson_interval(successes, trials) == pytest.approx(tuple(expected), abs=1e-6)


def test_rates_with_a_budget_with_all_and_with_nothing_to_attack(data, tmp_path):
    bounded = run(data, MOODY, AttackOptions(budget=3)).summary
    assert bounded["asr"] < run(data, MOODY).summary["asr"] < bounded["asr_upper"]
    every = run(data, MOODY, AttackOptions(per_sentence="all"))
    broken = sum(row.get("entities_broken", [0, 0])[1] for row in results(every))
    assert every.summary["easr2"] == broken / sum(tag[0] == "B" for row in results(every) for tag in row["predicted"])
    assert run(write_rows(tmp_path / "short.jsonl", [{"tokens": ["Al"]}]), MOODY).summary["asr"] is None


def test_foreign_gold_types_give_no_f1_until_they_are_mapped(data):
    renamed = data.read_text().replace("-PER", "-person").replace("-LOC", "-place").replace("-ORG", "-firm")
    data.write_text(renamed)
    summary = run(data, MOODY).summary
    assert summary["clean"] is None
    assert "--type-map" in summary["warnings"][0]
    mapped = run(data, MOODY, read=ReadOptions(type_map="person=PER,place=LOC,firm=O")).summary
    assert mapped["clean"]["f1"] > 0
    assert not mapped["warnings"]


def test_many_files_compressed_or_not_are_one_input(data, tmp_path, truth):
    lines = data.read_bytes().splitlines(keepends=True)
    (tmp_path / "parts").mkdir()
    for part in range(40):
        content = b"".join(lines[part * 10 :][:10])
        name, content = (f"{part:02}.jsonl.gz", gzip.compress(content)) if part % 2 else (f"{part:02}.jsonl", content)
        (tmp_path / "parts" / name).write_bytes(content)
    assert results(run("parts", MOODY)) == truth


def test_bad_rows_keep_their_place(data):
    data.write_text('{"tokens": ["Al", "left"], "id": 7}\n{"tokens": ["Al"\nnull\n{"text": "Bob left."}\n')
    rows = results(run(data, MOODY))
    assert [(row["index"], row["id"], row["status"] == "invalid") for row in rows] == [
        (0, 7, False),
        (1, None, True),
        (2, None, True),
        (3, None, False),
    ]
    assert "data.jsonl:2: broken JSON" in rows[1]["reason"]


def test_examples_from_text_carry_text_and_offsets():
    (result,) = attack(
        ["Al said, in a  (very) long speech to the 人民 of the town, that he left."],
        moody,
        AttackOptions(per_sentence="all"),
    )
    assert result["examples"]
    for example in result["examples"]:
        assert [example["text"][start:end] for start, end in example["offsets"]] == example["tokens"]


def test_a_pilot_estimates_the_whole_and_the_run_goes_on_from_it(data, truth):
    pilot = run(data, MOODY, options=RunOptions(limit=150))
    assert results(pilot) == truth[:150]
    assert not pilot.summary["complete"]
    whole = run(data, MOODY)
    assert (whole.folder, results(whole), whole.summary["estimate"]) == (pilot.folder, truth, None)
    for name in ("rows", "examples", "bytes"):
        assert pilot.summary["estimate"][name] == pytest.approx(whole.summary[name], rel=0.25)


def test_max_examples_stops_at_the_row_that_reaches_it(data, truth):
    for target in (1, 50, 51):
        finished = run(data, MOODY, options=RunOptions(max_examples=target))
        rows = results(finished)
        assert rows == truth[: len(rows)]
        assert rows[-1]["examples"]
        assert finished.summary["examples"] == sum(len(row["examples"]) for row in rows) == target


def test_a_finished_run_is_not_run_again(data, tiny, monkeypatch):
    assert run(data, MOODY) == run(data, MOODY)
    first = run(data, VictimOptions(tiny("bert")))
    monkeypatch.setattr("structattack.engine.runtime.job.Job.start", None)  # its fingerprint is proof enough
    assert run(data, VictimOptions(tiny("bert"))) == first


def test_whatever_changed_is_refused_by_name(data, tmp_path, truth):
    (tmp_path / "changing.py").write_text("from tests.support.taggers import moody\n")
    victim, options = VictimOptions("changing:moody"), RunOptions("out", limit=100)
    run(data, victim, options=options)
    with pytest.raises(UserError, match="--seed was 0 and is now 1"):
        run(data, victim, AttackOptions(seed=1), options)
    with pytest.raises(UserError, match="--victim was changing:moody"):
        run(data, MOODY, options=options)
    (tmp_path / "changing.py").write_text("from tests.support.taggers import slow as moody\n")
    with pytest.raises(UserError, match="the victim changing:moody has changed"):
        run(data, victim, options=options)
    with pytest.raises(UserError, match="not the one with which the run began"):
        verify("out")
    write_rows(data, ROWS[:20])
    with pytest.raises(UserError, match=r"data\.jsonl has changed"):
        run(data, victim, options=options)
    with pytest.raises(UserError, match="Cannot import"):
        run(data, VictimOptions("changing:absent"), options=dataclasses.replace(options, overwrite=True))
    assert list(read_results("out")) == truth[:100]
    assert results(run(data, victim, options=dataclasses.replace(options, overwrite=True))) == truth[:20]


def test_other_peoples_folders_are_left_alone(data, tmp_path):
    with pytest.raises(UserError, match="neither empty nor a run folder"):
        run(data, MOODY, options=RunOptions(".", overwrite=True))
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "manifest.json").write_text('{"name": "a web page"}')
    with pytest.raises(UserError, match="format"):
        run(data, MOODY, options=RunOptions("site"))
    assert (tmp_path / "site" / "manifest.json").read_text() == '{"name": "a web page"}'
    with open_folder(tmp_path / "live"), pytest.raises(UserError, match="Another run is writing"):
        run(data, MOODY, options=RunOptions("live"))


def test_lost_results_are_noticed(data):
    finished = run(data, MOODY)
    min((finished.folder / "results").iterdir()).unlink()
    for use in (lambda: run(data, MOODY), lambda: verify(finished.folder)):
        with pytest.raises(UserError, match="removed or edited"):
            use()


@pytest.mark.parametrize("writes", [1, 2, 3, 4])
def test_a_full_disk_stops_cleanly_at_any_write(data, truth, monkeypatch, writes):
    replace, left = os.replace, iter(range(writes, -100, -1))

    def cramped(source, target):
        if next(left) <= 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left on device"):
        patch.setattr(os, "replace", cramped)
        run(data, MOODY, options=RunOptions("out"))
    assert results(run(data, MOODY, options=RunOptions("out"))) == truth


def test_an_outage_stops_the_run_and_spends_no_row(data, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    rows, victim = [*ROWS[:200], {"tokens": ["OUTAGE"]}, *ROWS[200:]], VictimOptions("tests.support.taggers:switchable")
    write_rows(data, rows)
    (tmp_path / "outage").touch()
    with pytest.raises(UserError, match="fails on every sentence: ConnectionError"):
        run(data, victim)
    for name in ("outage", "down"):
        (tmp_path / name).unlink()
    assert results(run(data, victim)) == list(attack(rows, moody))


def test_a_stall_is_reported(data, monkeypatch):
    class Listener(Observer):
        def note(self, text):
            notes.append(text)

    def hanging(words):
        while words == ROWS[30]["tokens"] and not any("Stalled" in note for note in notes):
            time.sleep(0.01)
        return ["O"] * len(words)

    notes = []
    monkeypatch.setattr("structattack.engine.runtime.recorder.STALL_SECONDS", 0.2)
    monkeypatch.setattr("tests.support.taggers.tag_one", hanging)
    assert run(data, MOODY, observer=Listener()).summary["complete"]
    assert any(note.startswith("Stalled: row") for note in notes)


def spoil_prediction(row):
    row["examples"][0]["predicted"][0] = "B-ZZZ"


def spoil_criterion(row):
    row["examples"][0]["criterion"] = 3 - row["examples"][0]["criterion"]


def spoil_entity(row):
    row["examples"][0]["entity"][1] += 1


@pytest.mark.parametrize(
    "spoil", [spoil_prediction, spoil_criterion, spoil_entity, lambda row: row["tokens"].reverse()]
)
def test_verify_catches_an_example_that_is_not_real(data, spoil):
    finished = run(data, MOODY, options=RunOptions(limit=16))
    assert verify(finished.folder).passed
    rows = results(finished)
    for row in rows:
        if row["examples"]:
            spoil(row)
    path = write_rows(min((finished.folder / "results").iterdir()), rows)
    (finished.folder / "summary.json").write_text(json.dumps(finished.summary | {"bytes": path.stat().st_size}))
    assert verify(finished.folder).failures


def test_a_runs_examples_export_and_read_back(data, truth):
    export(run(data, MOODY).folder, "train.conll", ExportOptions())
    expected = [(e["tokens"], e["labels"]) for row in truth for e in row["examples"] if e["labels"]]
    assert [(sentence.tokens, sentence.tags) for sentence in Source(["train.conll"])] == expected


def test_results_without_their_summary_are_neither_overwritten_nor_verified(data):
    finished = run(data, MOODY)
    (finished.folder / "summary.json").unlink()
    for use in (lambda: run(data, MOODY), lambda: verify(finished.folder)):
        with pytest.raises(UserError, match=r"summary\.json"):
            use()


def test_a_changed_tokenizer_is_refused(data, tiny, tmp_path):
    victim = VictimOptions(tiny("bert"), tokenizer=str(shutil.copytree(tiny("bert"), tmp_path / "tokenizer")))
    run(data, victim, options=RunOptions(limit=5))
    with (tmp_path / "tokenizer" / "tokenizer.json").open("a") as file:
        file.write(" ")
    with pytest.raises(UserError, match="the tokenizer has changed"):
        run(data, victim)


def test_a_shard_that_runs_long_is_redone_in_smaller_ones(data, truth, monkeypatch):
    """With no time at all, only the smallest shards finish."""
    monkeypatch.setattr("structattack.engine.runtime.shard._MOST_SECONDS", 0)
    finished = run(data, MOODY)
    assert results(finished) == truth
    assert len(list((finished.folder / "results").iterdir())) >= len(ROWS) / 4


def test_a_shard_of_long_sentences_is_searched_in_blocks(truth, monkeypatch):
    monkeypatch.setattr("structattack.engine.attacks.block._MOST_SQUARED_WORDS", 500)
    assert list(attack(ROWS, moody)) == truth


def test_arrays_are_sentences(truth):
    rows = [{name: np.array(values, object) for name, values in row.items()} for row in ROWS]
    assert list(attack(rows, moody)) == truth


def test_a_run_leaves_a_report_of_all_its_rows(data):
    assert "150 rows of" in run(data, MOODY, options=RunOptions(limit=150)).report.read_text()
    finished = run(data, MOODY)
    assert "400 rows of" in (finished.folder / "report.html").read_text()


def test_a_report_that_cannot_be_written_loses_nothing(data, truth, monkeypatch):
    notes, observer = [], Observer()
    observer.note = notes.append
    with monkeypatch.context() as patch:
        patch.setattr("structattack.engine.report.page._render", lambda *_: 1 / 0)
        finished = run(data, MOODY, observer=observer)
    assert (results(finished), finished.report) == (truth, None)
    assert "there is no report (ZeroDivisionError" in notes[-1]
    assert run(data, MOODY).report.is_file()


def test_an_option_that_a_manifest_lacks_counts_as_its_default(data, truth):
    path = run(data, MOODY, options=RunOptions("out", limit=100)).folder / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["options"]["search"]["safety_distance"], manifest["options"]["read"]["type_map"]
    path.write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="--safety-distance was 2 and is now 3"):
        run(data, MOODY, AttackOptions(safety_distance=3), RunOptions("out"))
    assert results(run(data, MOODY, options=RunOptions("out"))) == truth
