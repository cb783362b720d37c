"""The options of `train-attacker`. The command line's help imports this file, so it must import no heavy library."""

from dataclasses import dataclass
from typing import Literal, get_args

from structattack.engine.errors import UserError
from structattack.engine.option import option, require_at_least, require_one_of
from structattack.engine.runtime.options import RunOptions
from structattack.engine.victims.options import Device, Task

Precision = Literal["auto", "fp32", "bf16", "int8"]


@dataclass(frozen=True)
class AttackerOptions:
    """None means the preset's value for the task."""

    preset: Literal["default", "paper"] = option("default", "Our editor, or the paper's BiLSTM and plain REINFORCE.")
    task: Task = option("auto", "Whether a spaCy victim parses, as by default, or tags.")
    seed: int = option(0, "The seed of the first weights, the batches and the samples.")
    steps: int | None = option(None, "Updates by reinforcement.")
    pretrain_steps: int | None = option(None, "Updates as a denoiser before that.")
    batch_sentences: int | None = option(None, "Sources in an update.")
    samples: int | None = option(None, "Samples for each source; with 1, the baseline is the mean of earlier rewards.")
    scored_share: float | None = option(None, "The share of the sources whose samples the language models score.")
    learning_rate: float | None = option(None, "Adam's peak learning rate under reinforcement.")
    max_words: int = option(50, "Longer sentences are counted and left out of the training.")
    hidden: int | None = option(None, "The generator's width.")
    layers: int | None = option(None, "Its LSTM layers.")
    masked_lm: str | None = option(None, "The default preset's frozen model, which proposes words.")
    fluency_model: str | None = option(None, "The reward's model for perplexity, or none.")
    meaning_model: str | None = option(None, "The reward's model for BERTScore, or none.")
    meaning_layer: int | None = option(None, "BERTScore's layer; by default its authors' choice for the model.")
    structure_weight: float = option(1.0, "The paper's alpha.")
    fluency_weight: float | None = option(None, "The paper's beta; by default it adapts to --perplexity-ratio.")
    meaning_weight: float | None = option(None, "The paper's gamma; by default it adapts to --bertscore.")
    unknown_weight: float | None = option(None, "The penalty on the share of unknown words.")
    kl_weight: float | None = option(None, "The pull toward the pretrained policy.")
    perplexity_ratio: float | None = option(None, "The outputs' perplexity over the sources' to aim at.")
    bertscore: float | None = option(None, "The mean BERTScore to aim at.")
    precision: Precision = option("auto", "Of the language models in training; auto is the lowest that pays.")
    device: Device = option("auto", "Where the learner computes; by default a GPU if there is one.")
    gpus: int | None = option(None, "Sample and score in this many Ray actors, one for each GPU.")
    workers: int | None = option(None, "Sample and score in this many Ray actors on CPUs.")
    threads: int | None = option(None, "Threads for each worker; by default the cores are shared out.")
    ray_address: str | None = option(
        None, "Join this Ray cluster, HOST:PORT or auto. With --gpus or --workers, the default is RAY_ADDRESS."
    )
    trust_model: bool = option(False, "Let the models run their own code and load unsafe pickles.")
    overwrite: bool = option(False, "Replace the training that the output folder holds.")

    def __post_init__(self) -> None:
        require_one_of(self, "preset", ("default", "paper"))
        require_one_of(self, "precision", get_args(Precision))
        require_one_of(self, "task", get_args(Task))
        require_one_of(self, "device", get_args(Device))
        sizes = "steps", "pretrain_steps", "batch_sentences", "samples", "max_words", "hidden", "layers"
        require_at_least(self, 1, *sizes, "meaning_layer")
        weights = (f"{name}_weight" for name in ("structure", "fluency", "meaning", "unknown", "kl"))
        require_at_least(self, 0, "seed", "learning_rate", "scored_share", "perplexity_ratio", "bertscore", *weights)
        if 0 in (self.learning_rate, self.perplexity_ratio) or (self.bertscore or 0) > 1:
            raise UserError("--learning-rate and --perplexity-ratio must be above 0, and --bertscore 1 at most.")
        if self.preset == "paper" and (self.masked_lm or self.perplexity_ratio or self.bertscore):
            raise UserError("--masked-lm, --perplexity-ratio and --bertscore do not apply to --preset paper.")
        if (self.perplexity_ratio and self.fluency_weight is not None) or (
            self.bertscore and self.meaning_weight is not None
        ):
            raise UserError("A weight that is given stays fixed, so it cannot aim at a figure. Pass one or the other.")
        self.placement()

    def placement(self) -> RunOptions:
        return RunOptions(gpus=self.gpus, workers=self.workers, threads=self.threads, ray_address=self.ray_address)
