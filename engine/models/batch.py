"""Padded batches, and the grouping of sentences that keeps their padding small."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

IGNORE = -100  # a target that no loss counts; cross_entropy's default


@dataclass(slots=True)
class Batch:
    """B sentences of 1 to T words, V of them distinct. Spelling is embedded once for each distinct word."""

    lengths: Tensor  # [B]
    mask: Tensor  # [B, T], True on words
    index: Tensor  # [B, T] into the distinct words
    words: Tensor  # [B, T] word ids
    spelling: Tensor  # [V, features]
    chars: Tensor  # [V, characters]
    # Targets are [B, T], with IGNORE in the padding and wherever the annotation is missing or unknown.
    tags: Tensor
    heads: Tensor
    relations: Tensor
    perturbation: Tensor | None = None  # [B, T, word_dim], added to the word embeddings


def pad(rows: Sequence[Sequence[int]], width: int, fill: int, device: torch.device) -> Tensor:
    table = np.full((len(rows), width), fill, dtype=np.int64)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(table).to(device)


def length_buckets(
    lengths: Sequence[int],
    max_words: int | None,
    max_sentences: int | None = None,
    order: Iterable[int] | None = None,
) -> list[list[int]]:
    """Group indices by length, with at most `max_words` a group once padded. Equal lengths stay in `order`.

    Empty sentences are left out, and one that is over the limit by itself is a group of one.
    """
    buckets: list[list[int]] = []
    for index in sorted(range(len(lengths)) if order is None else order, key=lengths.__getitem__):
        if not lengths[index]:
            continue
        size = len(buckets[-1]) + 1 if buckets else 0
        if not size or (max_words and size * lengths[index] > max_words) or (max_sentences and size > max_sentences):
            buckets.append([])
        buckets[-1].append(index)
    return buckets
