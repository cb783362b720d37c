"""The options of `structattack tables`. The command line's help imports this file, so it imports no heavy library."""

from dataclasses import dataclass
from typing import Literal, get_args

from structattack.engine.attacks.options import DEFAULT_ENCODER, AttackOptions, Level
from structattack.engine.errors import UserError
from structattack.engine.option import option, require_at_least, require_one_of
from structattack.engine.runtime.options import RunOptions
from structattack.engine.training.options import DEFENCE_OPTIONS, TrainOptions

DEFENCES = ("mixed", *DEFENCE_OPTIONS)


@dataclass(frozen=True)
class TablesOptions:
    only: list[str] | None = option(None, "Build this table; by default all. Repeatable.")
    victim: list[str] | None = option(None, "A trained victim, so that none is trained. Repeatable for viba.")
    trained: list[str] | None = option(None, "STEP=FOLDER: a trained model or attacker for that step. Repeatable.")
    limit: int | None = option(None, "Attack a seeded random sample of this many test sentences.")
    seed: int = option(0, "The seed of the samples, the attacks and the attackers.")
    seeds: int = option(3, "How many trainings, with seeds from 0, where a table averages over them.")
    epochs: int | None = option(None, "Of each model that is trained from the start; by default the preset's.")
    learning_rate: float | None = option(None, "Of each model that is trained from the start.")
    mix_sources: int | None = option(None, "How many training sentences to attack for examples to mix in.")
    max_mixed: int | None = option(None, "The most examples to mix in; for structured, by default the paper's.")
    masked_lm: str | None = option(None, "The model that proposes words to our attacker, RockNER and CLARE.")
    gpus: int | None = option(None, "Ray actors for each attack and attacker, one for each GPU.")
    workers: int | None = option(None, "Ray actors on CPUs for each attack and attacker.")

    def __post_init__(self) -> None:
        require_at_least(self, 1, "limit", "seeds", "mix_sources", "max_mixed")
        self.training(self.seed)
        RunOptions(gpus=self.gpus, workers=self.workers)

    def training(self, seed: int) -> TrainOptions:
        return TrainOptions(seed=seed, epochs=self.epochs, learning_rate=self.learning_rate)


@dataclass(frozen=True)
class StructuredOptions:
    task: Literal["parse", "pos"] = option("parse", "Dependency parsing, or POS tagging.")
    references: tuple[str, str] | None = option(None, "Trained models B and C, so that none is trained.")
    judge: str | None = option(None, "A fourth model, asked about the words where B and C agree against the victim.")
    attacker: str | None = option(None, "A trained default attacker.")
    paper_attacker: str | None = option(None, "An attacker trained with --preset paper.")
    steps: int | None = option(None, "Steps of reinforcement for each attacker that is trained here.")
    pretrain_steps: int | None = option(None, "Steps of pretraining for each attacker that is trained here.")
    attacker_hidden: int | None = option(None, "The width of each attacker that is trained here.")
    reward_fluency_model: str | None = option(None, "Their reward's model for perplexity; by default the preset's.")
    reward_meaning_model: str | None = option(None, "Their reward's model for BERTScore; by default the preset's.")
    samples: int = option(16, "The N of the rows that keep the best of N.")
    fluency_model: str = option(AttackOptions.fluency_model, "The tables' model for perplexity, or none.")
    meaning_model: str = option(AttackOptions.meaning_model, "The tables' model for BERTScore, or none.")
    unseen: str | None = option(None, "training: text that no model has seen, for the paper's two controls.")
    mix_samples: int = option(1, "training: our examples are each the best of this many.")
    retrain_epochs: int | None = option(None, "training: epochs of each retraining.")
    retrain_rate: float | None = option(None, "training: the learning rate of each retraining.")
    fresh_limit: int | None = option(None, "training: test sentences in a fresh attack; by default --limit.")
    fresh_samples: int = option(8, "training: a fresh attack keeps the best of this many against the new model.")
    fresh_steps: int | None = option(None, "training: train a new attacker this long against each new model.")
    human_sentences: int = option(50, "humans: sentences from each method.")

    def __post_init__(self) -> None:
        require_one_of(self, "task", ("parse", "pos"))
        require_at_least(self, 1, "steps", "pretrain_steps", "attacker_hidden")
        require_at_least(self, 2, "samples")
        require_at_least(self, 1, "mix_samples", "retrain_epochs", "human_sentences")
        require_at_least(self, 1, "fresh_limit", "fresh_samples", "fresh_steps")
        if self.retrain_rate is not None and not self.retrain_rate > 0:
            raise UserError("--retrain-rate must be above 0.")


@dataclass(frozen=True)
class VibaOptions:
    corpus: str | None = option(None, "The corpus's name in folders and headings; by default its folder's.")
    encoder: list[str] | None = option(None, "An encoder to fine-tune into a victim. Repeatable.")
    similarity_model: str = option(DEFAULT_ENCODER, "The sentence encoder for similarity, or none.")
    easr_limit: int | None = option(None, "easr: test sentences; by default --limit.")
    clare_limit: int | None = option(None, "baselines: test sentences for CLARE; by default --limit.")
    level: Level = option("full", "What RockNER changes.")
    gazetteer: str | None = option(None, "RockNER's names, as a list or a labelled corpus; by default --dev.")
    defence_encoder: str | None = option(None, "defences and ours: the encoder; by default the first --encoder.")
    defence: list[str] | None = option(None, f"defences: {', '.join(DEFENCES)}; by default all. Repeatable.")
    cut_probability: list[float] | None = option(None, "defences: Boundary Cut's p; by default 0.5. Repeatable.")

    def __post_init__(self) -> None:
        require_at_least(self, 1, "easr_limit", "clare_limit")
        require_one_of(self, "level", get_args(Level))
        if unknown := set(self.defence or ()) - set(DEFENCES):
            raise UserError(f"--defence must be one of {', '.join(DEFENCES)}, not {min(unknown)!r}.")
        for probability in self.cut_probability or ():
            TrainOptions(defence=["cut-input"], cut_probability=probability)
