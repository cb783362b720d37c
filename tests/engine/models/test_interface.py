"""What every architecture promises."""

import random
from dataclasses import replace

import pytest
import torch

from structattack.engine.data.schemes import to_iob2
from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError
from structattack.engine.models.checkpoint import ARCHITECTURES
from structattack.kernels.trees import is_tree
from tests.engine.models import toy

ODD_WORDS = ["", " ", "\u200b", "[MASK]", "<pad>", "\ud800", "林舟", "🚀", "İ", "a\tb\n", "x" * 5000, "48 500"]


@pytest.fixture(params=ARCHITECTURES)
def model(request):
    return toy.random_model(request.param)


def word_lists(model, lengths):
    rng = random.Random(0)
    return [rng.choices(model.vocabulary.words + ODD_WORDS, k=length) for length in lengths]


def assert_well_formed(model, words, result):
    assert result.tokens == words
    if model.config.task == "pos":
        assert len(result.pos) == len(words)
        assert set(result.pos) <= set(model.vocabulary.tags)
    else:
        assert len(result.heads) == len(words)
        assert not words or is_tree(torch.tensor([result.heads]), torch.tensor([len(words)])).item()
        assert [name == "root" for name in result.relations] == [head == 0 for head in result.heads]


def test_any_words_get_a_prediction_that_ignores_the_batch(model):
    sentences = [ODD_WORDS, [""], *word_lists(model, [1, 17, 0, 2, 3, 9, 3, 30, 5, 1, 12])]
    model.double()  # so that rounding decides nothing
    together = model.predict(sentences)
    assert together == [model.predict([words])[0] for words in sentences] == model.predict(sentences, batch_words=20)
    for words, result in zip(sentences, together, strict=True):
        assert_well_formed(model, words, result)
    assert model.predict([]) == []


def test_two_thousand_words(model):
    (words,) = word_lists(model, [2000])
    assert_well_formed(model, words, model.predict([words])[0])


def test_the_loss_of_a_batch_is_the_sum_of_its_sentences(model):
    sentences = [*toy.sentences(6), *model.predict([["left"]])]
    alone = sum(model.loss(model.batch([sentence])) for sentence in sentences)
    torch.testing.assert_close(model.loss(model.batch(sentences)), alone)


def test_word_gradients_match_finite_differences(model):
    model.double()
    sentences = [*toy.sentences(3), Sentence([])]
    gradients = model.word_gradients(sentences)
    size = model.word_vectors().shape[1]
    assert [gradient.shape for gradient in gradients] == [(len(sentence.tokens), size) for sentence in sentences]
    assert all(parameter.grad is None for parameter in model.parameters())
    for sentence, gradient in zip(sentences[:3], gradients, strict=False):
        batch, losses = model.batch([sentence]), []
        for step in (1e-5, -1e-5):
            batch.perturbation = step * gradient[None] / gradient.norm()
            losses.append(model.loss(batch).item())
        assert (losses[0] - losses[1]) / 2e-5 == pytest.approx(gradient.norm().item(), rel=1e-3)


def test_a_model_in_training_answers_without_dropout_and_stays_in_training(model):
    sentences = toy.sentences(5)
    words = [sentence.tokens for sentence in sentences]
    expected, gradients = model.predict(words), model.word_gradients(sentences)
    model.train()
    assert model.predict(words) == expected
    with torch.inference_mode():
        torch.testing.assert_close(model.word_gradients(sentences), gradients)
    assert model.training


def test_missing_annotation_is_named(model):
    with pytest.raises(UserError, match=r"a.conllu:3: the sentence has no"):
        model.batch([Sentence(["Mira"], file="a.conllu", line=3)])


def test_a_tagger_refuses_a_gold_tag_that_it_cannot_give():
    with pytest.raises(UserError, match="does not know the tag 'PRP\\$'"):
        toy.random_model("window").batch([Sentence(["her"], pos=["PRP$"])])


@pytest.mark.parametrize("arch", toy.PARSERS)
def test_a_parser_needs_only_heads_for_a_gradient(arch):
    sentence = replace(toy.sentences(1)[0], pos=None, relations=None)
    assert toy.random_model(arch).word_gradients([sentence])[0].abs().sum() > 0


@pytest.mark.parametrize("arch", toy.TAGGERS)
def test_entities_come_in_iob2(arch):
    model = toy.random_model(arch, "ner")
    model.vocabulary.tags[0] = "I-PER"
    tags = [result.tags for result in model.predict(word_lists(model, [0, 40, 40]))]
    assert tags == [to_iob2(row) for row in tags]
    assert "B-PER" in tags[1]
