import gzip
import subprocess
import sys
from dataclasses import replace
from typing import get_args

import pytest
import torch

from structattack.engine.errors import UserError
from structattack.engine.models.checkpoint import ARCHITECTURES, WEIGHTS, load_model
from structattack.engine.training import fit
from structattack.engine.training.options import Arch, TrainOptions
from structattack.engine.training.presets import make_recipe
from structattack.engine.training.supervised import score
from structattack.engine.training.train import train
from tests.engine.models import toy

QUICK = TrainOptions(epochs=2, batch_words=60, precision="fp32", device="cpu")


def small(arch, **changes):
    sizes = {} if arch in ("window", "loglinear") else {"hidden": 16, "layers": 1, "dropout": 0.1}
    return replace(QUICK, **sizes | changes)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_each_architecture_learns_a_small_language(arch, treebank, tmp_path):
    result = train(arch, *treebank, tmp_path / "out", small(arch, epochs=5, eval_every=5, learning_rate=0.02))
    model, dev = load_model(tmp_path / "out"), toy.sentences(20, seed=1)
    scores = score(model.config.task, dev, model.predict([sentence.tokens for sentence in dev]))
    assert scores == result.best.scores
    assert min(scores.values()) > 0.95


def test_a_tagger_learns_entities_where_the_data_has_them(entities, tmp_path):
    assert train("window", *entities, tmp_path / "out", replace(QUICK, epochs=5)).best.scores["f1"] == 1
    assert load_model(tmp_path / "out").predict([["Mira", "left", "."]])[0].tags == ["B-PER", "O", "O"]


@pytest.mark.parametrize(("arch", "precision"), [("bist", "fp32"), ("stackptr", "auto")])
def test_the_seed_alone_decides_the_weights(arch, precision, treebank, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.step == 2:
            monkeypatch.undo()
            raise KeyboardInterrupt

    options = small(arch, batch_words=250, precision=precision)
    monkeypatch.setattr(fit, "SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(arch, *treebank, tmp_path / "resumed", options, interrupt)
    weights = []
    for name, seed in (("resumed", 0), ("whole", 0), ("other", 1)):
        train(arch, *treebank, tmp_path / name, replace(options, seed=seed))
        weights.append((tmp_path / name / WEIGHTS).read_bytes())
    assert weights[0] == weights[1] != weights[2]


def test_other_data_is_another_training_but_moved_data_is_not(treebank, tmp_path):
    first = train("loglinear", *treebank, tmp_path / "out", QUICK)
    moved = treebank[0].rename(tmp_path / "moved.conllu")
    assert train("loglinear", moved, treebank[1], tmp_path / "out", QUICK) == first
    with pytest.raises(UserError, match="differs in dev;"):
        train("loglinear", moved, moved, tmp_path / "out", QUICK)


@pytest.mark.parametrize("header", ["", "5 2\n"])
def test_pretrained_vectors_stay_fixed_and_cover_unseen_words(header, treebank, tmp_path):
    path = tmp_path / "vectors.txt.gz"
    path.write_bytes(gzip.compress(f"{header}Dog 1 -1 \ndog 5 5\nnew york -1 1\ncat 1 1\nboat 1 1\n".encode()))
    train("window", *treebank, tmp_path / "out", replace(QUICK, vectors=str(path), max_vectors=1))
    model = load_model(tmp_path / "out")
    dog, city, cat = (model.vocabulary.word_id(word) for word in ("dog", "New York", "cat"))
    assert cat == 0
    torch.testing.assert_close(model.embedder.pretrained[[dog, city]], torch.tensor([[0.3, -0.3], [-0.3, 0.3]]))
    torch.testing.assert_close(model.word_vectors()[city] - model.word_vectors()[0], torch.tensor([-0.3, 0.3]))
    assert len(model.predict([["New York", "cat"]])[0].pos) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"dog 1 2\nboat 1\n", "vectors:2: expected a word and 2 numbers"),
        (b"dog 1 2\nboat 0.1 0.2 0.3\n", "vectors:2: expected a word and 2 numbers"),
        (b"dog 1 x\n", "vectors:1: could not convert"),
        (b"dog 1 nan\n", "vectors:1: a number is not finite"),
        (b"1 2\ndog \x80\xff\x00", "vectors:2: .*must be UTF-8 text"),
        (b"Hund 1 2\n", "a vector for no word of the training data"),
    ],
)
def test_bad_vectors_are_named(content, message, treebank, tmp_path):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(UserError, match=message):
        train("window", *treebank, tmp_path / "out", replace(QUICK, vectors=str(tmp_path / "vectors")))


@pytest.mark.parametrize(
    ("arch", "options", "message"),
    [
        ("hmm", {}, "unknown architecture 'hmm'"),
        ("transformer", {}, "needs --encoder"),
        ("biaffine", {"task": "pos"}, "--task does not apply to biaffine"),
        ("loglinear", {"vectors": "v.txt"}, "--vectors does not apply to loglinear"),
        ("bist", {"epochs": 0}, "--epochs must be a number, 1 or more"),
        ("bist", {"dropout": 1.0}, "--dropout must be below 1"),
        ("bist", {"learning_rate": float("nan")}, "--learning-rate must be a number"),
        ("bist", {"learning_rate": 0}, "--learning-rate must be above 0"),
        ("bist", {"preset": "huge"}, "--preset must be one of cpu, paper"),
        ("bist", {"device": "cuda:99"}, "--device cuda:99 is not on this machine"),
        ("window", {"task": "ner"}, r"train.conllu:1: the sentence has no gold entity tags"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(arch, options, message, treebank, tmp_path):
    with pytest.raises(UserError, match=message):
        train(arch, *treebank, tmp_path / "out", TrainOptions(**options))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("heads", "cause"), [([0, 0, 1], "2 roots"), ([0, 3, 2], "cycle")])
def test_a_gold_tree_that_is_none_stops_the_training(heads, cause, treebank, tmp_path):
    good = replace(toy.sentences(1)[0], tokens=["a"] * 3, pos=["X"] * 3, heads=[0, 1, 1], relations=["dep"] * 3)
    treebank[1].write_text(toy.as_conllu([good, replace(good, heads=heads)]))
    with pytest.raises(UserError, match=rf"dev.conllu:5: .*{cause}"):
        train("biaffine", *treebank, tmp_path / "out", QUICK)


def test_max_vectors_needs_vectors():
    with pytest.raises(UserError, match="needs --vectors"):
        TrainOptions(max_vectors=5)


def test_presets():
    cpu = torch.device("cpu")
    assert set(get_args(Arch)) == {*ARCHITECTURES, "transformer"}
    for arch in get_args(Arch):
        for preset in ("cpu", "paper"):
            assert make_recipe(arch, "pos", TrainOptions(preset=preset, epochs=7), cpu).schedule.epochs == 7
    paper = make_recipe("biaffine", "parse", TrainOptions(preset="paper"), cpu)
    assert (paper.config.hidden, paper.config.layers, paper.batching.batch_sentences) == (512, 3, 32)
    assert make_recipe("biaffine", "parse", TrainOptions(batch_sentences=8), cpu).batching.batch_words is None


def test_the_papers_tagger_reads_no_spelling_features(treebank, tmp_path):
    train("bilstm-crf", *treebank, tmp_path / "out", small("bilstm-crf", preset="paper", epochs=1))
    model = load_model(tmp_path / "out")
    assert model.embedder.size == model.config.word_dim + model.config.char_dim
    assert len(model.predict([["Mira", "left"]])[0].pos) == 2


def test_the_options_import_no_heavy_library():
    code = "import sys, structattack.engine.training.options; print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
