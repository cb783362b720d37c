import dataclasses

import pytest
import torch

from structattack.engine import VictimOptions, attack, load
from structattack.engine.runtime import driver
from structattack.engine.victims.neural import Runner
from structattack.engine.victims.screen import Screen
from tests.support.sentences import make_words
from tests.support.taggers import moody, tag_one

SENTENCES = make_words(300)


def screened(tiny, spoil, **settings):
    """The exact results, and a victim whose screen is the exact model with its logits spoilt."""
    victim = load(VictimOptions(tiny("bert"), precision="fp32"))
    truth = list(attack(SENTENCES, victim))
    victim.fast = Runner("spoilt", lambda batch: spoil(victim.exact.logits(batch)))
    victim.screen = dataclasses.replace(Screen("spoilt", 0.01, False, 0.0, 0.0, 2.0), **settings)
    return truth, victim


def noisy(logits):
    return logits + torch.rand(logits.shape, generator=torch.Generator().manual_seed(len(logits))) * 0.3


@pytest.mark.parametrize("confirms_hits", [False, True])
def test_errors_within_the_band_change_nothing(tiny, confirms_hits):
    truth, victim = screened(tiny, noisy, band=0.3, confirms_hits=confirms_hits, safety=1.0)
    assert list(attack(SENTENCES, victim)) == truth
    assert victim.tokens["screen"] > 0
    assert victim.screen.failures == 0


def test_a_failed_audit_widens_the_band_and_redoes_the_shard(tiny):
    truth, victim = screened(tiny, noisy, audit_share=1.0)
    assert list(attack(SENTENCES, victim)) == truth
    assert victim.screen.failures > 0
    assert victim.screen.band > 0.2


def test_a_screen_that_gives_nan_decides_nothing_and_is_dropped(tiny):
    truth, victim = screened(tiny, lambda logits: logits * torch.nan, cost=0.5)
    before = victim.tokens["exact"]
    assert list(attack(SENTENCES, victim)) == truth
    assert 0 < victim.tokens["screen"] < 0.9 * (victim.tokens["exact"] - before)


def test_out_of_memory_shrinks_the_batch(tiny):
    victim = load(VictimOptions(tiny("bert"), precision="fp32"))
    truth, logits = list(attack(SENTENCES, victim)), victim.exact.logits

    def cramped(batch):
        if len(batch.ids) > 200:
            raise torch.OutOfMemoryError
        return logits(batch)

    victim.exact = Runner("cramped", cramped)
    assert list(attack(SENTENCES, victim)) == truth
    assert victim.batch_tokens <= 200


def test_a_callable_that_errs_in_batches_is_judged_alone():
    def careless(batch):
        longest = max(map(len, batch))
        return [tag_one(words + ["pad"] * (longest - len(words)))[: len(words)] for words in batch]

    assert list(attack(SENTENCES, careless)) == list(attack(SENTENCES, moody))


@pytest.mark.parametrize("family", ["roberta", "deberta"])
def test_the_gpus_fp16_screen_and_interleaving_change_nothing_on_a_cpu(tiny, family, monkeypatch):
    truth = list(attack(SENTENCES, VictimOptions(tiny(family), precision="fp32")))
    monkeypatch.setattr("structattack.engine.victims.paths.wants", lambda options, kind, device: kind == "fp16")
    monkeypatch.setattr("structattack.engine.runtime.driver._MOST_ROWS", 40)
    monkeypatch.setitem(driver._FIRST_ROWS, True, 20)
    victim = load(tiny(family))
    victim.depth = 3
    assert list(attack(SENTENCES, victim)) == truth
    assert victim.screen.name == "fp16"
    assert victim.tokens["screen"] > 1000
