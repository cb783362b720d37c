"""Every kind of training runs on a GPU, and leaves a model that a CPU loads. Without a GPU, the pretend one serves."""

import math
from dataclasses import replace

import pytest

from structattack.engine import (
    AttackerOptions,
    AttackOptions,
    TrainOptions,
    VictimOptions,
    attack,
    predict,
    train,
    train_attacker,
)
from structattack.engine.models.checkpoint import ARCHITECTURES, load_model, save_model
from structattack.engine.training.options import DEFENCE_OPTIONS
from tests.engine.models import toy
from tests.support.sentences import make_rows, make_words, write_rows

pytestmark = pytest.mark.usefixtures("gpu")
BRIEF = TrainOptions(epochs=1, batch_sentences=6, device="cuda")


@pytest.fixture
def treebank(tmp_path):
    path = tmp_path / "treebank.conllu"
    path.write_text(toy.as_conllu(toy.sentences(12)))
    return path


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_each_architecture(treebank, tmp_path, arch):
    sizes = {} if arch in ("loglinear", "window") else {"hidden": 8, "layers": 1}
    progress = train(arch, treebank, treebank, tmp_path / "model", replace(BRIEF, **sizes))
    assert progress.step == 2
    assert 0 < progress.loss < math.inf
    words = [sentence.tokens for sentence in toy.sentences(5)]
    assert load_model(tmp_path / "model", "cuda").predict(words) == load_model(tmp_path / "model").predict(words)


def test_a_stopped_training_resumes(treebank, tmp_path):
    def stop(progress):
        if progress.history:
            raise KeyboardInterrupt

    steps, arguments = [], ("window", treebank, treebank, tmp_path / "model", replace(BRIEF, epochs=2))
    with pytest.raises(KeyboardInterrupt):
        train(*arguments, stop)
    train(*arguments, lambda progress: steps.append(progress.step))
    assert steps == [3, 4]


@pytest.mark.parametrize(("defence", "precision"), [(None, "bf16"), *((name, "fp32") for name in DEFENCE_OPTIONS)])
def test_a_transformer_with_each_defence(victims, tmp_path, defence, precision):
    data = write_rows(tmp_path / "data.jsonl", make_rows(12))
    options = replace(BRIEF, encoder=victims["bert"], defence=defence and [defence], precision=precision)
    assert 0 < train("transformer", data, data, tmp_path / "model", options).loss < math.inf
    (tags,) = predict([["We", "left"]], VictimOptions(str(tmp_path / "model"), device="cpu", precision="fp32"))
    assert len(tags) == 2


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_an_attacker(language_models, treebank, tmp_path, monkeypatch, preset):
    monkeypatch.setattr("structattack.engine.attacks.structure._LEAST_AGREEMENT", 0)  # The taggers are untrained.
    masked, causal = language_models
    for arch in toy.TAGGERS:
        save_model(toy.random_model(arch), tmp_path / arch)
    victim, *references = (str(tmp_path / arch) for arch in toy.TAGGERS)
    scorers = {"fluency_model": causal, "meaning_model": masked, "meaning_layer": 1}
    sizes = {"steps": 2, "pretrain_steps": 2, "batch_sentences": 4, "hidden": 8, "layers": 1}
    options = AttackerOptions(preset, masked_lm=masked if preset == "default" else None, **sizes, **scorers)
    assert train_attacker(treebank, victim, references, tmp_path / "attacker", options).step == 2

    judged = AttackOptions("seq2seq", attacker=str(tmp_path / "attacker"), references=tuple(references), **scorers)
    for device in ("cuda", "cpu"):
        results = list(attack(make_words(3), VictimOptions(victim, device=device), replace(judged, samples=2)))
        assert {row["status"] for row in results} <= {"success", "resisted", "budget"}
