"""Telling a file's format and layout from its head."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args, get_type_hints

from structattack.engine.data.chunk import Chunk
from structattack.engine.data.column_roles import Table, find_columns
from structattack.engine.data.fields import survey
from structattack.engine.data.files import COLUMN_SUFFIXES, JSON_SUFFIXES, display, open_bytes, suffix
from structattack.engine.data.framing import line_chunks, whole_lines
from structattack.engine.data.layouts import NOT_UTF8, JsonLayout, Layout, TextLayout, parse_json
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.records import UNDERSTOOD, RecordReader
from structattack.engine.data.sentence import MAX_ROW_BYTES, RowError
from structattack.engine.data.treebank import find_treebank, looks_like_treebank
from structattack.engine.errors import UserError

_HEAD_BYTES = 32 << 10
_HEAD_LINES = 20  # that are not blank; the head grows to hold them, up to _MOST_BYTES
_TABLE_LINES = 1500
_MOST_BYTES = 4 * MAX_ROW_BYTES
_FORMATS = get_args(get_type_hints(ReadOptions)["format"])
_PARQUET = b"PAR1\x15"
# Read as text, these would give sentences of markup and no error.
_OTHER = (".csv", ".xml", ".html", ".xls", ".xlsx", ".docx", ".pdf", ".zip", ".tar", ".tgz", ".arrow", ".spacy", ".ann")
_SPREADSHEET = re.compile(r'([,;]"?|\t")(O|[BIESLUM]-[\w-]+)"?$')
_CONVERT = "convert it to JSONL, Parquet, CoNLL, CoNLL-U or plain text"


@dataclass(frozen=True)
class Opener:
    """A file that is understood."""

    format: str
    note: str
    # From the index of the file's first row to its chunks, each with the share of the file up to its end.
    chunks: Callable[[int], Iterator[tuple[Chunk, float]]]


def detect(path: Path, options: ReadOptions) -> Opener:
    file = display(path)
    if options.format not in _FORMATS:
        raise UserError(f"--format {options.format!r} is not one of {', '.join(_FORMATS)}")
    with open_bytes(path) as (stream, raw):
        magic = stream.read(5)
        if magic == _PARQUET and stream is not raw:
            raise UserError(f"{file}: Parquet cannot be read through a compressor; decompress the file")
    if options.format == "parquet" or magic == _PARQUET or (options.format == "auto" and suffix(path) == ".parquet"):
        from structattack.engine.data.parquet import find_parquet, parquet_chunks

        reader, note = find_parquet(path, options)
        return Opener("parquet", f"Parquet, {note}", partial(parquet_chunks, path, reader))
    if options.format == "auto" and suffix(path) in _OTHER:
        raise UserError(f"{file}: {suffix(path)} files are not read; {_CONVERT}, or name its format with --format")
    layout, note = _layout(_head(path), suffix(path), options, file)
    layout.options = options
    return Opener(layout.format, note, partial(line_chunks, path, layout))


def _head(path: Path) -> list[str]:
    """The file's first whole lines."""
    lines: list[str] = []
    filled = 0
    with open_bytes(path) as (stream, _):
        for count, (block, _) in enumerate(whole_lines(stream, _HEAD_BYTES), 1):
            try:
                text = block.decode()
            except UnicodeDecodeError as error:
                line = len(lines) + block.count(b"\n", 0, error.start) + 1
                raise UserError(f"{display(path)}:{line}: {NOT_UTF8}") from None
            if text.count("\0") > len(text) / 10:  # UTF-16 with no BOM
                raise UserError(f"{display(path)}: {NOT_UTF8}")
            new = text.split("\n")[:-1]
            lines += new
            filled += sum(1 for line in new if line.strip("\x1a").strip())
            if filled >= _HEAD_LINES or (lines and count * _HEAD_BYTES > _MOST_BYTES):
                break
    if not filled:
        raise UserError(f"{display(path)}: the file is empty or blank; in JSONL, {UNDERSTOOD}")
    return lines


def _layout(lines: list[str], extension: str, options: ReadOptions, file: str) -> tuple[Layout, str]:
    filled = [line.strip() for line in lines if line.strip()]
    format: str = options.format
    if format == "auto" and (
        extension in JSON_SUFFIXES or (extension not in COLUMN_SUFFIXES and _looks_like_json(filled))
    ):
        format = "jsonl"
    if format == "jsonl":
        return _json_layout(filled, options, file)
    if format != "text":
        if 2 * sum(_SPREADSHEET.search(line[-80:]) is not None for line in filled) > len(filled) and format == "auto":
            raise UserError(
                f"{file}: its tags are in quotes, or after commas or semicolons; save it with tabs between the "
                "columns and no quotes"
            )
        first = next(i for i, line in enumerate(lines) if line.strip())
        table = Table.of([line for line in lines[first : first + _TABLE_LINES] if len(line) <= MAX_ROW_BYTES])
        chosen = options.token_column is not None or options.tag_column is not None
        if format == "auto" and not chosen and looks_like_treebank(table):
            format = "conllu"
        elif format == "auto" and (chosen or extension in COLUMN_SUFFIXES or table.looks_like_columns()):
            format = "conll"
        if format != "auto" and not table.sentences:
            raise UserError(f"{file}: its first lines hold no words, only comments or document markers")
        if format == "conllu":
            treebank, note = find_treebank(table, options, file)
            return treebank, f"CoNLL-U, {note}"
        if format == "conll":
            columns, note = find_columns(table, options, file)
            return columns, f"CoNLL, {note}"
    return TextLayout(), "plain text, a sentence a line, no gold"


def _looks_like_json(lines: list[str]) -> bool:
    objects = sum(line[0] == "{" and '":' in line.replace('" :', '":') for line in lines)
    return 2 * objects >= len(lines) or "".join(lines[:3]).replace(" ", "").startswith(('[{"', '{"', '["'))


def _json_layout(lines: list[str], options: ReadOptions, file: str) -> tuple[Layout, str]:
    records = []
    for line in lines:
        with suppress(RowError):
            if len(line) <= MAX_ROW_BYTES and isinstance(value := parse_json(line.encode()), dict):
                records.append(value)
    if lines[0] == "[" or (not records and lines[0].replace(" ", "").startswith("[{")):
        raise UserError(f"{file}: this is one JSON array; write an object a line, as with jq -c '.[]'")
    if not records:
        if lines[0] == "{":
            raise UserError(f"{file}: its objects run over several lines; write an object a line, as with jq -c .")
        limit = f" within the limit of {MAX_ROW_BYTES:,} bytes" if max(map(len, lines)) > MAX_ROW_BYTES else ""
        raise UserError(f"{file}: none of its first lines is a JSON object{limit}; {UNDERSTOOD}")
    reader = RecordReader(options)
    return JsonLayout(reader), f"JSONL, {survey(reader, records, file)}"
