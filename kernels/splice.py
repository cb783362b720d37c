"""Turn index tables into packed batches by tensor arithmetic, with no host synchronisation.

A pool holds the words of many sentences back to back. A row of a batch is a few segments of that pool, so an
insertion is three segments, and the same with an entity masked is five. Every size comes from the host.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, slots=True)
class Pieces:
    """A tokenized pool, on the device."""

    ids: Tensor  # [pieces]: the words' pieces, then the special tokens that open and close a sentence
    first: Tensor  # [words + 1]: where each word starts in `ids`
    opening: int  # how many special tokens open a sentence
    closing: int


@dataclass(frozen=True, slots=True)
class Words:
    """The words of a batch whose tags are wanted, row after row."""

    row: Tensor  # [words]
    position: Tensor  # [words]: in the spliced sentence
    segment: Tensor  # [words]: flat index into the [rows, segments] tables
    source: Tensor  # [words]: in the pool


@dataclass(frozen=True, slots=True)
class Batch:
    """Sentences back to back with no padding, shortest first."""

    ids: Tensor  # [tokens]
    positions: Tensor  # [tokens]: from 0 in each row
    rows: Tensor  # [tokens]
    bounds: Tensor  # [rows + 1]
    read: Tensor  # [words]: each wanted word's first piece
    lengths: np.ndarray  # [rows], on the host


def ranges(starts: Tensor, counts: Tensor, total: int) -> tuple[Tensor, Tensor]:
    """The concatenation of arange(start, start + count), and for each item the range that it belongs to."""
    owner = torch.repeat_interleave(counts, output_size=total)
    shift = starts - (counts.cumsum(0) - counts)
    return shift.index_select(0, owner) + torch.arange(total, device=starts.device), owner


def select_words(starts: Tensor, counts: Tensor, window: Tensor, total: int) -> Words:
    """The `total` words of rows `starts, counts` [rows, segments] whose positions lie in `window` [rows, 2]."""
    ends = counts.cumsum(1)
    begins = ends - counts
    low = torch.maximum(begins, window[:, :1])
    wanted = (torch.minimum(ends, window[:, 1:]) - low).clamp_(min=0)
    position, segment = ranges(low.flatten(), wanted.flatten(), total)
    source = position + (starts - begins).flatten().index_select(0, segment)
    return Words(segment // starts.shape[1], position, segment, source)


def pack(pieces: Pieces, starts: Tensor, counts: Tensor, words: Words, lengths: np.ndarray) -> Batch:
    """Splice the rows' pieces between the special tokens. `lengths` counts those too."""
    rows, segments = starts.shape
    total = int(lengths.sum())
    source = starts.new_empty(rows, segments + 2)
    size = torch.empty_like(source)
    source[:, 1:-1] = pieces.first[starts]
    size[:, 1:-1] = pieces.first[starts + counts] - source[:, 1:-1]
    source[:, 0], size[:, 0] = len(pieces.ids) - pieces.closing - pieces.opening, pieces.opening
    source[:, -1], size[:, -1] = len(pieces.ids) - pieces.closing, pieces.closing

    index, owner = ranges(source.flatten(), size.flatten(), total)
    row = owner // (segments + 2)
    ends = size.flatten().cumsum(0).view_as(size)
    bounds = torch.nn.functional.pad(ends[:, -1], (1, 0))
    shift = (ends - size - source)[:, 1:-1].flatten()
    return Batch(
        ids=pieces.ids.index_select(0, index),
        positions=torch.arange(total, device=starts.device) - bounds.index_select(0, row),
        rows=row,
        bounds=bounds,
        read=pieces.first.index_select(0, words.source) + shift.index_select(0, words.segment),
        lengths=lengths,
    )


def pad(batch: Batch, pad_id: int, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """Ids and attention mask [rows, width], and where `batch.read` lies in them, flattened."""
    slots = batch.rows * width + batch.positions
    ids = batch.ids.new_full((len(batch.lengths) * width,), pad_id).index_copy_(0, slots, batch.ids)
    mask = torch.zeros_like(ids).index_fill_(0, slots, 1)
    return ids.view(-1, width), mask.view(-1, width), slots.index_select(0, batch.read)
