"""Tokenize each distinct word once."""

from collections.abc import Callable
from itertools import chain, pairwise
from typing import Any

import numpy as np

from structattack.engine.victims.protocol import offsets, ranges

# The cache starts again past either of these limits, which keeps memory flat.
_MOST_WORDS, _MOST_CHARACTERS = 1 << 17, 1 << 22
_GROUP_CHARACTERS = 1 << 16  # tokenized at a time, since the tokenizer takes hundreds of bytes for each piece
_CALL = 512  # words in a call to the tokenizer


def pool_words(sentences: list[list[str]], mask_word: str) -> tuple[list[str], np.ndarray]:
    """A pool's words and its sentences' bounds."""
    counts = np.fromiter(map(len, sentences), np.int64, len(sentences))
    return [*chain.from_iterable(sentences), *[mask_word] * int(counts.max(initial=1))], offsets(counts)


def number(words: list[str], numbers: dict[str, int], learn: Callable[[list[str]], None] | None = None) -> np.ndarray:
    """Each word's number. New words are added to `numbers`, and shown to `learn` first."""
    new = list(set(words).difference(numbers))
    if learn and new:
        learn(new)
    numbers.update(zip(new, range(len(numbers), len(numbers) + len(new)), strict=True))
    return np.fromiter(map(numbers.__getitem__, words), np.int64, len(words))


class Lexicon:
    """A fast tokenizer splits pre-split words independently of each other, so their pieces can be cached."""

    def __init__(self, tokenizer: Any) -> None:
        self._backend, self._unknown = tokenizer.backend_tokenizer, tokenizer.unk_token_id
        probe = self._backend.encode(["a"], is_pretokenized=True)
        inside = [i for i, word in enumerate(probe.word_ids) if word is not None]
        self.opening, self.closing = probe.ids[: inside[0]], probe.ids[inside[-1] + 1 :]
        self._forget()

    def encode(self, words: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The words' numbers, their pieces followed by the special tokens, and where each word's pieces start."""
        if len(self._numbers) > _MOST_WORDS or self._characters > _MOST_CHARACTERS:
            self._forget()
        numbers = number(words, self._numbers, self._learn)
        starts = self._first[numbers]
        counts = self._first[numbers + 1] - starts
        specials = np.array(self.opening + self.closing, np.int32)
        return numbers, np.concatenate([self._pieces[ranges(starts, counts)], specials]), offsets(counts)

    def _forget(self) -> None:
        self._numbers: dict[str, int] = {}
        self._characters = 0
        self._pieces, self._first = np.zeros(0, np.int32), np.zeros(1, np.int64)

    def _learn(self, words: list[str]) -> None:
        bounds = offsets(np.fromiter(map(len, words), np.int64, len(words)))
        cuts = [0, *(np.flatnonzero(np.diff(bounds[:-1] // _GROUP_CHARACTERS)) + 1).tolist(), len(words)]
        pieces, counts = zip(*(self._tokenize(words[low:high]) for low, high in pairwise(cuts)), strict=True)
        self._pieces = np.concatenate([self._pieces, *pieces])
        self._first = np.concatenate([self._first, self._first[-1] + np.concatenate(counts).cumsum()])
        self._characters += int(bounds[-1])

    def _tokenize(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The words' pieces, and how many each word has."""
        calls = [words[i : i + _CALL] for i in range(0, len(words), _CALL)]
        encodings = self._backend.encode_batch(calls, is_pretokenized=True, add_special_tokens=False)
        pieces = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
        owners = [np.array(encoding.word_ids, np.int64) + i * _CALL for i, encoding in enumerate(encodings)]
        counts = np.bincount(np.concatenate(owners), minlength=len(words))
        empty = np.flatnonzero(counts == 0)
        if len(empty):
            if self._unknown is None:
                raise ValueError(f"the word {words[empty[0]]!r} has no pieces, and the tokenizer no unknown token")
            pieces = np.insert(pieces, offsets(counts)[empty], self._unknown)
            counts[empty] = 1
        return pieces, counts
