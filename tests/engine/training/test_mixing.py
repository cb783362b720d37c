import json
from dataclasses import replace

import pytest
import torch

from structattack.engine.data.options import ReadOptions
from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError
from structattack.engine.models.checkpoint import ARCHITECTURES, load_model
from structattack.engine.training.corpus import Corpus
from structattack.engine.training.mixing import MixCounts, read_mixture
from structattack.engine.training.options import TrainOptions
from structattack.engine.training.presets import make_recipe
from structattack.engine.training.train import train
from tests.engine.models import toy
from tests.engine.training.test_train import QUICK, small
from tests.support import runs

LABELS = {"parse": [2, 0], "pos": ["PROPN", "VERB"], "ner": ["B-PER", "O"]}


def row(source, words, task="ner", **changes):
    example = {"tokens": words.split(), "labels": LABELS[task], "label_source": "gold", "edits": []}
    if task == "parse":
        example |= {"label_relations": ["nsubj", "root"], "label_source": "references"}
    return {"tokens": source.split(), "examples": [example | changes]} | ({} if task == "ner" else {"task": task})


def write_run(path, *rows):
    return str(runs.write_run(path, rows))


def mixture(run, task="ner", **options):
    splits = ("Mira left", "Thanks ."), ("Thanks .", "Brask saw")
    training, dev = (Corpus([Sentence(text.split()) for text in split], []) for split in splits)
    return read_mixture(task, training, dev, TrainOptions(mix=[run], **options), ReadOptions())


def test_only_right_labels_are_mixed_in(tmp_path):
    guessed = row("Mira left", "Olt left", label_source="predicted")
    run = write_run(tmp_path, row("Mira left", "Ana left"), row("Mira left", "a b", labels=None), guessed)
    found = mixture(run)
    assert [(it.tokens, it.tags) for it in found.sentences] == [(["Ana", "left"], LABELS["ner"])]
    assert found.counts == MixCounts(examples=1, unlabelled=1, predicted=1)
    assert mixture(run, allow_predicted=True).counts.examples == 2
    with pytest.raises(UserError, match="its task is ner, and this training's is pos"):
        mixture(run, "pos")


def test_heads_that_make_no_tree_are_no_labels(tmp_path):
    with pytest.raises(UserError, match="adds nothing to learn from: 0 examples; left out 1 that have no right"):
        mixture(write_run(tmp_path, row("a b", "c d", "parse", labels=[0, 0])), "parse")


def test_overlap_with_dev_is_refused_unless_it_comes_from_the_training_data(tmp_path):
    rows = row("Mira left", "Ana left"), row("Thanks .", "Thanks !"), row("Mira left", "Brask saw")
    assert mixture(write_run(tmp_path / "train", *rows)).counts == MixCounts(examples=1, on_dev=2)
    (tmp_path / "file.conll").write_text("Brask B-PER\nsaw O\n")
    source, example = (write_run(tmp_path / a, row(a, b)) for a, b in (("Brask saw", "x y"), ("x y", "Brask saw")))
    for name in (source, example, str(tmp_path / "file.conll")):
        with pytest.raises(UserError, match="overlaps the dev set in 'Brask saw'"):
            mixture(name)


def test_the_sample_follows_the_seed(tmp_path):
    run = write_run(tmp_path, *(row("Mira left", f"M{i} left") for i in range(30)))
    first, again, other = (mixture(run, max_mixed=5, seed=seed) for seed in (0, 0, 1))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert (len(first.sentences), first.counts) == (5, MixCounts(examples=5, unsampled=25))


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_each_architecture_learns_from_a_run_and_goes_on_from_a_checkpoint(arch, treebank, tmp_path):
    task = "parse" if arch in toy.PARSERS else "pos"
    run = write_run(tmp_path / "run", *[row("a b", "Zed ran", task)] * 40)  # enough for a batch with no POS at all
    train(arch, *treebank, tmp_path / "first", small(arch, mix=[run], epochs=1))
    assert json.loads((tmp_path / "first" / "training.json").read_text())["mixed"]["examples"] == 40
    options = replace(QUICK, init=str(tmp_path / "first"), epochs=1, learning_rate=1e-6)
    train(arch, *treebank, tmp_path / "second", options)
    first, second = load_model(tmp_path / "first"), load_model(tmp_path / "second")
    assert second.vocabulary.word_id("Zed")
    torch.testing.assert_close(second.state_dict(), first.state_dict(), atol=1e-4, rtol=0)
    assert not torch.equal(second.embedder.words, first.embedder.words)


def test_mix_and_init_are_part_of_a_trainings_identity(treebank, tmp_path):
    runs = [write_run(tmp_path / word, row("a b", f"{word} ran", "pos")) for word in "xy"]
    for name, run in zip(("first", "second"), runs, strict=True):
        train("loglinear", *treebank, tmp_path / name, replace(QUICK, mix=[run]))
    options = replace(QUICK, mix=runs, init=str(tmp_path / "first"))
    train("loglinear", *treebank, tmp_path / "out", options)
    for change, message in (
        ({"max_mixed": 1}, "differs in mix;"),
        ({"init": str(tmp_path / "second")}, "differs in init;"),
        ({"init": str(tmp_path / "out"), "overwrite": True}, "is an input"),
        ({"dropout": 0.1}, "--dropout does not apply with --init"),
        ({"task": "ner"}, "holds a loglinear model for the task pos"),
        ({"mix": [write_run(tmp_path / "z", row("a b", "c d", "pos", labels=["X", "X"]))]}, "not know the tag 'X'"),
    ):
        with pytest.raises(UserError, match=message):
            train("loglinear", *treebank, tmp_path / "out", replace(options, **change))


def test_going_on_is_gentler_by_default():
    anew, on = (make_recipe("window", "pos", TrainOptions(init=it), torch.device("cpu")).schedule for it in (None, "x"))
    assert (on.learning_rate, on.epochs) == (anew.learning_rate / 10, anew.epochs / 4)
