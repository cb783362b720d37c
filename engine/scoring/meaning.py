"""BERTScore (Zhang et al., 2020): raw F1, with no IDF weights and no rescaling."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from structattack.engine.scoring.encoding import batches, token_ids
from structattack.kernels.precision import true_fp32

# The layers that BERTScore's authors chose.
LAYERS = {
    "roberta-large": 17,
    "roberta-base": 10,
    "distilroberta-base": 5,
    "xlm-roberta-base": 9,
    "bert-base-uncased": 9,
    "bert-base-multilingual-cased": 9,
    "bert-base-chinese": 8,
    "distilbert-base-uncased": 5,
}
_PAIRS = 256  # embedded at a time


class Meaning:
    """`model` is an encoder cut off after the wanted layer."""

    gives = frozenset({"similarities"})

    def __init__(self, model: Any, tokenizer: Any, limit: int) -> None:
        self._model, self._tokenizer, self._limit = model, tokenizer, limit

    @true_fp32()
    def similarities(self, pairs: list[tuple[str, str]]) -> list[float | None]:
        """None where either text is empty or too long. Each distinct text of a group of pairs is embedded once."""
        scores: list[float | None] = []
        for low in range(0, len(pairs), _PAIRS):
            group = pairs[low : low + _PAIRS]
            vectors = self._embed(list({text: None for pair in group if pair[0] != pair[1] for text in pair}))
            scores += [1.0 if a == b else _f1(vectors.get(a), vectors.get(b)) for a, b in group]
        return scores

    def _embed(self, texts: list[str]) -> dict[str, Tensor]:
        rows = token_ids(self._tokenizer, [text.strip() for text in texts], self._limit)
        vectors: dict[str, Tensor] = {}
        for bucket, ids, mask in batches(self._model, rows):
            states = F.normalize(self._model(input_ids=ids, attention_mask=mask).last_hidden_state, dim=2).cpu()
            vectors |= {texts[row]: state[: len(rows[row])] for row, state in zip(bucket, states, strict=True)}
        return vectors


def _f1(a: Tensor | None, b: Tensor | None) -> float | None:
    """The two special tokens can be matched, but their own matches do not count."""
    if a is None or b is None or min(len(a), len(b)) <= 2:
        return None
    cosines = a @ b.T
    precision, recall = cosines[1:-1].amax(1).mean(), cosines[:, 1:-1].amax(0).mean()
    return float(2 * precision * recall / (precision + recall))
