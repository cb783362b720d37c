"""Result rows as lines of JSON. A row with very many examples is written and read an example at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import orjson

from structattack.engine.attacks.examples import MAX_LIST_BYTES, PackedExamples
from structattack.engine.errors import UserError

# No string can hold these, since JSON escapes its quotation marks.
_EXAMPLE = b'{"tokens":'
_FIRST_EXAMPLE, _NEXT_EXAMPLE = b',"examples":[' + _EXAMPLE, b"}," + _EXAMPLE
_GAP = b"\0"


@dataclass
class Lines:
    """The content of a result file, in pieces: each is whole lines, or else a row whose examples are packed."""

    pieces: list[Any] = field(default_factory=list)

    @staticmethod
    def of(results: Iterable[Any]) -> "Lines":
        lines = Lines()
        for plain, rows in groupby(results, lambda result: type(result["examples"]) is list):
            run = list(rows)
            lines.pieces += [b"".join(map(_line, run))] if plain else run
        return lines

    def __len__(self) -> int:
        """In bytes."""
        return sum(len(piece) if type(piece) is bytes else _packed_size(piece) for piece in self.pieces)

    def __iter__(self) -> Iterator[bytes]:
        for piece in self.pieces:
            if type(piece) is bytes:
                yield piece
                continue
            head, tail = _around_examples(piece)
            yield head
            for number, example in enumerate(piece["examples"].encoded()):
                yield b"," + example if number else example
            yield tail

    def rows(self) -> Iterator[Any]:
        for piece in self.pieces:
            yield from map(orjson.loads, piece.splitlines()) if type(piece) is bytes else [piece]


def _line(row: Any) -> bytes:
    return orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)


def _around_examples(row: Any) -> list[bytes]:
    return _line(row | {"examples": [orjson.Fragment(_GAP)]}).split(_GAP)


def _packed_size(row: Any) -> int:
    return sum(map(len, _around_examples(row))) + row["examples"].size + len(row["examples"]) - 1


def read_rows(path: Path, wanted: Iterator[bool]) -> Iterator[Any]:
    """The rows of a result file at which `wanted` is true. The others are not parsed."""
    with path.open("rb", buffering=1 << 20) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LIST_BYTES), b""), 1):
            if not next(wanted):
                while line and not line.endswith(b"\n"):
                    line = file.readline(MAX_LIST_BYTES)
                continue
            try:
                yield orjson.loads(line) if line.endswith(b"\n") else _long_row(line, file.readline)
            except orjson.JSONDecodeError as error:
                raise UserError(f"{path}:{number}: {error.msg}") from None


def _long_row(start: bytes, readline: Callable[[int], bytes]) -> Any:
    head, found, rest = start.partition(_FIRST_EXAMPLE)
    if not found:
        return orjson.loads(start + readline(-1))

    def all_but_the_last() -> Iterator[bytes]:
        nonlocal rest
        while True:
            *whole, rest = rest.split(_NEXT_EXAMPLE)
            yield from (_EXAMPLE + example + b"}" for example in whole)
            if rest.endswith(b"\n") or not (more := readline(MAX_LIST_BYTES)):
                return
            rest += more

    examples = PackedExamples()
    examples.add_encoded(all_but_the_last())
    row = orjson.loads(head + _FIRST_EXAMPLE + rest)
    examples.add_encoded(map(orjson.dumps, row["examples"]))
    return row | {"examples": examples}
