"""The steps that every victim shares: move a table to the device, judge there, and bring the verdicts back."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from structattack.engine.data.schemes import split_label
from structattack.engine.victims.protocol import Launch, Reply, Splices, offsets
from structattack.engine.victims.tagset import TagSet
from structattack.kernels.judge import Scheme, decode, judge, narrowed, raw_codes
from structattack.kernels.splice import Words


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Without waiting for the device."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def scheme_of(tagset: TagSet, device: torch.device) -> Scheme:
    parts = [split_label(label) for label in tagset.labels]
    types = [0 if prefix == "O" else tagset.types.index(kind) + 1 for prefix, kind in parts]
    return Scheme(
        type=torch.tensor(types, dtype=torch.int32, device=device),
        opens=torch.tensor([prefix in "BS" for prefix, _ in parts], device=device),
        closes=torch.tensor([prefix in "ES" for prefix, _ in parts], device=device),
    )


class Table(NamedTuple):
    """The rows of `Splices`, on the device."""

    starts: Tensor
    counts: Tensor
    shifts: Tensor  # from a word's place in the pool to its place among the expected tags
    window: Tensor
    free: Tensor
    watched: Tensor
    raw: bool = False

    @staticmethod
    def of(splices: Splices, rows: np.ndarray, device: torch.device) -> "Table":
        part = splices[rows]
        columns = [part.starts, part.counts, part.origins - part.starts, part.window, part.free, part.watched]
        flat = upload(np.concatenate([column.ravel() for column in columns]), device)
        starts, counts, shifts, window, free, watched = (
            piece.view(len(rows), -1) for piece in flat.split([column.size for column in columns])
        )
        return Table(starts, counts, shifts, window, free, watched, splices.raw)


def verdicts(
    labels: Tensor, margins: Tensor, words: Words, table: Table, expected: Tensor, scheme: Scheme
) -> tuple[Tensor, ...]:
    """The tags, margins, hit, margin and least of a `Reply`."""
    if table.raw:
        tags = raw_codes(labels, scheme)
        free = narrowed(tags, words, table.free, table.watched)
    else:
        (tags, margins), free = decode(labels, margins, words.row, scheme), table.free
    wanted = expected.index_select(0, words.source + table.shifts.flatten().index_select(0, words.segment))
    return tags.to(torch.int16), margins, *judge(tags, margins, wanted, words, free, table.watched)


def download(batches: list[tuple[Tensor, ...]], splices: Splices, order: np.ndarray, exact: bool) -> Launch:
    """Queue the copy of all batches' verdicts, whose rows are in `order`. Only `collect` waits."""
    parts = [torch.cat(part) if len(part) > 1 else part[0] for part in zip(*batches, strict=True)]
    copied = None
    if parts[0].is_cuda:
        parts = [part.to("cpu", non_blocking=True) for part in parts]
        copied = torch.cuda.Event()
        copied.record()

    def collect() -> Reply:
        if copied:
            copied.synchronize()
        tags, margins, *by_row = (part.numpy() for part in parts)
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        hit, margin, least = (column[place] for column in by_row)
        at = offsets(splices.words[order])[place]
        return Reply(tags, margins, at, hit, margin, least, solid=np.full(len(order), exact))

    return Launch(copied.query if copied else lambda: True, collect)
