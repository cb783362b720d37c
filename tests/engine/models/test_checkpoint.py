import json

import pytest
import torch

from structattack.engine.errors import UserError
from structattack.engine.models.checkpoint import ARCHITECTURES, DESCRIPTION, WEIGHTS, load_model, save_model
from tests.engine.models import toy


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_round_trip(arch, tmp_path):
    model, words = toy.random_model(arch), [sentence.tokens for sentence in toy.sentences(9)]
    save_model(model, tmp_path)
    random_state = torch.get_rng_state()
    loaded = load_model(tmp_path)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not loaded.training
    assert loaded.predict(words) == model.predict(words)
    assert {file.name for file in tmp_path.iterdir()} == {DESCRIPTION, WEIGHTS}


def describe(folder, change):
    description = json.loads((folder / DESCRIPTION).read_text())
    change(description)
    (folder / DESCRIPTION).write_text(json.dumps(description))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / DESCRIPTION).unlink(), "structattack.json: No such file"),
        (lambda folder: (folder / DESCRIPTION).write_text("{"), "structattack.json: not a model's description"),
        (lambda folder: (folder / DESCRIPTION).write_text("[]"), "structattack.json: not a model's description"),
        (lambda folder: describe(folder, lambda d: d.update(format=2)), "format 2, but this version reads format 1"),
        (lambda folder: describe(folder, lambda d: d["config"].update(arch="hmm")), "unknown architecture 'hmm'"),
        (lambda folder: describe(folder, lambda d: d["config"].update(mlp_dim=9)), "model.safetensors: cannot be"),
        (lambda folder: (folder / WEIGHTS).unlink(), "model.safetensors: cannot be loaded"),
        (lambda folder: (folder / WEIGHTS).write_bytes(b"cut short"), "model.safetensors: cannot be loaded"),
    ],
)
def test_damage_is_named(damage, message, tmp_path):
    save_model(toy.random_model("window"), tmp_path)
    damage(tmp_path)
    with pytest.raises(UserError, match=message):
        load_model(tmp_path)


def test_nan_weights_are_refused(tmp_path):
    model = toy.random_model("bist")
    model.output.bias.data[0] = torch.nan
    save_model(model, tmp_path)
    with pytest.raises(UserError, match=r"output.bias holds NaN"):
        load_model(tmp_path)
