"""The sizes and schedules behind `--preset`, and their merging with the options."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import torch

from structattack.engine.errors import UserError
from structattack.engine.models.config import ModelConfig, Task
from structattack.engine.option import flag
from structattack.engine.training.fit import Schedule
from structattack.engine.training.options import TrainOptions
from structattack.engine.victims.devices import require_bf16

PARSERS = ("biaffine", "stackptr", "bist")

# Keys are fields of ModelConfig, Schedule and Batching. What is left out keeps that field's default.
_SMALL = {"batch_words": 1000, "learning_rate": 4e-3, "weight_decay": 0.1}
_LSTM = _SMALL | {"weight_decay": 0.2}
FINE_TUNING: dict[str, Any] = {
    "epochs": 6,
    "learning_rate": 5e-5,
    "weight_decay": 0.01,
    "betas": (0.9, 0.999),
    "batch_sentences": 32,
}
_CPU: dict[str, dict[str, Any]] = {
    "biaffine": _LSTM | {"epochs": 34, "layers": 3, "char_dim": 64, "dropout": 0.33, "part_dropout": 0.2},
    "stackptr": _LSTM | {"epochs": 24, "char_dim": 64, "mlp_dim": 192, "part_dropout": 0.2},
    "bist": _LSTM
    | {"epochs": 16, "hidden": 160, "mlp_dim": 128}
    | {"dropout": 0.25, "part_dropout": 0.1, "word_dropout": 0.25},
    "bilstm-crf": _LSTM | {"epochs": 20, "hidden": 128, "char_dim": 96, "mlp_dim": 128, "part_dropout": 0.15},
    "window": _SMALL | {"epochs": 12, "word_dim": 50, "spelling_dim": 50, "mlp_dim": 300, "dropout": 0.2},
    "loglinear": _SMALL | {"epochs": 8, "learning_rate": 0.03, "weight_decay": 0.02, "dropout": 0.2},
    "transformer": FINE_TUNING | {"epochs": 3},
}

# From the appendix of "Adversarial Attack and Defense of Structured Prediction Models", which states no epochs.
_ADAM = {"learning_rate": 1e-3, "batch_sentences": 32, "epochs": 100}
_DEEP = _ADAM | {"hidden": 512, "layers": 3, "mlp_dim": 512, "relation_dim": 128, "dropout": 0.33, "char_dim": 100}
_PAPER: dict[str, dict[str, Any]] = {
    "biaffine": _DEEP,
    "stackptr": _DEEP,
    # The 25 dimensions of the paper's POS embedding go to spelling. Its learning rate of 0.1 is not taken.
    "bist": _ADAM | {"epochs": 30, "spelling_dim": 25, "hidden": 125, "mlp_dim": 100, "word_dropout": 0.25},
    "bilstm-crf": _ADAM
    | {"epochs": 50, "batch_sentences": 16, "hidden": 256, "layers": 1, "mlp_dim": 256, "dropout": 0.33}
    | {"spelling_dim": 0, "char_dim": 100},
    # The paper runs the released Stanford and SENNA taggers, and so states no sizes for them.
    "window": _CPU["window"],
    "loglinear": _CPU["loglinear"],
    "transformer": FINE_TUNING,
}

_SHAPING = ("vectors", "hidden", "layers", "dropout")  # what an encoder, or the model of --init, has settled
# Options that mean nothing to an architecture are refused, not dropped.
_UNUSED = {
    "transformer": (*_SHAPING, "init"),
    "loglinear": ("encoder", "vectors", "hidden", "layers"),
    "window": ("encoder", "hidden", "layers"),
    "bilstm-crf": ("encoder",),
    **dict.fromkeys(PARSERS, ("encoder", "task")),
}


@dataclass(frozen=True)
class Batching:
    batch_words: int | None = None
    batch_sentences: int | None = None


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a training's result, apart from its data."""

    config: ModelConfig
    schedule: Schedule
    batching: Batching


def check_options(arch: str, options: TrainOptions) -> None:
    if arch not in _CPU:
        raise UserError(f"unknown architecture {arch!r}; choose from {', '.join(_CPU)}")
    if arch == "transformer" and not options.encoder:
        raise UserError("`transformer` needs --encoder: a Hub name or a folder, such as google-bert/bert-base-cased")
    if arch != "transformer" and options.defence:
        raise UserError(f"--defence does not apply to {arch}; harden it with --mix")
    for name in _UNUSED[arch]:
        if getattr(options, name) is not None:
            raise UserError(f"{flag(name)} does not apply to {arch}")
    for name in _SHAPING if options.init else ():
        if getattr(options, name) is not None:
            raise UserError(f"{flag(name)} does not apply with --init, whose model stays as it was built")


def make_recipe(arch: str, task: Task, options: TrainOptions, device: torch.device) -> Recipe:
    preset = dict((_PAPER if options.preset == "paper" else _CPU)[arch])
    if options.batch_words or options.batch_sentences:  # either replaces the preset's limit, of whichever kind
        preset |= asdict(Batching())
    if options.init:  # the paper retrains its tagger at a tenth of the first rate
        preset |= {"learning_rate": preset["learning_rate"] / 10, "epochs": -(-preset["epochs"] // 4)}
    values = preset | {name: value for name, value in asdict(options).items() if value is not None}
    values |= {"arch": arch, "task": task, "bf16": use_bf16(options.precision, device)}
    values.setdefault("eval_every", values["epochs"] if options.defends_late else max(values["epochs"] // 8, 1))
    return Recipe(_pick(ModelConfig, values), _pick(Schedule, values), _pick(Batching, values))


def _pick(kind: Any, values: dict[str, Any]) -> Any:
    return kind(**{field.name: values[field.name] for field in fields(kind) if field.name in values})


def use_bf16(precision: str, device: torch.device) -> bool:
    if precision == "bf16":
        require_bf16(device)
    if precision != "auto":
        return precision == "bf16"
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
