"""Rollouts and the reward against their plain definitions."""

import numpy as np
import pytest
import torch

from structattack.engine.attacks.options import FLUENCY, MEANING
from structattack.engine.attacks.structure import matches
from structattack.engine.training.attacker.options import AttackerOptions
from structattack.engine.training.attacker.presets import make_recipe
from structattack.engine.training.attacker.reward import Reward
from structattack.engine.training.attacker.rollout import JUDGES, Ensemble, Order, roll_out, sample_log_probs
from structattack.engine.training.attacker.train import choose_dtype
from structattack.engine.victims.attacker import Design
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import VictimOptions
from tests.support import annotators
from tests.support.sentences import WORDS, make_words

CPU = VictimOptions(device="cpu")
TAGGERS = ("moody_tagger", "tagger", "tagger_with_a_weakness")
ORDER = Order(make_words(4), [1, 2, 3, 4], 4, 4)


@pytest.fixture(scope="module")
def ensemble():
    names = [f"tests.support.annotators:{name}" for name in TAGGERS]
    names += ["distilbert/distilgpt2", "distilbert/distilroberta-base"]
    return Ensemble(dict(zip((*JUDGES, FLUENCY, MEANING), map(locate, names), strict=True)), CPU, [], 2)


@pytest.fixture(scope="module")
def models(ensemble):
    return ensemble.load_judges() | ensemble.load_scorers(torch.float32)


@pytest.fixture(scope="module", params=["editor", "seq2seq"])
def generator(request, quick):
    torch.manual_seed(0)
    kind = {"masked_lm": locate(quick.masked_lm)} if request.param == "editor" else {}
    return Design(WORDS[:6], 8, 1, **kind).build(CPU)


def test_the_papers_reward_one_sample_at_a_time(generator, models):
    rollout = roll_out(generator, 0, models, ORDER)
    reward = Reward(make_recipe(AttackerOptions("paper"), "parse", 100))
    found = np.sum(list(reward.parts(rollout.terms).values()), 0)
    for number, words in enumerate(rollout.written):
        a, b, c = (getattr(annotators, name)([words])[0] for name in TAGGERS)
        source, text = " ".join(ORDER.sources[number // 4]), " ".join(words)
        expected = matches(b, c) - matches(a, b) - matches(a, c) - 0.001 * np.exp(models[FLUENCY].losses([text])[0])
        expected += 100 * models[MEANING].similarities([(source, text)])[0] - 500 * words.count("UNK") / len(words)
        assert found[number] == pytest.approx(expected, rel=1e-3, abs=1e-2)
    terms = rollout.terms
    totals = np.stack([terms.structure + terms.words, terms.loss - terms.source_loss], 1)
    assert rollout.shares.sum(2) == pytest.approx(totals, abs=1e-4)


def test_samples_follow_their_stated_probabilities(generator):
    _, trace = generator.sample([["said"]], [0], 4000, False)
    first = generator(trace)[0]
    rows = torch.tensor([first.owner.tolist().index(sample) for sample in range(4000)])
    seen = torch.bincount(first.chosen[rows], minlength=first.log_probs.shape[1]) / 4000
    assert seen.tolist() == pytest.approx(first.log_probs[0].exp().tolist(), abs=0.03)


def test_a_source_is_sampled_alike_in_any_batch(generator):
    written, trace = generator.sample(ORDER.sources, ORDER.seeds, 4, True)
    together = sample_log_probs(generator(trace), 16)
    for i, (source, seed) in enumerate(zip(ORDER.sources, ORDER.seeds, strict=True)):
        alone, trace = generator.sample([source], [seed], 4, True)
        assert alone == written[4 * i : 4 * i + 4]
        assert torch.allclose(sample_log_probs(generator(trace), 4), together[4 * i : 4 * i + 4], atol=1e-3)


def test_low_precision_scores_stay_near(ensemble, models):
    fast = ensemble.load_scorers(choose_dtype("auto", torch.device("cpu")))
    texts = [" ".join(words) for words in make_words(12)]
    pairs = [(text, f"{text} and more") for text in texts]
    assert fast[FLUENCY].losses(texts) == pytest.approx(models[FLUENCY].losses(texts), abs=0.15)
    assert fast[MEANING].similarities(pairs) == pytest.approx(models[MEANING].similarities(pairs), abs=0.005)


def test_weights_move_toward_their_aims_unless_they_are_given(generator, models):
    terms = roll_out(generator, 0, models, ORDER).terms
    free, fixed = (Reward(make_recipe(AttackerOptions(**it), "pos", 100)) for it in ({}, {"fluency_weight": 7}))
    before = free.weights.clone()
    for reward in (free, fixed):
        reward.adapt(terms._replace(loss=terms.source_loss + 1, bertscore=np.ones(16)), 900)
    assert free.weights[0] > before[0]
    assert free.weights[1] < before[1]
    assert fixed.weights[0] == 7
