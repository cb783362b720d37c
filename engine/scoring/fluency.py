"""Perplexity under a causal language model such as GPT-2."""

from typing import Any

import torch
import torch.nn.functional as F

from structattack.engine.scoring.encoding import batches, token_ids


class Fluency:
    gives = frozenset({"losses"})

    def __init__(self, model: Any, tokenizer: Any, limit: int) -> None:
        self._model, self._tokenizer, self._limit = model, tokenizer, limit
        self._opening = (tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id,)

    @torch.inference_mode()
    def losses(self, texts: list[str]) -> list[float | None]:
        """Each text's mean token loss after the start token; its exponential is the perplexity. None if too long."""
        found: list[float | None] = [None] * len(texts)
        for bucket, ids, mask in batches(self._model, token_ids(self._tokenizer, texts, self._limit, self._opening)):
            real = mask[:, 1:]  # padding is on the right, where no real token looks
            logits = self._model(input_ids=ids[:, :-1], use_cache=False).logits
            losses = F.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none").view_as(real)
            for row, loss in zip(bucket, ((losses * real).sum(1) / real.sum(1)).tolist(), strict=True):
                found[row] = loss
        return found
