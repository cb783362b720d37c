"""Semantic similarity: the cosine between the vectors that a sentence encoder gives two texts."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from structattack.engine.scoring.encoding import batches, token_ids
from structattack.kernels.precision import true_fp32

_PAIRS = 2048  # embedded at a time


class SentenceEncoder:
    """A text's vector is the mean of its tokens' last states, as in sentence-transformers."""

    gives = frozenset({"cosines"})

    def __init__(self, model: Any, tokenizer: Any, limit: int) -> None:
        self._model, self._tokenizer, self._limit = model, tokenizer, limit

    @true_fp32()
    def cosines(self, pairs: list[tuple[str, str]]) -> list[float | None]:
        """None where either text is too long. Each distinct text of a group of pairs is embedded once."""
        found: list[float | None] = []
        for low in range(0, len(pairs), _PAIRS):
            group = pairs[low : low + _PAIRS]
            vectors = self._embed(list({text: None for pair in group for text in pair}))
            found += [float(vectors[a] @ vectors[b]) if a in vectors and b in vectors else None for a, b in group]
        return found

    def _embed(self, texts: list[str]) -> dict[str, Tensor]:
        vectors: dict[str, Tensor] = {}
        for bucket, ids, mask in batches(self._model, token_ids(self._tokenizer, texts, self._limit)):
            states = self._model(input_ids=ids, attention_mask=mask).last_hidden_state
            means = F.normalize((states * mask[..., None]).sum(1)).cpu()
            vectors |= {texts[row]: mean for row, mean in zip(bucket, means, strict=True) if mean.isfinite().all()}
        return vectors
