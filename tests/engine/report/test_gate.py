"""What a run could not test, or was not given gold for, never helps it through a gate."""

import pytest

from structattack.engine import CompareOptions, ReadOptions, RunOptions, VictimOptions, compare, run
from tests.engine.report.made import HERE, structure_run, sure, written_run
from tests.support.sentences import make_words, write_rows


def crashing(sentences):
    if any("poison" in words for words in sentences):
        raise RuntimeError
    return sure(sentences)


def boundless(sentences):
    """It finds what `sure` finds, but takes the next word into each entity."""
    return [
        ["I-LOC" if before == "B-LOC" else tag for before, tag in zip(["O", *tags], tags, strict=False)]
        for tags in sure(sentences)
    ]


def named(last):
    return {"tokens": ["we", "saw", "that", "Orvane", last], "tags": ["O", "O", "O", "B-LOC", "O"]}


@pytest.mark.parametrize("gold", [True, False])
def test_untested_rows_count_against_both_gates(tmp_path, gold):
    rows = [*[{"tokens": ["nothing"], "tags": ["O"]}] * 3960, *[named("fell")] * 25, *[named("poison")] * 15]
    data, read = write_rows(tmp_path / "data.jsonl", rows), ReadOptions(ignore_gold=not gold)

    def gate(victim, most):
        options = RunOptions(str(tmp_path / victim), fail_above=most)
        return run(data, VictimOptions(f"{HERE if victim == 'sure' else __name__ + ':'}{victim}"), None, options, read)

    assert gate("sure", 0).failure is None
    assert "with the 15 rows that could not be tested as successes, is 37.50%" in gate("crashing", 0.3).failure
    assert gate("crashing", 0.375).failure is None
    found = compare(tmp_path / "sure", tmp_path / "crashing")
    assert not found.passed
    assert found.figures["success_rate_upper"].new == 0.375
    assert found.figures["recall" if gold else "entities"].new == 0.625


@pytest.mark.parametrize("without", ["old", "new"])
def test_gold_that_only_one_run_has_judges_both(tmp_path, without):
    data = write_rows(tmp_path / "data.jsonl", [named("fell")] * 50)

    def compared(without):
        for side, victim in ("old", f"{HERE}sure"), ("new", f"{__name__}:boundless"):
            options = RunOptions(str(tmp_path / side), overwrite=True)
            run(data, VictimOptions(victim), None, options, ReadOptions(ignore_gold=side == without))
        return compare(tmp_path / "old", tmp_path / "new", CompareOptions(replay=True))

    found, truth = compared(without), compared(None)
    assert not found.passed
    assert (found.figures, found.failures) == (truth.figures, truth.failures)
    assert "has gold for 50 rows" in found.notes[0]


def test_a_tagger_without_gold_is_scored_under_attack_by_the_other_runs(tmp_path):
    def tagged(name, attacked, **gold):
        example = {
            "tokens": ["a", "cat"],
            "edits": [{"op": "replace", "position": 1, "token": "cat"}],
            "predicted": attacked,
            "labels": ["DET", "NOUN"],
            "label_source": "gold" if gold else "predicted",
        }
        row = {"task": "pos", "status": "success", "tokens": ["a", "dog"], "predicted": ["DET", "NOUN"], **gold}
        return written_run(tmp_path / name, like, [row | {"examples": [example]}] * 40)

    like = structure_run(tmp_path / "like", make_words(5), "tests.support.annotators:moody_tagger", "pos")
    found = compare(tagged("old", ["DET", "X"], gold=["DET", "NOUN"]), tagged("new", ["X", "X"]))
    assert found.failures == ["Accuracy under attack fell from 50.0% to 0.0%."]
