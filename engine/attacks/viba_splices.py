"""ViBA's candidates as segments of the pool, with the tags that each criterion expects."""

import numpy as np

from structattack.engine.attacks.block import Block
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.viba_table import Table
from structattack.engine.victims.protocol import Reply, Splices


def _columns(*columns: np.ndarray | int) -> np.ndarray:
    table = np.empty((np.broadcast(*columns).size, len(columns)), np.int64)
    for i, column in enumerate(columns):
        table[:, i] = column
    return table


def _parts(block: Block, table: Table, candidates: np.ndarray) -> tuple[np.ndarray, ...]:
    """The sentence's start and end, the boundary word, and the first and last position."""
    boundary, bounds = table.boundary[candidates], block.pool.bounds
    sentence, word = table.boundaries.sentence[boundary], table.boundaries.word[boundary]
    return bounds[sentence], bounds[sentence + 1], word, table.position[candidates], table.last[candidates]


def edited(block: Block, table: Table, candidates: np.ndarray, options: AttackOptions) -> Splices:
    """Criterion 1: away from the edit, every word should keep its clean tag."""
    start, end, word, j, last = _parts(block, table, candidates)
    rest, distance = j + (options.edit == "replace"), options.safety_distance
    counts = _columns(j - start, 1, end - rest)
    return Splices(
        stage="edited",
        pool=block.pool,
        starts=_columns(start, word, rest),
        counts=counts,
        window=_columns(0, counts.sum(1)),
        expected=block.clean,
        origins=_columns(start, block.pool.masks, rest),  # the new word is expected to be O, as a mask word is
        free=_columns(last - start - distance, j - start + distance + 1),  # near every position that gives these words
        watched=_columns(j - start, last - start + 1),
        raw=block.raw,
    )


def masked(
    block: Block,
    table: Table,
    wave: np.ndarray,
    rows: np.ndarray,
    entities: np.ndarray,
    unmasked: Reply,
    options: AttackOptions,
) -> Splices:
    """Criterion 2: with the entity masked, the new word should keep the tag that it has in `unmasked`."""
    start, end, word, j, last = _parts(block, table, wave[rows])
    low, high = table.boundaries.entity_start[entities], table.boundaries.entity_end[entities]
    rest, mask, ahead = j + (options.edit == "replace"), block.pool.masks, (low > j)[:, None]
    starts = np.where(ahead, _columns(start, word, rest, mask, high), _columns(start, mask, high, word, rest))
    counts = np.where(
        ahead,
        _columns(j - start, 1, low - rest, high - low, end - high),
        _columns(low - start, high - low, j - high, 1, end - rest),
    )
    before = np.maximum(j - start - 1, 0)  # tagged too, since B or I depends on it
    return Splices(
        stage="masked",
        pool=block.pool,
        starts=starts,
        counts=counts,
        window=_columns(before, last - start + 1),
        expected=unmasked.tags,
        origins=unmasked.at[rows, None] + counts.cumsum(1) - counts,
        free=_columns(before, j - start),
        watched=np.zeros((len(rows), 2), np.int64),
        raw=block.raw,
    )
