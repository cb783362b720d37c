"""Runs of rows, still unparsed, that travel from the driver to the workers."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from structattack.engine.data.characters import as_asked
from structattack.engine.data.layouts import NOT_UTF8, Layout
from structattack.engine.data.sentence import MAX_ROW_BYTES, Row, RowError


class Chunk(ABC):
    """Consecutive rows of one file. It holds their bytes, so whoever reads it needs no access to the file."""

    start: int  # the index of its first row, counted from 0 over all files
    file: str

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def size(self) -> int:
        """Uncompressed bytes."""

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Exactly `len(self)` rows; one that cannot be read is an `Invalid`."""

    @abstractmethod
    def slice(self, lo: int, hi: int) -> Self:
        """Rows `lo` up to `hi` of this chunk."""

    @abstractmethod
    def reach(self, lo: int, size: int) -> int:
        """The `hi` at which `slice(lo, hi)` holds as many rows as fit in `size` bytes."""

    @abstractmethod
    def join(self, following: Sequence[Self]) -> Self:
        """One chunk of this and the next ones from the same file."""


@dataclass(repr=False, eq=False)
class LineChunk(Chunk):
    start: int
    file: str
    layout: Layout
    data: bytes  # the rows and what lies between them
    bounds: NDArray[np.int64]  # [rows, 3]: first byte, end byte and first line in the file

    def __len__(self) -> int:
        return len(self.bounds)

    @property
    def size(self) -> int:
        return len(self.data)

    def rows(self) -> Iterator[Row]:
        data, file, read = self.data, self.file, self.layout.read
        for begin, end, line in zip(*self.bounds.T.tolist(), strict=True):
            try:
                if end - begin > MAX_ROW_BYTES:
                    fix = "put a blank line between sentences" if self.layout.multiline else "keep to a sentence a line"
                    raise RowError(f"the row is over the limit of {MAX_ROW_BYTES:,} bytes; {fix}")
                row = as_asked(read(data[begin:end], file, line), self.layout.options)
            except RowError as error:
                row = error.row(file, line)
            except UnicodeDecodeError as error:
                row = RowError(NOT_UTF8, data.count(b"\n", begin, begin + error.start)).row(file, line)
            yield row

    def _edge(self, row: int) -> int:
        """The byte at which a chunk is cut before `row`. What lies between two rows goes with the first."""
        return len(self.data) if row >= len(self) else int(self.bounds[row, 0]) if row else 0

    def slice(self, lo: int, hi: int) -> Self:
        begin = self._edge(lo)
        data, bounds = self.data[begin : self._edge(hi)], self.bounds[lo:hi] - (begin, begin, 0)
        return replace(self, start=self.start + lo, data=data, bounds=bounds)

    def reach(self, lo: int, size: int) -> int:
        return bisect_right(self.bounds[:, 1], self._edge(lo) + size, lo)

    def join(self, following: Sequence[Self]) -> Self:
        chunks = [self, *following]
        shifts = np.cumsum([0] + [chunk.size for chunk in chunks[:-1]])
        bounds = [chunk.bounds + np.array([shift, shift, 0]) for chunk, shift in zip(chunks, shifts, strict=True)]
        return replace(self, data=b"".join(chunk.data for chunk in chunks), bounds=np.concatenate(bounds))
