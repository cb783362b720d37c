"""What defines a model, apart from its vocabulary and weights."""

from dataclasses import dataclass
from typing import Literal

Task = Literal["parse", "pos", "ner"]


@dataclass(frozen=True)
class ModelConfig:
    """Sizes. An architecture ignores those of parts that it lacks, and a dimension of 0 leaves an embedding out."""

    arch: str
    task: Task
    word_dim: int = 100
    spelling_dim: int = 100  # affixes, shape and case
    char_dim: int = 0  # filters of the character CNN
    hidden: int = 192  # each direction of the BiLSTM
    layers: int = 2
    mlp_dim: int = 256  # the layer that scores arcs, transitions or tags
    relation_dim: int = 64
    dropout: float = 0.3
    word_dropout: float = 1.0  # a: in training, a word seen n times is unknown with probability a / (a + n)
    part_dropout: float = 0.0  # how often a word loses its whole embedding, spelling or characters, each by itself
