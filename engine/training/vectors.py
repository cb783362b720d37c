"""Pretrained word vectors in GloVe's or word2vec's text format."""

from collections.abc import Container
from pathlib import Path

import numpy as np
import torch

from structattack.engine.data.files import open_bytes
from structattack.engine.errors import UserError
from structattack.engine.models.base import Model
from structattack.engine.models.vocabulary import normal_form

_SCALE = 0.3  # the vectors' standard deviation in the model, whatever it was in the file


def read_vectors(path: Path, wanted: Container[str], extra: int) -> dict[str, np.ndarray]:
    """By normal form: those that are `wanted`, and the first `extra` others. Of a form's spellings the first wins."""
    vectors: dict[str, np.ndarray] = {}
    size = 0
    with open_bytes(path) as (lines, _):
        for number, raw in enumerate(lines, 1):
            try:
                line = raw.decode("utf-8-sig").rstrip("\r\n ").replace("\t", " ")
                if not line:
                    continue
                if not size:
                    first, *rest = line.split(" ")
                    if len(rest) == 1 and first.isdecimal() and rest[0].isdecimal():  # word2vec's header
                        size = int(rest[0])
                        continue
                    size = len(rest)
                word, *values = line.rsplit(" ", size)  # a word may hold spaces
                if not values or len(values) != size or _ends_in_number(word):
                    raise ValueError(f"expected a word and {size or 'some'} numbers")
                form = normal_form(word)
                if form in vectors or (form not in wanted and extra <= 0):
                    continue
                extra -= form not in wanted
                vectors[form] = np.array(values, dtype=np.float32)
                if not np.isfinite(vectors[form]).all():
                    raise ValueError("a number is not finite")
            except ValueError as error:
                raise UserError(f"{path}:{number}: {error}; vectors must be UTF-8 text, a word a line") from None
    if not any(form in wanted for form in vectors):
        raise UserError(f"{path}: has a vector for no word of the training data")
    return vectors


def _ends_in_number(word: str) -> bool:
    """True where the line was longer than a vector, and not a word with a space in it."""
    _, space, last = word.rpartition(" ")
    return bool(space) and "." in last and last.lstrip("-").replace(".", "", 1).isdecimal()


def install_vectors(model: Model, vectors: dict[str, np.ndarray]) -> None:
    """The model's vocabulary must have been built with these words."""
    table = torch.from_numpy(np.stack(list(vectors.values())))
    assert model.embedder.pretrained is not None
    ids = [model.vocabulary.word_id(form) for form in vectors]
    model.embedder.pretrained[ids] = table * (_SCALE / (table.square().mean().sqrt().item() or 1))
