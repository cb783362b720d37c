"""Every ViBA candidate of a block as one index table, each sentence's in the order in which they are tried.

Positions are indices into the block's pool. A candidate is a distinct sequence of words: entities that share a
boundary word share its candidates, and inserting a word before or after its own copy is one candidate.
"""

from dataclasses import dataclass

import numpy as np

from structattack.engine.attacks.block import Block
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.results import Status
from structattack.engine.attacks.viba_order import order_candidates
from structattack.engine.victims.protocol import offsets, ranges


@dataclass(frozen=True, slots=True)
class Boundaries:
    """The predicted entities, and each sentence's distinct first and last words of them."""

    entity_start: np.ndarray  # [entities]
    entity_end: np.ndarray
    entity_sentence: np.ndarray
    word: np.ndarray  # [boundaries]
    sentence: np.ndarray
    owners: np.ndarray  # the boundaries' entities, back to back
    first_owner: np.ndarray  # [boundaries + 1]


@dataclass(frozen=True, slots=True)
class Table:
    boundaries: Boundaries
    bounds: np.ndarray  # [sentences + 1]
    boundary: np.ndarray  # [candidates]
    position: np.ndarray  # the word before which, or in whose place, the boundary goes
    last: np.ndarray  # the last position that gives the same words
    masks: np.ndarray  # how many of the boundary's entities to mask, one pass each
    status: np.ndarray  # [sentences]: an index into STATUSES, for a sentence that none of its candidates breaks


STATUSES: tuple[Status, ...] = ("no_entity", "no_position", "too_long", "resisted", "budget")


def find_boundaries(block: Block) -> Boundaries:
    clean, pool = block.clean, block.pool
    if block.raw:  # an entity is a whole run of labels other than O
        inside = (clean > 0) & (np.roll(clean, 1) > 0)
        inside[pool.bounds] = False
    else:
        inside = (clean > 0) & (clean % 2 == 0)
    start = np.flatnonzero((clean > 0) & ~inside)
    end = np.flatnonzero((clean[:-1] > 0) & ~inside[1:]) + 1
    sentence = np.searchsorted(pool.bounds, start, "right") - 1

    two = np.flatnonzero(pool.word_ids[start] != pool.word_ids[end - 1])
    entity, word = np.concatenate([np.arange(len(start)), two]), np.concatenate([start, end[two] - 1])
    in_order = np.argsort(word)
    entity, word = entity[in_order], word[in_order]
    # A boundary is named by its first occurrence: word ids depend on what a worker has seen before.
    _, first, same = np.unique(sentence[entity] << 32 | pool.word_ids[word], return_index=True, return_inverse=True)
    distinct, owners = np.unique(first[same], return_counts=True)
    by_boundary = np.argsort(first[same], kind="stable")
    return Boundaries(
        start, end, sentence, word[distinct], sentence[entity[distinct]], entity[by_boundary], offsets(owners)
    )


def build_table(block: Block, options: AttackOptions) -> Table:
    pool, found = block.pool, find_boundaries(block)
    sentences = len(block.sentences)
    free = _free_positions(block, found, options.safety_distance)
    first_free = np.searchsorted(free, pool.bounds)
    choices = np.diff(first_free)[found.sentence]
    boundary = np.repeat(np.arange(len(found.word)), choices)
    position = free[ranges(first_free[found.sentence], choices)]

    repeats = pool.word_ids[position] == pool.word_ids[found.word][boundary]
    if options.edit == "replace":
        kept = np.flatnonzero(~repeats)
        last = position[kept]
    else:
        same = repeats[:-1] & (position[1:] == position[:-1] + 1) & (boundary[1:] == boundary[:-1])
        kept = np.flatnonzero(np.concatenate([[True], ~same])[: len(position)])
        last = position[np.append(kept[1:], len(position))[: len(kept)] - 1]
    boundary, position = boundary[kept], position[kept]

    status = np.zeros(sentences, np.int8)
    status[found.sentence] = STATUSES.index("no_position")
    status[found.sentence[boundary]] = STATUSES.index("too_long")
    room = pool.limit - pool.sizes[found.sentence] - pool.pieces(found.word, 1)
    fits = room[boundary] + (pool.pieces(position, 1) if options.edit == "replace" else 0) >= 0
    boundary, position, last = boundary[fits], position[fits], last[fits]
    sentence = found.sentence[boundary]
    status[sentence] = STATUSES.index("resisted")

    order = order_candidates(block, options, found.word, found.sentence, boundary, position)
    boundary, position, last = boundary[order], position[order], last[order]
    masks = np.diff(found.first_owner)[boundary]
    bounds = offsets(np.bincount(sentence, minlength=sentences))
    if options.budget is not None:
        spent = offsets(1 + masks)
        left = options.budget - 1 - (spent[:-1] - spent[bounds[sentence]])  # before each candidate
        status[sentence[left < 1 + masks]] = STATUSES.index("budget")
        paid = left > 0
        boundary, position, last, masks = boundary[paid], position[paid], last[paid], np.minimum(masks, left - 1)[paid]
        bounds = offsets(np.bincount(sentence[paid], minlength=sentences))
    return Table(found, bounds, boundary, position, last, masks, status)


def _free_positions(block: Block, found: Boundaries, distance: int) -> np.ndarray:
    bounds, words = block.pool.bounds, block.pool.masks
    low = np.maximum(found.entity_start - distance, bounds[found.entity_sentence])
    high = np.minimum(found.entity_end + distance, bounds[found.entity_sentence + 1])
    covered = np.cumsum(np.bincount(low, minlength=words + 1) - np.bincount(high, minlength=words + 1))
    return np.flatnonzero(covered[:words] == 0)
