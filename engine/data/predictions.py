"""Writing the input back, in its own format, with a prediction added to each row."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Self, cast

import orjson

from structattack.engine.data.characters import by_words
from structattack.engine.data.chunk import Chunk, LineChunk
from structattack.engine.data.columns import ColumnLayout
from structattack.engine.data.layouts import parse_json
from structattack.engine.data.schemes import spans
from structattack.engine.data.sentence import MAX_ROW_BYTES, Invalid, Row, RowError, Sentence
from structattack.engine.data.treebank_edits import is_word, set_misc
from structattack.engine.errors import UserError

if TYPE_CHECKING:
    from structattack.engine.data.parquet import ParquetChunk

Tags = list[str] | None


def require_one_format(formats: Collection[str]) -> None:
    """Plain text has no place for tags, so it comes back as JSONL."""
    if len({"jsonl" if format == "text" else format for format in formats}) > 1:
        raise UserError(f"One output cannot hold {' and '.join(sorted(set(formats)))}. Predict each apart.")


class PredictionWriter:
    """For chunks of one format. Use it as a context manager: Parquet needs a footer.

    `out` need not be seekable, and is left open.
    """

    def __init__(self, out: BinaryIO) -> None:
        self.out = out
        self._parquet: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._parquet is not None:
            self._parquet.close()
        self.out.flush()

    def write(self, chunk: Chunk, tags: Sequence[Tags]) -> None:
        """`tags` has an IOB2 list for each row of `chunk`, or None for a row with no prediction."""
        if len(tags) != len(chunk):
            raise ValueError(f"{len(tags)} predictions for {len(chunk)} rows")
        if not isinstance(chunk, LineChunk):
            self._write_parquet(cast("ParquetChunk", chunk), tags)
        else:
            self.out.write(b"".join((_blocks if chunk.layout.multiline else _json_lines)(chunk, tags)))

    def _write_parquet(self, chunk: "ParquetChunk", tags: Sequence[Tags]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        batch, words = chunk.batch, pa.list_(pa.string())
        kinds = {"": words, "_error": pa.string()}
        if chunk.reader.options.characters:
            kinds["_tokens"] = words
        if chunk.reader.fields(tuple(batch.schema.names)).text:
            entity = pa.struct({"start": pa.int64(), "end": pa.int64(), "label": pa.string()})
            kinds |= {"_tokens": words, "_spans": pa.list_(entity)}
        added = [_additions(row, row_tags) for row, row_tags in zip(chunk.rows(), tags, strict=True)]
        stem = _free_stem(batch.schema.names)
        for name, kind in kinds.items():
            batch = batch.append_column(stem + name, pa.array([fields.get(name) for fields in added], kind))
        if self._parquet is None:
            self._parquet = pq.ParquetWriter(self.out, batch.schema)
        if not batch.schema.equals(self._parquet.schema):
            raise UserError(f"{chunk.file}: its columns differ from the earlier files'; predict each apart")
        self._parquet.write_batch(batch)


def _additions(row: Row, tags: Tags) -> dict[str, Any]:
    """The new fields, by what follows "predicted" in their names."""
    if isinstance(row, Invalid):
        return {"": None, "_error": row.reason}
    if tags is None or row.offsets is None:
        return {"": tags} | ({"_tokens": row.tokens} if tags and row.word_starts else {})
    offsets = row.offsets
    entities = [{"start": offsets[a][0], "end": offsets[b - 1][1], "label": kind} for a, b, kind in spans(tags)]
    return {"": tags, "_tokens": row.tokens, "_spans": entities}


def _free_stem(taken: Collection[str]) -> str:
    """A name for the new fields that replaces none of the user's."""
    stem, number = "predicted", 1
    while any(stem + ending in taken for ending in ("", "_error", "_tokens", "_spans")):
        number += 1
        stem = f"predicted{number}"
    return stem


def _json_lines(chunk: LineChunk, tags: Sequence[Tags]) -> Iterator[bytes]:
    is_text = chunk.layout.format == "text"
    for (begin, end, _), row, row_tags in zip(chunk.bounds.tolist(), chunk.rows(), tags, strict=True):
        raw = chunk.data[begin : min(end, begin + MAX_ROW_BYTES)]
        keys: Collection[str] | None = None if is_text else ()
        if not is_text and (isinstance(row, Invalid) or b"predicted" in raw):
            keys = _keys(raw)
        if keys is None:
            raw = orjson.dumps({"text" if is_text else "line": raw.decode(errors="backslashreplace")})
        stem = _free_stem(keys) if keys else "predicted"
        added = orjson.dumps({stem + name: value for name, value in _additions(row, row_tags).items()})
        # Splicing keeps the user's fields byte for byte, numbers past 64 bits included.
        head = raw.rstrip()[:-1].rstrip()
        yield head + (b"" if head.endswith(b"{") else b",") + added[1:] + b"\n"


def _keys(raw: bytes) -> Collection[str] | None:
    try:
        record = parse_json(raw)
    except RowError:
        return None
    return record if isinstance(record, dict) else None


def _blocks(chunk: LineChunk, tags: Sequence[Tags]) -> Iterator[bytes]:
    layout = chunk.layout if isinstance(chunk.layout, ColumnLayout) else None

    def text(begin: int, end: int) -> str:
        return chunk.data[begin:end].decode(errors="surrogateescape")

    if chunk.layout.options.characters:
        tags = [
            list(by_words(found, row.word_starts)) if found and isinstance(row, Sentence) and row.word_starts else None
            for row, found in zip(chunk.rows(), tags, strict=True)
        ]
    begins, ends, _ = chunk.bounds.T.tolist()
    pieces = [_between(text(0, begins[0]), layout)] if begins else []
    for begin, end, following, row_tags in zip(begins, ends, [*begins[1:], chunk.size], tags, strict=False):
        lines = text(begin, end).split("\n")
        pieces.append("\n".join(_add_column(lines, row_tags, layout) if layout else _add_misc(lines, row_tags)) + "\n")
        gap = _between(text(end + 1, following), layout)
        pieces.append(gap if gap.startswith("\n") else "\n" + gap)
    yield "".join(pieces).encode(errors="surrogateescape")


def _separator(layout: ColumnLayout) -> str:
    return "\t" if layout.width == 1 else layout.separator


def _between(text: str, layout: ColumnLayout | None) -> str:
    """The lines between sentences. Document markers and headers get the new column too."""
    lines = [line if line.strip() else "" for line in text.split("\n")]
    for i, line in enumerate(lines):
        if layout and (line == layout.header or line.startswith("-DOCSTART-")):
            lines[i] += _separator(layout) + ("predicted" if line == layout.header else "O")
    return "\n".join(lines)


def _add_column(lines: list[str], tags: Tags, layout: ColumnLayout) -> Iterator[str]:
    separator, remaining = _separator(layout), iter(tags or ())
    for line in lines:
        if line[0] == "#" and layout.is_comment(line):
            yield line
        else:
            line = line.rstrip(" \t")
            missing = layout.width - 1 - line.count("\t") if "\t" in line and separator == "\t" else 0
            yield line + "\t" * missing + separator + next(remaining, "_")


def _add_misc(lines: list[str], tags: Tags) -> Iterator[str]:
    remaining = iter(tags or ())
    for line in lines:
        cells = line.rstrip("\t ").split("\t")
        if tags is not None and is_word(cells):
            set_misc(cells, "Predicted", next(remaining))
            line = "\t".join(cells)
        yield line
