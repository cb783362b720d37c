import io
import random
from dataclasses import replace

import pytest
from udtools import udeval

from structattack.engine.data.sentence import Sentence
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError
from structattack.engine.scoring.syntax import las, tag_accuracy, uas
from tests.engine.models.toy import as_conllu, random_tree

RELATIONS = ["nmod", "nmod:poss", "obl", "obl:agent", "punct"]
TAGS = ["NOUN", "PUNCT", "VERB"]


def guess(tokens, rng):
    return Sentence(
        tokens,
        pos=rng.choices(TAGS, k=len(tokens)),
        heads=random_tree(len(tokens), rng),
        relations=rng.choices(RELATIONS, k=len(tokens)),
    )


def assert_official(gold, predicted):
    files = [udeval.load_conllu(io.StringIO(as_conllu(side)), "", {}) for side in (gold, predicted)]
    official = udeval.evaluate(*files)
    for ours, name in ((uas, "UAS"), (las, "LAS"), (tag_accuracy, "UPOS")):
        assert 0 < ours(gold, predicted) == official[name].f1 < 1


def test_equal_to_the_official_scorer():
    rng = random.Random(0)
    gold = [guess(["w"] * rng.randint(1, 8), rng) for _ in range(200)]
    assert_official(gold, [guess(sentence.tokens, rng) for sentence in gold])


def test_equal_to_the_official_scorer_on_a_treebank(corpora):
    with Source([corpora / "ud_english_ewt" / "en_ewt-ud-test.conllu"]) as rows:
        gold = list(rows)[:300]
    rng = random.Random(0)
    assert_official(gold, [replace(guess(s.tokens, rng), **rng.choice([{}, {"heads": s.heads}])) for s in gold])


def test_two_roots_and_cycles_are_scored():
    gold = [Sentence(list("abcd"), heads=[0, 1, 4, 1])]
    assert uas(gold, [Sentence(list("abcd"), heads=[0, 0, 4, 3])]) == 0.5


def test_no_words_give_no_score():
    assert uas([], []) is None


def test_missing_and_misaligned_annotation_is_named():
    gold = Sentence(["a", "b"], pos=["X", "Y"], file="dev.conllu", line=7)
    with pytest.raises(UserError, match=r"dev.conllu:7: the sentence has no heads"):
        uas([gold], [gold])
    with pytest.raises(UserError, match=r"dev.conllu:7: 2 words"):
        tag_accuracy([gold], [Sentence(["a"], pos=["X"])])
