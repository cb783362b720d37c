"""The records that flow from the readers to everything else."""

import reprlib
from dataclasses import dataclass
from typing import Any

MAX_ROW_BYTES = 1 << 20  # a line, or the lines of one sentence
MAX_WORDS = 2000
MAX_WORD_CHARACTERS = 10_000

_QUOTE = reprlib.Repr()
_QUOTE.maxstring = 60


@dataclass(slots=True)
class Sentence:
    """One input row. Every list has one item a word; a missing annotation is None."""

    tokens: list[str]
    tags: list[str] | None = None  # gold entities, always in IOB2
    id: Any = None  # any JSON value; it comes back in the row's result
    text: str | None = None  # only for rows that were given as text
    offsets: list[tuple[int, int]] | None = None  # each word's half-open span of `text`
    pos: list[str] | None = None  # opaque labels, never spans
    heads: list[int] | None = None  # 0 is the root, 1 the first word
    relations: list[str] | None = None
    file: str = ""
    line: int = 0
    conllu: str | None = None  # the sentence's own lines, only for CoNLL-U input
    word_starts: list[int] | None = None  # only by characters: where each of the input's words starts, and the end

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(slots=True)
class Invalid:
    """A row that could not be read. It still gets its result row."""

    reason: str  # "FILE:LINE: cause"
    id: Any = None


Row = Sentence | Invalid


class RowError(Exception):
    """Why a row cannot be read; the readers turn it into an `Invalid`. `offset` counts lines from the row's first."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause)
        self.offset = offset

    def row(self, file: str, line: int, id: Any = None) -> Invalid:
        # A cause may quote the input, and must still be valid JSON.
        return Invalid(f"{file}:{line + self.offset}: {self}".encode(errors="backslashreplace").decode(), id)


def check_length(words: int) -> None:
    if not words:
        raise RowError("the sentence has no words")
    if words > MAX_WORDS:
        raise RowError(f"{words:,} words, over the limit of {MAX_WORDS:,}; split the row into sentences")


def check_size(words: list[str]) -> None:
    """A tokenizer takes hundreds of bytes for each character, so it must never see more than this allows."""
    if (size := len("".join(words))) <= MAX_WORD_CHARACTERS:
        return
    if len(longest := max(words, key=len)) > MAX_WORD_CHARACTERS:
        raise RowError(f"a word of {len(longest):,} characters, over the limit of {MAX_WORD_CHARACTERS:,}")
    if size > MAX_ROW_BYTES:
        raise RowError(f"{size:,} characters, over the limit of {MAX_ROW_BYTES:,}; split the row into sentences")


def quote(value: object) -> str:
    """A piece of the input, short enough for a message."""
    return _QUOTE.repr(value)
