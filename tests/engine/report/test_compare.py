import functools
import json
import os
import subprocess
import sys

import pytest
from seqeval.metrics import f1_score, recall_score
from typer.testing import CliRunner

from structattack.cli.main import app
from structattack.engine import read_results
from structattack.engine.report.compare import compare
from structattack.engine.report.gate import rate_failure
from structattack.engine.report.measures import paired_rates
from structattack.engine.report.options import CompareOptions
from structattack.engine.report.rows import ATTACKED
from structattack.engine.runtime.folder import read_summary
from tests.engine.report import made
from tests.support.sentences import make_words

WORDS = [[*words, "[bold]", "\x1b[2J", "\x9b夜"] for words in make_words(200)]
PLAIN = [{"tokens": words} for words in WORDS]
GOLD = [row | {"tags": tags} for row, tags in zip(PLAIN, made.sure(WORDS), strict=True)]
REPLAY = CompareOptions(replay=True)


@pytest.fixture(scope="module")
def ner(tmp_path_factory):
    @functools.cache
    def make(victim, gold=True, rows=None, **search):
        return made.entity_run(
            tmp_path_factory.mktemp("runs") / "run", (GOLD if gold else PLAIN)[:rows], victim, **search
        )

    return make


@pytest.fixture(scope="module")
def structure(tmp_path_factory):
    return functools.cache(
        lambda victim, task: made.structure_run(tmp_path_factory.mktemp("runs") / "run", WORDS, victim, task)
    )


def call(*arguments):
    return CliRunner().invoke(app(), ["compare", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    "options", [{}, {"gold": False}, {"budget": 3}, {"per_sentence": 3}, {"edit": "replace"}, {"rules": "released"}]
)
def test_a_run_passes_against_itself_and_all_its_examples_still_break(ner, options):
    run = ner("fragile", **options)
    result = call(run, run, "--json", "--replay")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["passed"], found["newly_broken"]) == (0, True, [])
    assert {figure["difference"] for figure in found["figures"].values()} == {0}
    assert found["replay"]["still_break"] == found["replay"]["examples"] > 0


def test_the_figures_are_those_of_the_rows(ner):
    old, new = ner("steady"), ner("fragile")
    found = compare(old, new, CompareOptions(sentences=1000))
    pairs = list(zip(read_results(old), read_results(new), strict=True))
    both = [(a, b) for a, b in pairs if a["status"] in ATTACKED and b["status"] in ATTACKED]
    rate = found.figures["success_rate"]
    assert rate == paired_rates(pairs)
    assert [rate.old, rate.new] == [sum(pair[i]["status"] == "success" for pair in both) / len(both) for i in (0, 1)]
    broken = [b["index"] for a, b in both if (a["status"], b["status"]) == ("resisted", "success")]
    assert [row["index"] for row in found.newly_broken] == broken
    gold, predicted = zip(*((b["gold"], b["predicted"]) for _, b in pairs), strict=True)
    assert found.figures["clean"].new == pytest.approx(f1_score(gold, predicted))
    assert found.figures["recall"].new == pytest.approx(recall_score(gold, predicted))
    assert found.by_type["LOC"]["success_rate"].sentences == sum("B-LOC" in a["gold"] for a, _ in both)


def test_a_worse_model_exits_1_and_its_text_stays_text(ner):
    result = call(ner("steady"), ner("fragile"))
    assert result.exit_code == 1
    for words in ("Failed: Success rate rose", "95% interval", "by type", "LOC", "Newly broken, 10 of", "[bold]"):
        assert words in result.stdout
    assert "\x1b[2J" not in result.stdout
    assert call(ner("steady"), ner("fragile"), "--tolerance", "0.9").exit_code == 0


def test_a_better_model_passes_and_resists_the_old_examples(ner):
    found = compare(ner("fragile"), ner("sure"), REPLAY)
    assert found.passed
    assert found.replay.still_break == 0 < found.replay.resisted
    assert found.figures["replayed"].difference > 0
    assert compare(ner("fragile"), ner("sure"), CompareOptions(replay=True, replay_limit=5)).replay.examples == 5


@pytest.mark.parametrize("gold", [True, False])
def test_predicting_o_everywhere_never_passes(ner, gold):
    steady, blind = ner("steady", gold=gold), ner("blind", gold=gold)
    assert [call(*runs).exit_code for runs in ((steady, blind), (blind, blind), (blind, steady))] == [1, 1, 1]
    replay = compare(steady, blind, REPLAY).replay
    assert replay.lost == replay.examples > 0


@pytest.mark.parametrize(
    ("gold", "rows", "words"),
    [(True, None, "Recall before attack"), (False, None, "Entities found"), (False, 6, "Entities found")],
)
def test_fewer_entities_do_not_pass_as_more_robust(ner, gold, rows, words):
    found = compare(ner("sure", gold=gold, rows=rows), ner("timid", gold=gold, rows=rows))
    assert found.figures["success_rate"].new == 0
    assert any(failure.startswith(f"{words} fell") for failure in found.failures)


@pytest.mark.parametrize(("gold", "words"), [(True, "Recall before attack fell"), (False, "keeps only 0%")])
def test_the_same_entities_with_wrong_types_do_not_pass(ner, gold, words):
    assert words in compare(ner("sure", gold=gold), ner("muddled", gold=gold)).failures[0]


@pytest.mark.parametrize(("gold", "words"), [(True, "Recall of ORG"), (False, "0% of the old one's ORG")])
def test_losing_one_type_does_not_pass_for_gaining_on_another(ner, tmp_path, gold, words):
    row = {"status": "resisted", "tokens": list("abcd"), "examples": []}
    row |= {"gold": ["B-PER", "B-PER", "B-ORG", "B-LOC"]} if gold else {}
    old, new = (
        made.written_run(tmp_path / name, ner("steady"), [row | {"predicted": ["B-PER", "B-PER", *rest]}] * 30)
        for name, rest in (("old", ["B-ORG", "O"]), ("new", ["O", "B-LOC"]))
    )
    (failure,) = compare(old, new).failures
    assert words in failure


def test_a_parser_that_loses_its_relations_does_not_pass(structure, tmp_path):
    like, names = structure(made.ANNOTATORS + "moody_chain", "parse"), ["root", "obl:tmod"]
    row = {"task": "parse", "status": "resisted", "tokens": ["a", "b"], "examples": []}
    row |= {"gold": [0, 1], "predicted": [0, 1], "gold_relations": names}
    old, plain, wrong, none = (
        made.written_run(tmp_path / str(i), like, [row | {"relations": relations}] * 30)
        for i, relations in enumerate([names, ["root", "obl"], ["root", "det"], None])
    )
    assert compare(old, plain).passed
    assert compare(old, wrong).failures == ["LAS before attack fell from 100.0% to 50.0%."]
    assert not compare(old, none).passed


@pytest.mark.parametrize("more", [[], ["--json"]])
def test_it_needs_no_torch_and_prints_in_any_encoding(ner, more):
    code = "import sys; sys.modules['torch'] = None; from structattack.cli.main import app; app()()"
    runs = ner("steady", edit="replace"), ner("fragile", edit="replace")
    command = [sys.executable, "-c", code, "compare", *runs, "--tolerance", "0.9", *more]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"\\u591c" in done.stdout
    assert b"\x9b" not in done.stdout
    assert more or b"by more than the tolerance" in done.stdout


def test_rockners_examples_replay_and_are_lost_with_their_entities(ner, tmp_path):
    (tmp_path / "names.tsv").write_text("Upper Vale Road\tLOC\nEsk\tLOC\nIda Roe\tPER\n")
    search = {"attack": "rockner", "level": "entity", "gazetteer": str(tmp_path / "names.tsv")}
    fragile, blind = ner("fragile", **search), ner("blind", **search)
    same, worse = compare(fragile, fragile, REPLAY), compare(fragile, blind, REPLAY)
    assert (same.passed, worse.passed) == (True, False)
    assert same.replay.still_break == worse.replay.lost == same.replay.examples > 0
    assert "Strict success" in (fragile / "report.html").read_text()


def test_a_weaker_attack_does_not_pass(ner):
    run = ner("fragile")
    assert compare(run, ner("fragile", seed=1)).sentences["newly_broken"] == 0
    assert "--safety-distance was 2 and is now 4" in compare(run, ner("fragile", safety_distance=4)).failures[0]
    assert "--budget was None and is now 3" in compare(run, ner("fragile", budget=3)).failures[0]
    assert "--mask-token was None and is now Mira" in compare(run, ner("fragile", mask_token="Mira")).failures[0]
    assert "mask-token" not in str(compare(run, ner("fragile", mask_token="<mask>")).failures)


def test_sentences_that_run_out_of_budget_do_not_count_as_resisting(ner, tmp_path):
    row = {"tokens": ["Al", "left"], "predicted": ["B-PER", "O"], "examples": []}
    old, new = (
        made.written_run(tmp_path / it, ner("steady"), [row | {"status": it}] * 30) for it in ("resisted", "budget")
    )
    assert "Success rate at most rose from 0.0% to 100.0%." in compare(old, new).failures


@pytest.mark.parametrize(
    ("options", "words"), [({"budget": 1}, "ran out of budget on every"), ({"limit": 16}, "stopped after 16 rows")]
)
def test_a_run_that_decided_nothing_or_stopped_early_passes_no_gate(ner, options, words):
    run = ner("steady", **options)
    assert words in compare(run, run).failures[1]
    assert words in rate_failure(read_summary(run), 1)


def test_a_limit_that_takes_in_every_row_is_no_early_stop(ner):
    assert rate_failure(read_summary(ner("steady", rows=16, limit=16)), 1) is None


def test_unusable_rows_never_pass(tmp_path):
    run = made.entity_run(tmp_path / "run", [*PLAIN[:50], None], "steady")
    assert compare(run, run).failures[1] == "The new run could not use over 1% of its rows."


def test_runs_that_cannot_be_paired_exit_2(ner, structure, tmp_path):
    run, other = ner("steady"), made.entity_run(tmp_path / "other", PLAIN[::-1], "steady")
    relabelled = made.entity_run(
        tmp_path / "relabelled", [it | {"tags": ["O"] * len(it["tags"])} for it in GOLD], "steady"
    )
    for arguments, words in [
        ((run, relabelled), "different gold"),
        ((run, ner("steady", limit=16)), "Resume it first"),
        ((run, other), "row 0 differs"),
        ((run, ner("steady", rows=6)), "ends after 6 rows"),
        ((ner("steady", rows=6), run), "not runs on the same sentences"),
        ((run, structure(made.ANNOTATORS + "moody_chain", "parse")), "is parse"),
        ((run, tmp_path), "not a run folder"),
        ((run, run, "--tolerance", "5"), "from 0 to 1"),
        ((run, run, "--victim", "x"), "for --replay"),
        ((run, run, "--replay", "--victim", "tests.support.taggers:moody"), "not the one"),
        ((run, ner("steady", edit="replace"), "--replay"), "--edit was insert"),
    ]:
        result = call(*arguments)
        assert (result.exit_code, words in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(("victim", "task"), [("moody_chain", "parse"), ("moody_tagger", "pos")])
def test_a_parser_or_tagger_passes_against_itself(structure, victim, task):
    run = structure(made.ANNOTATORS + victim, task)
    found = compare(run, run, REPLAY)
    assert (found.passed, found.task) == (True, task)
    assert found.replay.still_break == found.replay.examples > 0


def test_parsers_are_judged_by_the_references(structure):
    names = made.HERE + "steady_chain", made.ANNOTATORS + "moody_chain", made.HERE + "moodier_chain"
    steady, moody, moodier = (structure(name, "parse") for name in names)
    assert "Failed: Agreement with the references fell" in call(moody, moodier).stdout
    assert call(steady, moody).exit_code == 1
    found = compare(moody, steady, REPLAY)
    assert found.passed
    assert found.replay.resisted == found.replay.examples > 0


@pytest.mark.parametrize(("gold", "words"), [(True, "Accuracy before attack fell"), (False, "keeps only 33%")])
def test_a_tagger_with_one_answer_does_not_pass(structure, tmp_path, gold, words):
    like, tags = structure(made.ANNOTATORS + "moody_tagger", "pos"), ["DET", "NOUN", "VERB"]
    row = {"task": "pos", "status": "resisted", "tokens": ["a", "b", "c"], "examples": []} | (
        {"gold": tags} if gold else {}
    )
    old = made.written_run(tmp_path / "old", like, [row | {"predicted": tags}] * 30)
    found = compare(old, made.written_run(tmp_path / "new", like, [row | {"predicted": ["NOUN"] * 3}] * 30))
    assert words in found.failures[0]
    assert not gold or [found.by_type[tag]["clean"].new for tag in tags] == [0, 1, 0]
