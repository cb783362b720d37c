from pathlib import Path

import pytest

from structattack.engine import RunOptions, UserError, VictimOptions, attack, load, predict, read_results, run, verify
from tests.support.sentences import make_rows, make_words, write_rows
from tests.support.taggers import moody, raising

NEWS = Path(__file__).parents[3] / "examples" / "news.jsonl"


@pytest.mark.parametrize(
    ("victim", "words"),
    [
        (lambda batch: [["O"] for _ in batch], "1 tags for 11 words"),
        (lambda batch: [], "0 lists of tags"),
        (lambda batch: [["NOUN"] * len(words) for words in batch], "'NOUN' is not an entity tag"),
        ("tests.support.taggers:absent", "Cannot import"),
        ("no_such_module:tag", "Cannot import"),
        ("spacy:no_such_pipeline", "not installed"),
    ],
)
def test_a_wrong_callable_is_refused_at_the_start(victim, words):
    with pytest.raises(UserError, match=words):
        load(victim)


def test_a_row_that_raises_is_isolated():
    sentences = make_words(100)
    sentences[37] = ["Mira", "POISON"]
    results, sound = list(attack(sentences, raising)), list(attack(sentences, moody))
    assert results.pop(37)["reason"] == "<input>:38: the victim fails on this row: RuntimeError: cannot stomach it"
    assert results == sound[:37] + sound[38:]


def test_a_passing_fault_costs_no_row():
    calls = iter(range(10**9))

    def flaky(batch):
        if next(calls) in (5, 40, 41):
            raise TimeoutError
        return moody(batch)

    assert list(attack(make_words(60), flaky)) == list(attack(make_words(60), moody))


def test_a_file_in_the_working_folder_is_found_again_from_another(tmp_path, monkeypatch):
    (tmp_path / "my_own_tagger.py").write_text("from tests.support.taggers import moody as tag\n")
    monkeypatch.chdir(tmp_path)
    finished = run(write_rows(tmp_path / "data.jsonl", make_rows(30)), VictimOptions("my_own_tagger.py:tag"))
    monkeypatch.chdir(tmp_path.parent)
    outcome = verify(tmp_path / finished.folder)
    assert outcome.passed
    assert outcome.examples


def test_spacy_rules_get_every_word():
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "ORG", "pattern": "Brask Holdings"}])
    assert list(predict([["", "Brask", "Holdings", "a b"]], nlp)) == [["O", "B-ORG", "I-ORG", "O"]]


@pytest.mark.parametrize("workers", [None, pytest.param(1, marks=pytest.mark.slow)])
def test_spacys_english_pipeline(tmp_path, workers):
    pytest.importorskip("en_core_web_sm")
    finished = run(NEWS, VictimOptions("spacy:en_core_web_sm"), options=RunOptions(str(tmp_path), workers=workers))
    assert "B-PERSON" in next(read_results(tmp_path))["predicted"]
    outcome = verify(finished.folder)
    assert outcome.passed
    assert outcome.examples


def test_a_batch_that_is_too_large_is_halved():
    def cramped(batch):
        if len(batch) > 3:
            raise MemoryError
        return moody(batch)

    assert list(attack(make_words(60), cramped)) == list(attack(make_words(60), moody))
