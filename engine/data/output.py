"""Files that appear whole or not at all."""

import bz2
import gzip
import lzma
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from structattack.engine.data.files import display
from structattack.engine.errors import UserError


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[IO[bytes]]:
    """A stream, compressed if the name says so, to a temporary file that takes the name once all went well."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp") if target.name else target
    _check_free(path, overwrite)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(temporary, "xb") as raw, _compress(raw, path.suffix.lower()) as stream:
            yield stream
        _check_free(path, overwrite)
        temporary.replace(target)
    except OSError as error:
        raise UserError(f"{display(path)}: cannot be written: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _check_free(path: Path, overwrite: bool) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise UserError(f"{display(path)}: is a folder or a device; name a file")
    if os.path.exists(path) and not overwrite:
        raise UserError(f"{display(path)}: already exists; pass --overwrite to replace it")


def _compress(raw: IO[bytes], extension: str) -> Any:
    if extension == ".gz":
        return gzip.GzipFile("", "wb", 4, raw, mtime=0)  # no name or time, so that the same rows give the same bytes
    if extension == ".bz2":
        return bz2.open(raw, "wb")
    if extension == ".xz":
        return lzma.open(raw, "wb", preset=1)
    if extension == ".zst":
        import pyarrow

        return pyarrow.CompressedOutputStream(raw, "zstd")
    return raw
