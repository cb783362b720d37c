"""Perplexity under a causal language model such as GPT-2."""

from typing import Any

import numpy as np

from structattack.engine.scoring.encoding import batches, token_ids
from structattack.kernels.precision import true_fp32

_BATCH_SHARE = 0.15  # on a CPU, this keeps GPT-2's logits under the 32 MB past which each allocation is mapped afresh


class Fluency:
    gives = frozenset({"losses"})

    def __init__(self, model: Any, tokenizer: Any, limit: int) -> None:
        self._model, self._tokenizer, self._limit = model, tokenizer, limit
        self._opening = (tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id,)

    def losses(self, texts: list[str]) -> list[float | None]:
        """Each text's mean token loss after the start token; its exponential is the perplexity. None if too long."""
        return [float(losses.mean()) if len(losses) else None for losses in self.token_losses(texts)]

    @true_fp32()
    def token_losses(self, texts: list[str]) -> list[np.ndarray]:
        """Empty for a text that is too long."""
        found, rows = [np.zeros(0)] * len(texts), token_ids(self._tokenizer, texts, self._limit, self._opening)
        for bucket, ids, _ in batches(self._model, rows, _BATCH_SHARE):  # no real token looks right, at the padding
            logits = self._model(input_ids=ids[:, :-1], use_cache=False).logits
            logits -= logits.amax(2, keepdim=True)  # in place: these are by far the largest tensors
            wanted = logits.gather(2, ids[:, 1:, None])[..., 0]
            for row, losses in zip(bucket, (logits.exp_().sum(2).log() - wanted).cpu().numpy(), strict=True):
                found[row] = losses[: len(rows[row]) - 1]
        return found

    def token_ends(self, texts: list[str]) -> list[list[int]]:
        """Where in its text each of those tokens ends."""
        encodings = self._tokenizer.backend_tokenizer.encode_batch(texts, add_special_tokens=False)
        return [[end for _, end in encoding.offsets] for encoding in encodings]
