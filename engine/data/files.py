"""From the paths that a user gives to open, decompressed files."""

import bz2
import glob
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from structattack.engine.errors import UserError

Paths = str | Path | Sequence[str | Path]

COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
COLUMN_SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
# What lies beside the data in a dataset's folder.
_NOT_DATA = re.compile(
    r"[._].*|(readme|licen[cs]e|copying|changelog|citation|notice)(\..*)?|(dataset_infos?|state)\.json"
    r"|.*(\.(md|rst|py|sh|ya?ml|toml|pdf|png|html|log|lock|crc|tmp)|~)|stats\.xml",
    re.IGNORECASE,
)


def display(path: Path) -> str:
    """A file's name for messages and results, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def user_path(path: str | Path) -> Path:
    """A shell leaves `~` alone in quotation marks and after `--out=`, and Python always does."""
    return Path(os.path.expanduser(path))


def suffix(path: Path) -> str:
    """The extension that tells the format: `.jsonl` for `train.JSONL.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def as_list(paths: Paths) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def expand(paths: Sequence[str | Path]) -> tuple[list[Path], list[Path]]:
    """The files, each once, in the order given and by name within a folder or glob; and those passed over."""
    if not paths:
        raise UserError("no input was given; name a file, a folder or a glob")
    files: dict[str, Path] = {}
    passed: list[Path] = []
    for given in paths:
        name = os.path.expanduser(given)
        matches = [name] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))
        if not matches:
            raise UserError(f"{display(Path(given))}: no such file or folder")
        found = [file for match in map(Path, matches) for file in (_walk(match, passed) if match.is_dir() else [match])]
        if not found:
            raise UserError(f"{display(Path(given))}: the folder holds no data files")
        for file in found:
            if not os.path.isfile(file):
                raise UserError(
                    f"{display(file)}: not a regular file; input is read more than once, so save a stream to a file"
                )
            files.setdefault(os.path.realpath(file), file)
    return list(files.values()), passed


def _walk(folder: Path, passed: list[Path]) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise UserError(f"{display(folder)}: cannot be listed: {error.strerror}") from None
    for path in entries:
        is_run = os.path.exists(path / "manifest.json") and os.path.isdir(path / "results")
        if _NOT_DATA.fullmatch(path.name) or is_run or (path.is_symlink() and path.is_dir()):
            passed.append(path)
        elif path.is_dir():
            yield from _walk(path, passed)
        else:
            yield path


@contextmanager
def open_bytes(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The content, decompressed if need be, and the file under it. Failures of either become UserError."""
    try:
        with open(path, "rb") as raw, _decompress(raw, path) as stream:
            yield stream, raw
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error}); copy it again"
        raise UserError(f"{display(path)}: cannot be read: {cause}") from None


def _decompress(raw: IO[bytes], path: Path) -> Any:
    magic = raw.read(10)
    raw.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(raw)
    if re.match(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", magic):
        return bz2.open(raw)
    if magic.startswith(b"\xfd7zXZ\x00"):
        return lzma.open(raw)
    if magic.startswith(b"\x28\xb5\x2f\xfd") or (magic[1:4] == b"\x2a\x4d\x18" and path.suffix.lower() == ".zst"):
        import pyarrow  # its decoder, unlike the zstandard package's, reports a file that is cut short

        return pyarrow.CompressedInputStream(raw, "zstd")
    return raw
