"""The order in which a sentence's candidates are tried. It changes no status, only how soon a hit comes.

Whether a boundary word can break a sentence matters more than where it goes, so the boundaries take turns. Each starts
beside capitalised words and at the end, where a new word most often joins or splits a name, and scatters its other
positions. Only the words and the clean tags are used: logits vary with precision, and the order must not.
"""

from itertools import chain

import numpy as np

from structattack.engine.attacks.block import Block, row_seeds
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.results import breaks_entity
from structattack.engine.victims.protocol import offsets, ranges

# What a position is worth, rounded from a logistic fit to the hits of two victims on development sentences.
_AT_CAPITAL, _AFTER_CAPITAL, _AT_END, _BEFORE_ENTITY = 75, 43, 43, 16
_SCATTER = 64
_GOLDEN = 0x9E37  # of 2**16: neighbouring positions land far apart


def order_candidates(
    block: Block,
    options: AttackOptions,
    word: np.ndarray,
    owner: np.ndarray,
    boundary: np.ndarray,
    position: np.ndarray,
) -> np.ndarray:
    """`word` and `owner` are each boundary's word and sentence. The candidates come by boundary, then by position."""
    pool, sentence, attacked = block.pool, owner[boundary], np.unique(owner)
    words = list(chain.from_iterable(block.sentences[i].tokens for i in attacked.tolist()))
    capital = _by_word(block, attacked, np.fromiter([token[:1].isupper() for token in words], bool, len(words)))
    worth = _AT_CAPITAL * capital
    worth[1:] += _AFTER_CAPITAL * capital[:-1]
    worth[pool.bounds[:-1]] = _AT_CAPITAL * capital[pool.bounds[:-1]]
    worth[pool.bounds[1:] - 1] += _AT_END

    seeds = row_seeds(options.seed, np.array([block.results[i]["index"] for i in owner.tolist()], np.int64))
    phase = (seeds >> np.uint64(48)).astype(np.int64) + (word - pool.bounds[owner]) * _GOLDEN * 5
    scatter = (((position - pool.bounds[sentence]) * _GOLDEN + phase[boundary]) & 0xFFFF) * _SCATTER >> 16
    score = worth[position] + _BEFORE_ENTITY * (position < word[boundary]) + scatter  # under 256
    best_first = np.argsort(boundary << 8 | 255 - score, kind="stable")

    turn = np.empty_like(best_first)
    turn[best_first] = np.arange(len(boundary)) - offsets(np.bincount(boundary, minlength=len(word)))[boundary]
    rank = turn << 8 | 255 - score
    if options.budget is None:  # so that gold tags never change a status
        rank |= _breaks_gold(block, attacked, options)[position] << 31
    return np.argsort(sentence << 32 | rank, kind="stable")


def _by_word(block: Block, sentences: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The values of some sentences' words, spread over the pool."""
    bounds, spread = block.pool.bounds, np.zeros(block.pool.masks, np.int64)
    spread[ranges(bounds[sentences], bounds[sentences + 1] - bounds[sentences])] = values
    return spread


def _breaks_gold(block: Block, sentences: np.ndarray, options: AttackOptions) -> np.ndarray:
    """For each word of the pool, whether an edit there falls inside a gold entity."""
    golds = {i: tags for i in sentences.tolist() if (tags := block.sentences[i].tags)}
    tags = list(chain.from_iterable(golds.values()))
    breaks = {tag: breaks_entity([tag], {"op": options.edit, "position": 0, "token": ""}) for tag in set(tags)}
    flags = np.fromiter(map(breaks.__getitem__, tags), bool, len(tags))
    return _by_word(block, np.fromiter(golds, np.int64, len(golds)), flags)
