"""The records that flow from the readers to everything else."""

from dataclasses import dataclass
from typing import Any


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

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(slots=True)
class Invalid:
    """A row that could not be read. It still gets its result row."""

    reason: str  # "FILE:LINE: cause"
    id: Any = None


Row = Sentence | Invalid
