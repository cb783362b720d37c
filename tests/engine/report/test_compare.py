import functools
import json

import pytest
from seqeval.metrics import f1_score, recall_score
from typer.testing import CliRunner

from structattack.cli.main import app
from structattack.engine import read_results
from structattack.engine.report.compare import compare, paired_rates
from structattack.engine.report.options import CompareOptions
from structattack.engine.report.rows import ATTACKED
from tests.engine.report import made
from tests.support.sentences import make_words

WORDS = [[*words, "[bold]", "\x1b[2J"] for words in make_words(200)]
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
    assert rate == paired_rates(old, new)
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


def test_sentences_that_run_out_of_budget_do_not_count_as_resisting(ner, tmp_path):
    row = {"tokens": ["Al", "left"], "predicted": ["B-PER", "O"], "examples": []}
    old, new = (
        made.written_run(tmp_path / it, ner("steady"), [row | {"status": it}] * 30) for it in ("resisted", "budget")
    )
    assert compare(old, new).failures == ["Success rate at most rose from 0.0% to 100.0%."]


def test_unusable_rows_never_pass(tmp_path):
    run = made.entity_run(tmp_path / "run", [*PLAIN[:50], None], "steady")
    assert compare(run, run).failures[1] == "The new run could not use over 1% of its rows."


def test_runs_that_cannot_be_paired_exit_2(ner, structure, tmp_path):
    run, other = ner("steady"), made.entity_run(tmp_path / "other", PLAIN[::-1], "steady")
    for arguments, words in [
        ((run, other), "row 0 differs"),
        ((run, ner("steady", rows=6)), "ends after 6 rows"),
        ((ner("steady", rows=6), run), "ends after 6 rows"),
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
