"""Feed a transformers model lists of token ids, in batches of like length."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from structattack.engine.models.batch import length_buckets, pad

_BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}


def batches(model: Any, rows: list[list[int]], share: float = 1.0) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    """Each batch's rows, ids and attention mask. Empty rows are left out. `share` shrinks the batches."""
    device = model.device
    for bucket in length_buckets(list(map(len, rows)), int(_BATCH_TOKENS[device.type] * share)):
        lengths = torch.tensor([len(rows[i]) for i in bucket], device=device)
        ids = pad([rows[i] for i in bucket], int(lengths.max()), model.config.pad_token_id or 0, device)
        yield bucket, ids, torch.arange(ids.shape[1], device=device) < lengths[:, None]


def token_ids(tokenizer: Any, texts: list[str], limit: int, opening: tuple[int, ...] = ()) -> list[list[int]]:
    """Empty for a text past the limit: a truncated sentence's score would be another sentence's."""
    rows = tokenizer(texts, add_special_tokens=not opening, verbose=False)["input_ids"] if texts else []
    return [[*opening, *row] if 0 < len(row) <= limit - len(opening) else [] for row in rows]
