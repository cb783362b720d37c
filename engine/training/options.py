"""The options of a training. The command line's help imports this file, so it must import no heavy library."""

import math
from dataclasses import dataclass, fields
from typing import Any, Literal

from structattack.engine.errors import UserError
from structattack.engine.option import flag, option, require_at_least, require_one_of

Arch = Literal["biaffine", "stackptr", "bist", "bilstm-crf", "loglinear", "window", "transformer"]
# Each defence, and the options that tune it.
DEFENCE_OPTIONS = {
    "cut-input": ("cut_probability",),
    "cut-hidden": ("cut_probability",),
    "freelb": ("freelb_steps", "freelb_radius"),
    "asa": ("asa_penalty",),
    "flipout": ("flipout_scale",),
    "reattack": ("reattack_weight", "reattack_candidates", "reattack_after"),
}


@dataclass(frozen=True)
class TrainOptions:
    """None means the preset's value for the architecture."""

    preset: Literal["cpu", "paper"] = option("cpu", "Sizes that suit a CPU, or the papers' own.")
    task: Literal["pos", "ner"] | None = option(
        None, "What a tagger learns; by default entities if the data has them, else POS."
    )
    encoder: str | None = option(None, "For `transformer`: the Hub name or folder of the model to fine-tune.")
    vectors: str | None = option(None, "Pretrained word vectors, in GloVe's or word2vec's text format.")
    max_vectors: int = option(100_000, "How many words outside the training data keep their vector.")
    init: str | None = option(None, "A trained parser's or tagger's folder: go on from its weights, gently.")
    mix: list[str] | None = option(None, "A run folder or a labelled file, whose examples join --train. Repeatable.")
    max_mixed: int | None = option(None, "The most examples to mix in, as a seeded sample.")
    allow_predicted: bool = option(False, "Mix in examples too whose only labels are the victim's clean prediction.")
    defence: list[str] | None = option(None, f"For `transformer`: {', '.join(DEFENCE_OPTIONS)}. Repeatable.")
    cut_probability: float = option(0.5, "cut-input and cut-hidden: how often a boundary word is cut.")
    freelb_steps: int = option(2, "freelb: passes over each batch, with a step of ascent between them.")
    freelb_radius: float = option(0.1, "freelb: the length of a step, and the most by which a sentence moves.")
    asa_penalty: float = option(0.3, "asa: what the adversary pays for the share of pairs that it drops.")
    flipout_scale: float = option(0.1, "flipout: the noise, in standard deviations of each layer's weights.")
    reattack_weight: float = option(8.0, "reattack: the weight of the consistency loss.")
    reattack_candidates: int = option(1, "reattack: edits tried for a sentence at each step; the worst is trained on.")
    reattack_after: float = option(0.5, "reattack: the share of the steps to wait; 0 suits a trained tagger.")
    seed: int = option(0, "The seed of the first weights, the batches and dropout.")
    epochs: int | None = option(None, "Passes over the training data.")
    learning_rate: float | None = option(None, "AdamW's peak learning rate.")
    weight_decay: float | None = option(None, "AdamW's decay of the weight matrices.")
    batch_words: int | None = option(None, "The most words in a batch, padding included; for `transformer`, pieces.")
    batch_sentences: int | None = option(None, "The most sentences in a batch.")
    hidden: int | None = option(None, "Units in each direction of the BiLSTM.")
    layers: int | None = option(None, "Layers of the BiLSTM.")
    dropout: float | None = option(None, "The dropout rate.")
    eval_every: int | None = option(None, "Epochs between scores on dev; by default an eighth of the epochs.")
    precision: Literal["auto", "fp32", "bf16"] = option(
        "auto", "Of the training steps; auto is bf16 on a CPU that has it, else fp32."
    )
    device: str = option("auto", "cpu, cuda or cuda:N; by default a GPU if there is one.")
    overwrite: bool = option(False, "Replace the training that the output folder holds.")

    def __post_init__(self) -> None:
        require_one_of(self, "preset", ("cpu", "paper"))
        require_one_of(self, "precision", ("auto", "fp32", "bf16"))
        if self.task is not None:
            require_one_of(self, "task", ("pos", "ner"))
        require_at_least(self, 1, "epochs", "batch_words", "batch_sentences", "hidden", "layers", "eval_every")
        require_at_least(self, 1, "max_mixed")
        require_at_least(self, 0, "max_vectors", "seed", "learning_rate", "weight_decay", "dropout")
        for name, limit in (("dropout", 1), ("seed", 2**63), ("learning_rate", math.inf), ("weight_decay", math.inf)):
            if (getattr(self, name) or 0) >= limit:
                raise UserError(f"{flag(name)} must be below {limit}, not {getattr(self, name)}.")
        if self.learning_rate == 0:
            raise UserError("--learning-rate must be above 0.")
        for name in ("mix", "defence"):
            if isinstance(getattr(self, name), str):
                raise UserError(f"{name} must be a list, such as [{getattr(self, name)!r}].")
        for name in ("max_mixed", "allow_predicted"):
            if getattr(self, name) and not self.mix:
                raise UserError(f"{flag(name)} needs --mix.")
        if self.max_vectors != TrainOptions.max_vectors and not self.vectors:
            raise UserError("--max-vectors needs --vectors.")
        self._check_defences()

    @property
    def defences(self) -> dict[str, dict[str, Any]]:
        """The chosen defences, each with its settings."""
        return {name: {it: getattr(self, it) for it in DEFENCE_OPTIONS[name]} for name in self.defence or ()}

    @property
    def defends_late(self) -> bool:
        """Whether the first epochs lack a defence, so that only the last may be kept."""
        return "reattack" in (self.defence or ()) and self.reattack_after > 0

    def _check_defences(self) -> None:
        chosen = set(self.defence or ())
        if unknown := chosen - DEFENCE_OPTIONS.keys():
            raise UserError(f"--defence must be one of {', '.join(DEFENCE_OPTIONS)}, not {min(unknown)!r}.")
        require_at_least(self, 1, "freelb_steps", "reattack_candidates")
        for field in fields(self):
            if users := [name for name, tuned in DEFENCE_OPTIONS.items() if field.name in tuned]:
                require_at_least(self, 0, field.name)
                if chosen.isdisjoint(users) and getattr(self, field.name) != field.default:
                    raise UserError(f"{flag(field.name)} needs --defence {' or '.join(users)}.")
        if self.cut_probability > 1:
            raise UserError(f"--cut-probability must be 1 at most, not {self.cut_probability}.")
        if self.reattack_after >= 1:
            raise UserError(f"--reattack-after must be below 1, not {self.reattack_after}.")
        if self.eval_every and self.defends_late:
            raise UserError("--eval-every needs --reattack-after 0: it could keep a model from before the defence.")
