"""Reading Parquet, by record batches. A row's "line" is its number in the file, from 1."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from structattack.engine.data.characters import as_asked
from structattack.engine.data.chunk import Chunk
from structattack.engine.data.fields import survey
from structattack.engine.data.files import display
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.records import RecordReader
from structattack.engine.data.sentence import Row, RowError
from structattack.engine.errors import UserError

_BATCH_ROWS = 2048
_PARSE_ROWS = 256
_BAD_VALUE = (pa.ArrowException, ValueError, OverflowError)


@dataclass(repr=False, eq=False)
class ParquetChunk(Chunk):
    start: int
    file: str
    reader: RecordReader
    batch: pa.RecordBatch
    line: int

    def __len__(self) -> int:
        return self.batch.num_rows

    def __getstate__(self) -> dict[str, Any]:
        # A pickled slice would carry the whole batch that it was cut from; concatenating copies its rows alone.
        return {**self.__dict__, "batch": pa.concat_batches([self.batch, self.batch.slice(0, 0)])}

    @property
    def size(self) -> int:
        return self.batch.nbytes

    def rows(self) -> Iterator[Row]:
        batch = _used(self.batch, self.reader)
        for lo in range(0, len(self), _PARSE_ROWS):
            for line, record in enumerate(_records(batch.slice(lo, _PARSE_ROWS)), self.line + lo):
                if isinstance(record, RowError):
                    yield record.row(self.file, line)
                else:
                    yield as_asked(self.reader.read(record, self.file, line), self.reader.options)

    def slice(self, lo: int, hi: int) -> Self:
        return replace(self, start=self.start + lo, batch=self.batch[lo:hi], line=self.line + lo)

    def reach(self, lo: int, size: int) -> int:
        return min(len(self), lo + size * len(self) // max(1, self.size))

    def join(self, following: Sequence[Self]) -> Self:
        return replace(self, batch=pa.concat_batches([chunk.batch for chunk in (self, *following)]))


def _used(batch: pa.RecordBatch, reader: RecordReader) -> pa.RecordBatch:
    """Only the columns that are read, since turning values into Python objects is most of the cost."""
    fields = reader.fields(tuple(batch.schema.names))
    wanted = {*fields.words, *fields.text, *fields.tags, fields.pos, fields.id, "answer"}
    return batch.select([i for i, name in enumerate(batch.schema.names) if name in wanted])


def _records(batch: pa.RecordBatch) -> list[Any]:
    """A dict for each row, or a RowError."""
    try:
        return batch.to_pylist()
    except _BAD_VALUE as error:
        if len(batch) == 1:
            return [RowError(f"a value cannot be read: {error}")]
        return [record for row in range(len(batch)) for record in _records(batch.slice(row, 1))]


@contextmanager
def _open(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # Without a buffer size, whole row groups are read at once, however large.
        with open(path, "rb") as raw, pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (OSError, *_BAD_VALUE) as error:
        raise UserError(f"{display(path)}: cannot be read as Parquet ({error}); copy or write it again") from None


def _label_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names of integer labels, as Hugging Face `datasets` stores them."""
    try:
        features = orjson.loads(schema.metadata[b"huggingface"])["info"]["features"].items()
    except (KeyError, TypeError, AttributeError, orjson.JSONDecodeError):
        return {}
    found = {}
    for field, feature in features:
        inner = feature.get("feature") if isinstance(feature, dict) else feature[0] if feature else None
        if isinstance(inner, dict) and isinstance(inner.get("names"), list):
            found[field] = [str(name) for name in inner["names"]]
    return found


def find_parquet(path: Path, options: ReadOptions) -> tuple[RecordReader, str]:
    """The reader for this file's rows, and a description of it."""
    reader = RecordReader(options)
    with _open(path) as file:
        reader.names = _label_names(file.schema_arrow)
        batch = next(file.iter_batches(200, use_threads=False), None)
    if not batch:
        raise UserError(f"{display(path)}: the file has no rows")
    unused = dict.fromkeys(batch.schema.names)
    records = [unused | record for record in _records(_used(batch, reader)) if isinstance(record, dict)]
    return reader, survey(reader, records or [unused], display(path))


def parquet_chunks(path: Path, reader: RecordReader, start: int) -> Iterator[tuple[ParquetChunk, float]]:
    """The file's rows, a batch at a time, each with the share of the file that lies before its end."""
    with _open(path) as file:
        done = 0
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
            if len(batch):
                chunk = ParquetChunk(start + done, display(path), reader, batch, done + 1)
                done += len(batch)
                yield chunk, done / file.metadata.num_rows
