"""Models on disk: `structattack.json` and `model.safetensors`. Loading runs nothing from the folder."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from structattack.engine.errors import UserError
from structattack.engine.models.base import Model
from structattack.engine.models.biaffine import Biaffine
from structattack.engine.models.bist import BiST
from structattack.engine.models.config import ModelConfig
from structattack.engine.models.stackptr import StackPtr
from structattack.engine.models.taggers import BiLSTMCRF, LogLinear, Window
from structattack.engine.models.vocabulary import Vocabulary

FORMAT = 1
DESCRIPTION, WEIGHTS = "structattack.json", "model.safetensors"

ARCHITECTURES: dict[str, type[Model]] = {
    "biaffine": Biaffine,
    "stackptr": StackPtr,
    "bist": BiST,
    "bilstm-crf": BiLSTMCRF,
    "loglinear": LogLinear,
    "window": Window,
}


def save_model(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / WEIGHTS)
    description = {"format": FORMAT, "config": asdict(model.config), "vocabulary": asdict(model.vocabulary)}
    (folder / DESCRIPTION).write_text(json.dumps(description), encoding="utf-8")


def load_model(folder: str | Path, device: str | torch.device = "cpu") -> Model:
    """The model in evaluation mode."""
    path = Path(folder) / DESCRIPTION
    try:
        description = json.loads(path.read_bytes())
        if description["format"] != FORMAT:
            raise UserError(f"{path}: format {description['format']!r}, but this version reads format {FORMAT}")
        config = ModelConfig(**description["config"])
        if config.arch not in ARCHITECTURES:
            raise UserError(f"{path}: unknown architecture {config.arch!r}; known are {', '.join(ARCHITECTURES)}")
        with torch.random.fork_rng(devices=[]):  # loading a model must not disturb a seeded run
            model = ARCHITECTURES[config.arch](config, Vocabulary(**description["vocabulary"]))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; give a folder that `structattack train` wrote") from error
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise UserError(f"{path}: not a model's description ({type(error).__name__}: {error})") from error

    path = path.with_name(WEIGHTS)
    try:
        weights = load_file(path)
        model.load_state_dict(weights)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UserError(f"{path}: cannot be loaded as the weights that {DESCRIPTION} describes ({error})") from error
    if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise UserError(f"{path}: {broken[0]} holds NaN or infinite weights")
    return model.to(device).eval()
