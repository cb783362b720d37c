import functools
import json
import os
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structattack.engine import AttackOptions, RunOptions, VictimOptions, attack, load, read_results, run, verify
from structattack.engine.attacks.viba import Viba
from structattack.engine.report.verify import faults
from structattack.engine.victims.custom import plain_tagger
from tests.support import reference
from tests.support.sentences import make_rows, make_words, write_rows
from tests.support.taggers import moody, tag_one
from tests.support.tiny import FAMILIES

# Few distinct words, so that boundaries repeat and insertions coincide.
SENTENCES = st.lists(
    st.lists(st.sampled_from(["a", "a", "a", "b", "c", "Al", "Bob"]), min_size=1, max_size=14), max_size=6
)
OPTIONS = st.builds(
    AttackOptions,
    edit=st.sampled_from(["insert", "replace"]),
    rules=st.sampled_from(["paper", "released"]),
    per_sentence=st.sampled_from([1, 3, "all"]),
    safety_distance=st.integers(0, 2),
    seed=st.integers(0, 3),
)


@settings(max_examples=400)
@given(SENTENCES, OPTIONS, st.sampled_from([4, 15, 60]))
def test_search_equals_the_rules_and_every_example_verifies(sentences, options, odds):
    def victim(batch):
        return [tag_one(words, odds) for words in batch]

    results = list(attack(sentences, victim, options))
    assert [result["tokens"] for result in results] == sentences
    reference.check(results, functools.partial(tag_one, odds=odds), "[MASK]", options)
    plain = plain_tagger(victim, VictimOptions())
    assert not [fault for result in results for fault in faults(result, Viba(options), plain)]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [AttackOptions(), AttackOptions(edit="replace", per_sentence="all")], ids=str)
def test_each_family_equals_the_stock_model(tiny, family, options):
    tag, mask = reference.stock_tagger(tiny(family))
    cached = functools.cache(lambda words: tag(list(words)))
    victim = load(VictimOptions(tiny(family), device="cpu"))
    path = "stock module on oneDNN" if family == "deberta" else "packed encoder"
    assert victim.describe()["path"] == f"{path}, fp32"
    results = list(attack(make_words(50), victim, options))
    statuses = Counter(result["status"] for result in results)
    assert statuses["success"] >= 5
    assert statuses["resisted"] >= 1
    reference.check(results, lambda words: cached(tuple(words)), mask, options)


@pytest.mark.parametrize("edit", ["insert", "replace"])
def test_released_rules_equal_the_stock_model_and_easr_counts_whole_runs(tiny, tmp_path, edit):
    tag, mask = reference.stock_tagger(tiny("bert"), read=list)
    cached = functools.cache(lambda words: tag(list(words)))
    options = AttackOptions(edit=edit, rules="released", per_sentence="all")
    data = write_rows(tmp_path / "data.jsonl", make_rows(50))
    finished = run(data, VictimOptions(tiny("bert")), options, RunOptions(str(tmp_path / "run")))
    results = list(read_results(finished.folder))
    reference.check(results, lambda words: cached(tuple(words)), mask, options)
    runs = sum(len(reference.runs(result["predicted"])) for result in results)
    assert runs < sum(len(reference.entities(result["predicted"])) for result in results)
    broken = sum(result.get("entities_broken", [0])[0] for result in results)
    assert finished.summary["easr1"] == pytest.approx(broken / runs, abs=1e-4)
    assert verify(finished.folder).passed


@pytest.mark.parametrize("per_sentence", [1, 3, "all"])
def test_a_row_depends_on_nothing_but_its_index_and_the_seed(per_sentence):
    sentences, options = make_words(150), AttackOptions(per_sentence=per_sentence)
    together = list(attack(sentences, moody, options))
    for index in range(0, 150, 7):
        assert list(attack([["x"]] * index + [sentences[index]], moody, options))[index] == together[index]
    assert list(attack(sentences, moody, AttackOptions(per_sentence=per_sentence, seed=1))) != together


def test_more_examples_extend_fewer():
    sentences = make_words(100)
    one, three, every = (list(attack(sentences, moody, AttackOptions(per_sentence=k))) for k in (1, 3, "all"))
    for first, more, most in zip(one, three, every, strict=True):
        assert first["examples"] == more["examples"][:1]
        assert more["examples"] == most["examples"][:3]
        assert first["queries"] <= more["queries"]


def recorded(words, options, odds=10**9):
    """The result, and every sentence that the victim was shown for it."""
    seen = []

    def victim(batch):
        seen.extend(map(tuple, batch))
        return [tag_one(words, odds) for words in batch]

    loaded = load(victim, options=VictimOptions(precision="fp32"))
    seen.clear()
    (result,) = attack([words], loaded, options)
    return result, seen


def test_duplicates_run_once_and_queries_count_what_ran():
    result, seen = recorded(["Al", "x", "x", "x", "x", "x", "Al", "x", "x", "x", "x"], AttackOptions())
    assert result["status"] == "resisted"
    assert result["queries"] == len(seen) == len(set(seen)) == 1 + 3 * 3


def test_inserting_a_word_beside_its_copy_runs_once():
    def victim(batch):
        seen.extend(map(tuple, batch))
        return [["B-X"] + ["O"] * (len(words) - 1) for words in batch]

    seen = []
    loaded = load(victim, options=VictimOptions(precision="fp32"))
    seen.clear()
    (result,) = attack([["of", "a", "b", "c", "of", "of", "d"]], loaded)
    assert result["queries"] == len(seen) == len(set(seen)) == 1 + 2 * 2


@pytest.mark.parametrize("budget", [1, 2, 3, 6, 9, 10, 11])
def test_a_budget_is_never_exceeded(budget):
    result, seen = recorded(["Al", "x", "x", "x", "x", "x", "Al", "x", "x", "x", "x"], AttackOptions(budget=budget))
    assert result["queries"] == len(seen) == min(budget, 10)
    assert result["status"] == ("budget" if budget < 10 else "resisted")


def test_a_budget_cuts_the_same_order_short():
    sentences = make_words(200)
    for free, bound in zip(attack(sentences, moody), attack(sentences, moody, AttackOptions(budget=6)), strict=True):
        assert bound == (free if free["queries"] <= 6 else free | {"status": "budget", "queries": 6, "examples": []})


@pytest.mark.parametrize("edit", ["insert", "replace"])
def test_gold_changes_no_status_and_missed_entities_are_tried_last(edit):
    rows = [
        {"tokens": [*row["tokens"], "de", "la", "olt"], "tags": [*row["tags"], "B-X", "I-X", "I-X"]}
        for row in make_rows(150)
    ]
    options = AttackOptions(edit=edit, per_sentence="all")
    unlabelled = 0
    for gold, bare in zip(
        attack(rows, moody, options), attack([r["tokens"] for r in rows], moody, options), strict=True
    ):
        assert gold["status"] == bare["status"]
        broken = [example["labels"] is None for example in gold["examples"]]
        assert broken == sorted(broken)
        unlabelled += sum(broken)
        for example in gold["examples"]:
            j, tags = example["edits"][0]["position"], gold["gold"]
            assert example["label_source"] == "gold"
            assert example["labels"] in (None, [*tags[:j], "O", *tags[j + (edit == "replace") :]])
        assert all(example["label_source"] == "predicted" for example in bare["examples"])
    assert unlabelled


def test_odd_sentences_get_their_own_status():
    results = attack(
        [["Brask"], ["?", "!"], ["http://" + "x" * 300], [], None], lambda batch: [tag_one(w, 10**9) for w in batch]
    )
    assert [result["status"] for result in results] == ["no_position", "no_entity", "no_entity", "invalid", "invalid"]


@pytest.fixture
def expected(corpora):
    path = corpora.parent / "expected" / "wnut17-test-first-300.jsonl"
    if not path.exists():
        pytest.skip("there are no reference verdicts beside the corpora")
    rows = int(os.environ.get("STRUCTATTACK_REFERENCE_ROWS", 300))
    return [json.loads(line) for line in path.read_text().splitlines()[:rows]]


@pytest.mark.slow
def test_released_rules_give_the_verdicts_of_the_released_code(corpora, expected, tmp_path):
    data, options = (
        corpora / "wnut17" / "emerging.test.annotated",
        RunOptions(str(tmp_path / "run"), limit=len(expected)),
    )
    finished = run(data, attack=AttackOptions(rules="released"), options=options)
    known = {row["index"]: row["released_success"] for row in expected if row["released_success"] is not None}
    found = {row["index"]: row["status"] == "success" for row in read_results(finished.folder)}
    assert len(known) > 0.8 * len(expected)
    assert {index: found[index] for index in known} == known
    outcome = verify(finished.folder, rows=40)
    assert outcome.examples > 10
    assert outcome.passed


def test_statuses_of_the_default_victim_on_wnut(corpora, expected, tmp_path):
    finished = run(
        corpora / "wnut17" / "emerging.test.annotated", options=RunOptions(str(tmp_path / "run"), limit=len(expected))
    )
    statuses = [row["status"] for row in read_results(finished.folder)]
    assert statuses == [row["status"] for row in expected]
    outcome = verify(finished.folder, rows=100)
    assert outcome.examples > 30
    assert outcome.passed
