"""The values behind `--preset`, and their merging with the options."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from structattack.engine.training.attacker.options import AttackerOptions

PRETRAIN_SENTENCES = 32  # in a batch
_PAPER_EPOCHS = 3

# The aims are measured by the small scorers, and leave a margin for the large ones by which runs are judged.
_DEFAULT: dict[str, Any] = {
    "steps": 1000,
    "pretrain_steps": 60,
    "batch_sentences": 24,
    "scored_share": 0.25,
    "samples": 8,
    "learning_rate": 5e-4,
    "hidden": 96,
    "layers": 1,
    "masked_lm": "distilbert/distilroberta-base",
    "fluency_model": "distilbert/distilgpt2",
    "meaning_model": "distilbert/distilroberta-base",
    "meaning_layer": 2,
    "unknown_weight": 0.0,
    "kl_weight": 0.004,
    "bertscore": 0.952,
}
# From the appendix of "Adversarial Attack and Defense of Structured Prediction Models"; batch sizes from its text.
_PAPER: dict[str, Any] = {
    "samples": 1,
    "scored_share": 1.0,
    "layers": 3,
    "fluency_model": "openai-community/gpt2",
    "meaning_model": "FacebookAI/roberta-large",
    "fluency_weight": 0.001,
    "kl_weight": 0.0,
}
_PRESETS = {
    ("default", "parse"): _DEFAULT | {"perplexity_ratio": 1.08},
    ("default", "pos"): _DEFAULT | {"perplexity_ratio": 0.95},
    ("paper", "parse"): _PAPER
    | {"hidden": 1024, "batch_sentences": 16, "learning_rate": 2e-5, "meaning_weight": 100.0, "unknown_weight": 500.0},
    ("paper", "pos"): _PAPER
    | {"hidden": 512, "batch_sentences": 64, "learning_rate": 5e-5, "meaning_weight": 30.0, "unknown_weight": 0.0},
}


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a training's result, apart from its data and its victim and references."""

    preset: str
    task: str
    seed: int
    steps: int
    pretrain_steps: int
    batch_sentences: int
    samples: int
    scored_share: float
    learning_rate: float
    max_words: int
    hidden: int
    layers: int
    masked_lm: str | None
    fluency_model: str
    meaning_model: str
    meaning_layer: int | None
    structure_weight: float
    fluency_weight: float | None  # None adapts
    meaning_weight: float | None
    unknown_weight: float
    kl_weight: float
    perplexity_ratio: float | None
    bertscore: float | None
    precision: str


def make_recipe(options: AttackerOptions, task: str, sentences: int) -> Recipe:
    given = {name: value for name, value in asdict(options).items() if value is not None}
    values: dict[str, Any] = _PRESETS[options.preset, task] | given | {"task": task}
    if options.meaning_model:
        values["meaning_layer"] = options.meaning_layer
    values.setdefault("steps", -(-_PAPER_EPOCHS * sentences // values["batch_sentences"]))
    values.setdefault("pretrain_steps", -(-_PAPER_EPOCHS * sentences // PRETRAIN_SENTENCES))
    return Recipe(**{field.name: values.get(field.name) for field in fields(Recipe)})  # type: ignore[arg-type]
