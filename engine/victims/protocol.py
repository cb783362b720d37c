"""What attacks and victims say to each other: pools of words, index tables into them, and replies.

Everything here lives on the host, as numpy arrays with one item a row, so that no Python runs for a candidate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from structattack.engine.data.schemes import to_iob2
from structattack.engine.victims.screen import Screen
from structattack.engine.victims.tagset import TagSet

# Two fp32 forms of a model differ by about 1e-5 in their logits. What rests on less than this might not replay.
TIE = 1e-4


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The concatenation of arange(start, start + count)."""
    return np.repeat(starts - offsets(counts)[:-1], counts) + np.arange(counts.sum())


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each of consecutive runs starts, and where the last one ends."""
    bounds = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=bounds[1:])
    return bounds


@dataclass(frozen=True, slots=True)
class Pool:
    """Sentences' words back to back, then as many mask words as the longest sentence has words."""

    bounds: np.ndarray  # [sentences + 1]
    word_ids: np.ndarray  # [words]: equal where the words are
    first: np.ndarray  # [words + 1]: how many pieces come before each word
    limit: int  # the most pieces that the model takes, special tokens aside
    encoded: Any  # the victim's own form of the words

    @property
    def masks(self) -> int:
        """Where the mask words start."""
        return int(self.bounds[-1])

    @property
    def sizes(self) -> np.ndarray:
        """How many pieces each sentence has."""
        return np.diff(self.first[self.bounds])

    def pieces(self, starts: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
        return self.first[starts + counts] - self.first[starts]


@dataclass(frozen=True, slots=True)
class Splices:
    """Sentences to tag, each made of segments of a pool, and the tags that they should get.

    A row is a hit if a word in its `window` and outside its `free` span gets another tag than expected. With
    `raw`, the tags are the model's own labels, and no word is free in a row where a watched word is O.
    """

    stage: str  # rows of one stage are alike in how often they need confirming
    pool: Pool
    starts: np.ndarray  # [rows, segments]
    counts: np.ndarray  # [rows, segments]
    window: np.ndarray  # [rows, 2]: the half-open span of words to tag
    expected: np.ndarray  # a table of tags
    origins: np.ndarray  # [rows, segments]: where in `expected` each segment's first word is
    free: np.ndarray  # [rows, 2]
    watched: np.ndarray  # [rows, 2]: free words whose tags must be sure even when the row is no hit
    raw: bool = False

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray) -> "Splices":
        tables = ("starts", "counts", "window", "origins", "free", "watched")
        return replace(self, **{name: getattr(self, name)[rows] for name in tables})

    @property
    def words(self) -> np.ndarray:
        """How many words of each row are tagged."""
        return self.window[:, 1] - self.window[:, 0]

    @staticmethod
    def whole(stage: str, pool: Pool, sentences: np.ndarray, *, judged: bool, raw: bool = False) -> "Splices":
        """The pool's own sentences. If `judged`, one with an entity is a hit; otherwise none is."""
        starts = pool.bounds[sentences, None]
        counts = pool.bounds[sentences + 1, None] - starts
        window = np.hstack([np.zeros_like(counts), counts])
        outside = np.zeros(int(counts.max(initial=1)), np.int16)
        return Splices(stage, pool, starts, counts, window, outside, 0 * starts, window * (not judged), window, raw)

    @staticmethod
    def against(stage: str, pool: Pool, sentences: np.ndarray, expected: np.ndarray) -> "Splices":
        """The pool's own sentences. One is a hit if a word's tag is not as in `expected` [pool words]."""
        whole = Splices.whole(stage, pool, sentences, judged=True)
        return replace(whole, expected=expected, origins=whole.starts)


@dataclass(slots=True)
class Reply:
    """A victim's answer to `Splices`. Margins are NaN where the model's output was not finite."""

    tags: np.ndarray  # [words]: IOB2 or raw codes of the victim's tag set
    margins: np.ndarray  # [words]
    at: np.ndarray  # [rows]: where each row's window starts in `tags`
    hit: np.ndarray  # [rows]
    margin: np.ndarray  # [rows]: of the verdict
    least: np.ndarray  # [rows]: of any word
    solid: np.ndarray  # [rows]: every tag is fit to report
    band: float = 0.0  # the screen's, when it answered

    @property
    def broken(self) -> np.ndarray:
        return np.isnan(self.least)


class Launch(NamedTuple):
    """Work queued on a device."""

    ready: Callable[[], bool]
    collect: Callable[[], Reply]  # waits


class Divisible(NamedTuple):
    """Work for a CPU that has not begun."""

    parts: Callable[[int], list[Callable[[], None]]]  # at least that many where it pays; they may run at once
    collect: Callable[[], Reply]  # after all of them


class Victim(Protocol):
    gives: frozenset[str]  # the kinds of request that it answers
    tagset: TagSet
    mask_word: str
    screen: Screen | None
    tie: float  # TIE, or more for a model whose rounding was seen to be coarser
    appetite: int  # the fewest pieces that are worth a call
    depth: int  # how many shards to interleave to keep the device busy
    divisible: bool  # whether its launches are
    tokens: dict[str, int]  # how many it has run, by precision

    def encode(self, sentences: list[list[str]]) -> Pool: ...

    def launch(self, splices: Splices, exact: bool) -> Launch | Divisible: ...

    def describe(self) -> dict[str, Any]: ...


class Plain(NamedTuple):
    """A victim as its owner would call it: stock code, fp32, one sentence."""

    labels: Callable[[list[str]], list[str] | None]  # its own; None for a sentence past the model's limit
    mask_word: str

    def predict(self, words: list[str]) -> list[str] | None:
        """The tags in IOB2."""
        labels = self.labels(words)
        return None if labels is None else to_iob2(labels)
