"""Functions that fail now and then, or answer at random."""

import random

import pytest

from structattack.engine import AttackOptions, UserError, VictimOptions, attack, load
from tests.support import annotators
from tests.support.sentences import make_words
from tests.support.taggers import moody

WORDS = make_words(120)
REFERENCES = ("tests.support.annotators:tagger", "tests.support.annotators:other_tagger")
ON_TAGS = AttackOptions("random", references=REFERENCES, fluency_model="none", meaning_model="none")
ATTACKS = {"entities": (moody, AttackOptions()), "tags": (annotators.moody_tagger, ON_TAGS)}


def counted(victim, options, fails):
    """The results, and each call's size."""

    def unreliable(batch):
        sizes.append(len(batch))
        if fails(len(sizes), batch):
            raise TimeoutError
        return victim(batch)

    sizes = []
    return list(attack(WORDS, unreliable, options)), sizes


@pytest.mark.parametrize("task", ATTACKS)
@pytest.mark.parametrize("seed", range(3))
def test_failing_on_two_percent_of_calls_costs_no_row_and_few_calls(task, seed):
    rng = random.Random(seed)
    truth, needed = counted(*ATTACKS[task], lambda number, batch: False)
    results, made = counted(*ATTACKS[task], lambda number, batch: rng.random() < 0.02 or number == 1)
    assert results == truth
    assert len(needed) < len(made) <= 1.1 * len(needed)


def test_batches_grow_again_after_a_spell_in_which_they_failed():
    options = AttackOptions(per_sentence="all")
    results, sizes = counted(moody, options, lambda number, batch: number < 200 and len(batch) > 2)
    assert results == list(attack(WORDS, moody, options))
    assert max(sizes[200:]) > 2


def test_a_function_may_change_the_lists_that_it_is_given():
    def destructive(batch):
        answers = moody(batch)
        for words in batch:
            words.clear()
        return answers

    assert list(attack(WORDS, destructive)) == list(attack(WORDS, moody))


def noisy(victim, other_tag, share, only_with=None):
    """As with dropout left on, it changes a share of the tags."""
    rng = random.Random(0)

    def answer(batch):
        return [
            [other_tag if rng.random() < share and only_with in (None, *words) else tag for tag in tags]
            for words, tags in zip(batch, victim(batch), strict=True)
        ]

    return answer


@pytest.mark.parametrize("precision", ["auto", "fp32"])
@pytest.mark.parametrize(("share", "only_with"), [(0.1, None), (0.005, None), (0.05, "quietly")])
def test_a_victim_that_answers_at_random_is_found_out(share, only_with, precision):
    with pytest.raises(UserError, match=r"answers are random.*model\.eval\(\)"):
        list(attack(WORDS, load(noisy(moody, "B-ORG", share, only_with), options=VictimOptions(precision=precision))))


def test_a_tagger_that_answers_at_random_is_found_out():
    with pytest.raises(UserError, match="answers are random"):
        list(attack(WORDS, noisy(annotators.tagger, "X", 0.05, "quietly"), ON_TAGS))


def test_a_victim_whose_answers_depend_on_the_batch_is_not_random():
    def crowded(batch):
        return moody(batch) if len(batch) == 1 else [["O"] * len(words) for words in batch]

    assert list(attack(WORDS, crowded)) == list(attack(WORDS, moody))
