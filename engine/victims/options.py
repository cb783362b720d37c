"""Which model to attack, and how to run it."""

from dataclasses import dataclass
from typing import Literal, get_args

from structattack.engine.option import option, require_at_least, require_one_of

DEFAULT_VICTIM = "dslim/bert-base-NER"

Backend = Literal["torch", "onnx"]
Precision = Literal["auto", "fp32", "int8", "fp16"]
Task = Literal["auto", "parse", "pos"]
Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class VictimOptions:
    victim: str = option(DEFAULT_VICTIM, "A Hub name, a model folder, an .onnx file, spacy:NAME or module:object.")
    tokenizer: str | None = option(None, "The tokenizer's Hub name or folder, if it is not with the model.")
    labels: str | None = option(None, "The victim's labels in output order, if its config lacks them: O,B-PER,...")
    mask_token: str | None = option(None, "The word that masks an entity; by default the mask or unknown token.")
    max_length: int | None = option(None, "The most tokens that the victim takes; by default its own limit.")
    task: Task = option("auto", "Whether a spaCy victim of an attack on structure parses, as by default, or tags.")
    backend: Backend = option("torch", "onnx exports a transformers model once and runs it on ONNX Runtime.")
    precision: Precision = option("auto", "The screen: int8 on a CPU, fp16 on a GPU; fp32 turns it off.")
    trust_model: bool = option(False, "Let the model run its own code and load unsafe pickles.")
    device: Device = option("auto", "Where a run without workers computes; by default a GPU if there is one.")
    batch_tokens: int | None = option(None, "The most tokens in a batch; by default it suits the device.")

    def __post_init__(self) -> None:
        require_at_least(self, 1, "max_length", "batch_tokens")
        require_one_of(self, "task", get_args(Task))
        require_one_of(self, "backend", get_args(Backend))
        require_one_of(self, "precision", get_args(Precision))
        require_one_of(self, "device", get_args(Device))


MACHINE_OPTIONS = ("device", "batch_tokens")  # these may change when a run resumes
