"""Files that appear whole or not at all, and never in the place of an input."""

import bz2
import gzip
import lzma
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from structattack.engine.data.files import display
from structattack.engine.errors import UserError


def require_not_input(outputs: Iterable[str | Path], inputs: Iterable[str | Path], advice: str) -> None:
    """Refuse to write to a file that is an input, or to a folder that holds one, under whatever name."""
    existing = [os.stat(path) for path in outputs if os.path.exists(path)]
    for path in inputs if existing else ():
        real = Path(os.path.realpath(path))
        places = [os.stat(place) for place in (real, *real.parents) if os.path.exists(place)]
        if any(os.path.samestat(place, output) for place in places for output in existing):
            raise UserError(f"{display(Path(path))} is an input, and would be written over. {advice}")


def keep_permissions(old: Path, new: Path) -> None:
    """A file that replaces another must not be readable by more people."""
    if old.exists():
        status = old.stat()
        with suppress(OSError, AttributeError):  # a group that we are not in, or a system that has none
            os.chown(new, -1, status.st_gid)
        with suppress(PermissionError):  # a file system that has no modes
            new.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def new_file(path: Path, overwrite: bool, like: Path | None = None) -> Iterator[IO[bytes]]:
    """A stream, compressed if the name says so, to a temporary file that takes the name once all went well.

    It gets the permissions of the file that it replaces, or else those of `like`.
    """
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp") if target.name else target
    _check_free(path, overwrite)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(temporary, "xb") as raw:
            keep_permissions(like if like and not target.exists() else target, temporary)
            with _compress(raw, path.suffix.lower()) as stream:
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
