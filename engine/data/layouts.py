"""How the lines of a text file make rows; and the two formats that have one row a line."""

import json
from abc import ABC, abstractmethod
from typing import Any

import orjson

from structattack.engine.data.options import ReadOptions
from structattack.engine.data.records import RecordReader, from_text, writable
from structattack.engine.data.sentence import Row, RowError

NOT_UTF8 = "the text is not UTF-8; convert the file, as with iconv -t UTF-8"
# Spaces, tabs, no-break and ideographic spaces, and the end-of-file mark of DOS.
BLANK = rb"(?:[ \t\f\v\x1a]|\xc2\xa0|\xe3\x80\x80)++"


class Layout(ABC):
    """One file's format. It travels with each chunk of the file, so it is small and picklable."""

    format: str
    options = ReadOptions()
    multiline = False  # whether a row runs on to the next break
    breaks = BLANK  # a pattern for whole lines that belong to no row, besides the empty ones
    comment: bytes | None = None  # a pattern for the start of lines that make no row by themselves

    @abstractmethod
    def read(self, raw: bytes, file: str, line: int) -> Row:
        """The row in `raw`, which has no final newline. May raise RowError or UnicodeDecodeError."""


class TextLayout(Layout):
    format = "text"

    def read(self, raw: bytes, file: str, line: int) -> Row:
        sentence = from_text(raw.decode())
        sentence.file, sentence.line = file, line
        return sentence


class JsonLayout(Layout):
    format = "jsonl"

    def __init__(self, reader: RecordReader) -> None:
        self.reader = reader

    def read(self, raw: bytes, file: str, line: int) -> Row:
        try:
            row = self.reader.read(orjson.loads(raw), file, line)
            if type(row.id) is not float:  # orjson rounds integers past 64 bits
                return row
        except orjson.JSONDecodeError:
            pass
        return writable(self.reader.read(parse_json(raw), file, line), file, line)


def parse_json(raw: bytes) -> Any:
    """Slower than orjson, but it takes the NaN that Python and pandas write for a missing value."""
    try:
        return json.loads(raw.decode(), parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise RowError(f"broken JSON: {error.msg.removesuffix(' at')} at column {error.colno}") from None
    except UnicodeDecodeError:
        raise RowError(NOT_UTF8) from None
    except (RecursionError, ValueError):
        raise RowError("broken JSON: a value is too deep or too long") from None
