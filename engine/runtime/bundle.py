"""The rows of a shard, still unparsed, and the streams that they are cut from."""

from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Protocol, Self

from structattack.engine.data.chunk import Chunk
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.records import as_row
from structattack.engine.data.sentence import Row
from structattack.engine.data.source import Source


class Bundle(Protocol):
    @property
    def start(self) -> int: ...

    @property
    def size(self) -> int:
        """About how many bytes."""

    def __len__(self) -> int: ...

    def rows(self) -> Iterator[Row]: ...

    def slice(self, lo: int, hi: int) -> Self: ...


class Stream(Protocol):
    def take(self, rows: int, size: int) -> Bundle | None:
        """At least one row, at most `rows` and about at most `size` bytes; None at the end."""

    def rows_left(self) -> float:
        """An estimate; infinite where there is none."""


def split(bundle: Bundle, parts: int) -> list[Bundle]:
    parts = min(parts, len(bundle))
    return [bundle.slice(len(bundle) * i // parts, len(bundle) * (i + 1) // parts) for i in range(parts)]


@dataclass(frozen=True)
class Chunks:
    """A shard may span files, so that many small files still fill batches."""

    chunks: list[Chunk]

    @property
    def start(self) -> int:
        return self.chunks[0].start

    @property
    def size(self) -> int:
        return sum(chunk.size for chunk in self.chunks)

    def __len__(self) -> int:
        return sum(map(len, self.chunks))

    def rows(self) -> Iterator[Row]:
        return chain.from_iterable(chunk.rows() for chunk in self.chunks)

    def slice(self, lo: int, hi: int) -> "Chunks":
        spans = [(c, max(self.start + lo - c.start, 0), min(self.start + hi - c.start, len(c))) for c in self.chunks]
        return Chunks([chunk.slice(low, high) for chunk, low, high in spans if low < high])


class FileStream:
    """The rows of a source from `start` up to `limit`."""

    def __init__(self, source: Source, start: int = 0, limit: int | None = None) -> None:
        source.skip(start)
        self._source, self._next, self._limit = source, start, limit or 1 << 62
        self.total: int | None = None  # the rows of the whole source, once its end is seen

    def take(self, rows: int, size: int) -> Chunks | None:
        chunks: list[Chunk] = []
        rows = min(rows, self._limit - self._next)
        while rows > 0 and size > 0 and (chunk := self._source.take(rows, size)):
            chunks.append(chunk)
            rows, size, self._next = rows - len(chunk), size - chunk.size, self._next + len(chunk)
            if len(chunks) > 1 and chunks[-2].file == chunk.file:  # it only made up the size
                break
        self._source.skip(0)  # looks ahead, so that the end is seen with the last rows
        if self._source.fraction == 1:
            self.total = self._next
        return Chunks(chunks) if chunks else None

    def expected_rows(self) -> float:
        """In the whole source."""
        fraction = self._source.fraction
        return self.total or (self._next / fraction if fraction else float("inf"))

    def rows_left(self) -> float:
        return min(self.expected_rows(), self._limit) - self._next


class KeptStream(FileStream):
    """Keeps the rows that it has handed out, until they are asked back."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._kept: list[Chunk] = []

    def take(self, rows: int, size: int) -> Chunks | None:
        if taken := super().take(rows, size):
            self._kept += taken.chunks
        return taken

    def release(self, rows: int) -> list[Chunk]:
        """The oldest rows."""
        kept = Chunks(self._kept)
        self._kept = kept.slice(rows, len(kept)).chunks
        return kept.slice(0, rows).chunks


@dataclass(frozen=True)
class Items:
    """Rows given as Python objects."""

    start: int
    items: list[Any]
    options: ReadOptions

    @property
    def size(self) -> int:
        return sum(map(_weight, self.items))

    def __len__(self) -> int:
        return len(self.items)

    def rows(self) -> Iterator[Row]:
        return (as_row(item, number, self.options) for number, item in enumerate(self.items, self.start + 1))

    def slice(self, lo: int, hi: int) -> "Items":
        return Items(self.start + lo, self.items[lo:hi], self.options)


def _weight(item: Any) -> int:
    """Roughly the bytes that an item would take in a file."""
    words = item.get("tokens", item.get("text")) if type(item) is dict else getattr(item, "tokens", item)
    return len(words) * (2 if isinstance(words, str) else 12) if isinstance(words, Sized) else 256


class ItemStream:
    def __init__(self, items: Iterable[Any], options: ReadOptions) -> None:
        self._items, self._options, self._next = iter(items), options, 0

    def take(self, rows: int, size: int) -> Items | None:
        items = []
        for item in islice(self._items, rows):
            items.append(item)
            if (size := size - _weight(item)) <= 0:
                break
        self._next += len(items)
        return Items(self._next - len(items), items, self._options) if items else None

    def rows_left(self) -> float:
        return float("inf")
