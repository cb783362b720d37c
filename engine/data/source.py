"""The input of a run: many files as one numbered stream of rows."""

import hashlib
import os
import sys
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from structattack.engine.data.chunk import Chunk
from structattack.engine.data.detect import detect
from structattack.engine.data.files import Paths, as_list, display, expand
from structattack.engine.data.gold import GoldReader
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.sentence import Row
from structattack.engine.errors import UserError

_DEFAULTS = ReadOptions()
_MOST_NOTES = 8


class _Block(NamedTuple):
    chunk: Chunk
    file: int
    before: float  # the shares of the whole input at its start and its end
    after: float


class Source:
    """Checks every file at once, then streams them. A fault past a file's head is an `Invalid` row, not an error."""

    def __init__(self, paths: Paths, options: ReadOptions = _DEFAULTS) -> None:
        GoldReader(options)  # a wrong option is refused whatever the files hold
        self.files, passed = expand(as_list(paths))
        self._versions = list(map(_version, self.files))
        self._openers = [detect(path, options) for path in self.files]
        self.formats = [opener.format for opener in self._openers]
        self.notes = _notes(self.files, [opener.note for opener in self._openers], passed)
        if options.characters:
            self.notes.append("Each character is read as a word.")
        self._blocks = self._read()
        self._block: _Block | None = None
        self._used = 0  # rows of `_block` that were handed out or skipped
        self._ended = False
        self._error: UserError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._blocks.close()

    def __iter__(self) -> Iterator[Row]:
        while chunk := self.take(1024, sys.maxsize):
            yield from chunk.rows()

    def take(self, rows: int, size: int) -> Chunk | None:
        """The next rows of one file: at least one, at most `rows`, and about at most `size` bytes."""
        parts: list[Chunk] = []
        first = self._current()
        while first and (block := self._current()) and block.file == first.file:
            hi = min(self._used + rows, block.chunk.reach(self._used, size))
            if not parts:
                hi = max(hi, self._used + 1)
            if hi <= self._used:
                break
            parts.append(block.chunk.slice(self._used, hi))
            rows, size, self._used = rows - len(parts[-1]), size - parts[-1].size, hi
        return parts[0].join(parts[1:]) if len(parts) > 1 else parts[0] if parts else None

    def skip(self, rows: int) -> None:
        while (block := self._current()) and rows > 0:
            step = min(rows, len(block.chunk) - self._used)
            rows, self._used = rows - step, self._used + step

    @property
    def fraction(self) -> float:
        """An estimate of the share of the input that was handed out or skipped; 1.0 only at the end."""
        if self._block is None:
            return float(self._ended)
        chunk, _, before, after = self._block
        return min(before + (after - before) * self._used / len(chunk), 1 - 1e-9)

    def fingerprint(self) -> dict[str, str]:
        """Each file's absolute path and SHA-256, in input order."""
        return {os.path.abspath(path): sha256(path) for path in self.files}

    def require_unchanged(self, files: Iterable[int] | None = None) -> None:
        """Refuse input, or the files of it with these numbers, that was written to since it was opened."""
        for file in range(len(self.files)) if files is None else files:
            if _version(self.files[file]) != self._versions[file]:
                raise UserError(f"{display(self.files[file])}: changed while it was read; run the command again")

    def _current(self) -> _Block | None:
        """The block with the next row."""
        if self._block is None or self._used == len(self._block.chunk):
            if self._error:  # a generator that has raised would look as if it had ended
                raise self._error
            try:
                self._block, self._used = next(self._blocks, None), 0
            except UserError as error:
                self._error = error
                raise
            self._ended = self._block is None
        return self._block

    def _read(self) -> Generator[_Block, None, None]:
        sizes = [path.stat().st_size if path.exists() else 0 for path in self.files]
        total, done, start, before = sum(sizes) or 1, 0, 0, 0.0
        for file, (opener, size) in enumerate(zip(self._openers, sizes, strict=True)):
            for chunk, share in opener.chunks(start):
                self.require_unchanged([file])
                after = (done + share * size) / total
                yield _Block(chunk, file, before, after)
                start, before = start + len(chunk), after
            self.require_unchanged([file])
            done += size


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def sha256(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"{display(path)}: cannot be read: {error.strerror}") from None


def _notes(files: list[Path], notes: list[str], passed: list[Path]) -> list[str]:
    """A line for each kind of file."""
    alike: dict[str, list[Path]] = {}
    for path, note in zip(files, notes, strict=True):
        alike.setdefault(note, []).append(path)
    lines = [f"{_some(paths)}: {note}" for note, paths in alike.items()]
    if len(lines) > _MOST_NOTES:
        lines[_MOST_NOTES - 1 :] = [f"and {len(lines) - _MOST_NOTES + 1} other layouts"]
    return [*lines, f"{_some(passed)}: not data, passed over"] if passed else lines


def _some(paths: list[Path]) -> str:
    return display(paths[0]) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
