"""The options of a training. The command line's help imports this file, so it must import no heavy library."""

import math
from dataclasses import dataclass
from typing import Literal

from structattack.engine.errors import UserError
from structattack.engine.option import flag, option, require_at_least, require_one_of

Arch = Literal["biaffine", "stackptr", "bist", "bilstm-crf", "loglinear", "window", "transformer"]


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
    seed: int = option(0, "The seed of the first weights, the batches and dropout.")
    epochs: int | None = option(None, "Passes over the training data.")
    learning_rate: float | None = option(None, "AdamW's peak learning rate.")
    weight_decay: float | None = option(None, "AdamW's decay of the weight matrices.")
    batch_words: int | None = option(None, "The most words in a batch, padding included.")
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
        if isinstance(self.mix, str):
            raise UserError("mix must be a list of run folders or files.")
        for name in ("max_mixed", "allow_predicted"):
            if getattr(self, name) and not self.mix:
                raise UserError(f"{flag(name)} needs --mix.")
