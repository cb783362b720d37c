"""From logits to tags to verdicts, on the victim's device.

Tags are IOB2 codes: 0 is O, and entity type t (from 1) has 2t - 1 for B and 2t for I. Raw codes also have 0 for O, and
l + 1 for any other label l. A margin is how far the logits are from giving another answer; it is NaN where they are not
finite, which no threshold lets through.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from structattack.kernels.splice import Words


@dataclass(frozen=True, slots=True)
class Scheme:
    """What each of a model's labels means, whatever its tagging scheme."""

    type: Tensor  # [labels]: 0 for O
    opens: Tensor  # [labels]: B, S or U
    closes: Tensor  # [labels]: E, L, S or U


def best_labels(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Each word's label and its lead over the runner-up."""
    best, labels = logits.max(1)
    second = logits.scatter(1, labels[:, None], -torch.inf).amax(1)
    return labels, torch.where(best.isfinite(), best - second, torch.nan)


def decode(labels: Tensor, margins: Tensor, row: Tensor, scheme: Scheme) -> tuple[Tensor, Tensor]:
    """Decode leniently, as conlleval does. Whether a word is B or I hangs on its left neighbour's margin too."""
    types = scheme.type.index_select(0, labels)
    follows = row == row.roll(1)
    follows[:1] = False
    follows &= types > 0
    follows &= ~scheme.opens.index_select(0, labels)
    inside = follows & (types == types.roll(1)) & ~scheme.closes.index_select(0, labels).roll(1)
    tags = (2 * types - 1 + inside).clamp_(min=0)
    return tags, torch.where(follows, torch.minimum(margins, margins.roll(1)), margins)


def raw_codes(labels: Tensor, scheme: Scheme) -> Tensor:
    return ((labels + 1) * (scheme.type.index_select(0, labels) > 0)).int()


def narrowed(tags: Tensor, words: Words, free: Tensor, watched: Tensor) -> Tensor:
    """`free`, emptied for the rows in which a watched word is O."""
    outside = (_within(words, watched) & (tags == 0)).to(tags.dtype)
    return free * (tags.new_zeros(len(free)).index_add_(0, words.row, outside) == 0)[:, None]


def judge(
    tags: Tensor, margins: Tensor, expected: Tensor, words: Words, free: Tensor, watched: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """For each row: whether a tag is not as expected, the margin of that verdict, and the least margin of any word.

    Positions in `free` [rows, 2] may change. Of those, the ones in `watched` still count toward the verdict's margin,
    because a later pass is compared with them.
    """
    fixed = ~_within(words, free)
    rows = len(free)
    hit = tags.new_zeros(rows).index_add_(0, words.row, (fixed & (tags != expected)).to(tags.dtype)) > 0
    margins = margins.nan_to_num(nan=-1.0, posinf=torch.inf)  # atomic minima do not carry NaN on every device
    deciding = torch.where(fixed | _within(words, watched), margins, torch.inf)
    least = _row_minimum(margins, words.row, rows)
    broken = least < 0
    verdict = _row_minimum(deciding, words.row, rows)
    return hit & ~broken, verdict.masked_fill_(broken, torch.nan), least.masked_fill_(broken, torch.nan)


def _within(words: Words, span: Tensor) -> Tensor:
    low, high = span.index_select(0, words.row).unbind(1)
    return (words.position >= low) & (words.position < high)


def _row_minimum(values: Tensor, row: Tensor, rows: int) -> Tensor:
    return values.new_full((rows,), torch.inf).scatter_reduce_(0, row, values, "amin")
