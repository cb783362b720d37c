import random

import pytest

from examples.swap_case import SwapCase
from structattack.engine import AttackOptions, RunOptions, UserError, VictimOptions, attack, run, verify
from structattack.engine.attacks.results import apply_edits
from tests.support import reference
from tests.support.commands import ROOT
from tests.support.sentences import make_rows, make_words, write_rows
from tests.support.taggers import moody


def test_the_documented_attack_finds_what_a_plain_loop_finds(tiny):
    tag, _ = reference.stock_tagger(tiny("bert"))
    swap = SwapCase(AttackOptions(per_sentence="all", safety_distance=0))
    results = list(attack(make_words(40), tiny("bert"), swap))
    for result in results:
        words, clean = result["tokens"], tag(result["tokens"])
        edited = {tuple(apply_edits(words, edits)): edits for edits in swap.candidates(words, clean, random.Random())}
        edited.pop(tuple(words), None)
        hits = {new for new, edits in edited.items() if swap.succeeds(clean, edits, tag(list(new)))}
        assert {tuple(example["tokens"]) for example in result["examples"]} == hits
        assert result["queries"] == 1 + len(edited)
        assert (result["status"] == "resisted") == bool(edited and not hits)
    assert sum(result["status"] == "success" for result in results) >= 3


def test_budgets_hold():
    sentences = make_words(100)
    free, bound = (attack(sentences, moody, SwapCase(AttackOptions(budget=budget))) for budget in (None, 4))
    for whole, cut in zip(free, bound, strict=True):
        assert cut == (whole if whole["queries"] <= 4 else whole | {"status": "budget", "queries": 4, "examples": []})


def test_it_runs_by_name_and_verifies(tmp_path):
    data, options = write_rows(tmp_path / "data.jsonl", make_rows(50)), RunOptions(str(tmp_path / "run"))
    named = AttackOptions(f"{ROOT}/examples/swap_case.py:SwapCase")
    outcome = verify(run(data, VictimOptions("tests.support.taggers:moody"), named, options).folder)
    assert outcome.passed
    assert outcome.examples > 5


def test_an_attack_is_refused_what_no_model_gives():
    swap = SwapCase(AttackOptions())
    swap.needs = {"victim": frozenset({"gradients"})}
    with pytest.raises(UserError, match="needs gradients from the victim"):
        attack([["a"]], moody, swap)


def test_a_fault_in_the_attack_is_not_blamed_on_the_rows():
    swap = SwapCase(AttackOptions())
    swap.succeeds = lambda *arguments: 1 / 0
    with pytest.raises(ZeroDivisionError):
        list(attack(make_words(20), moody, swap))
