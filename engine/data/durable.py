"""Folders that one process holds at a time, and whose files outlast a kill or a power cut: a run's and a training's."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from structattack.engine.errors import UserError

_LOCK, _PARTIAL = ".lock", ".partial"


def read_json(path: Path) -> Any:
    try:
        return orjson.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except orjson.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: {error.msg}") from None


def write_durably(path: Path, content: bytes, held: Path) -> None:
    """Write a file of the folder `held` whole or not at all."""
    try:
        (held / _PARTIAL).write_bytes(content)
        move_durably(held / _PARTIAL, path)
    finally:
        (held / _PARTIAL).unlink(missing_ok=True)


def move_durably(source: Path, target: Path) -> None:
    """After a power cut, no record that was written later vouches for a file that is empty or gone."""
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    source.replace(target)
    if os.name == "posix":
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def hold(path: Path, marker: str, *, foreign: str, busy: str) -> Iterator[None]:
    """Lock a folder that is new, empty, or ours by its file `marker`. `foreign` and `busy` word the refusals.

    A folder that this creates, and that never gets its marker, is removed again.
    """
    created = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    names = {entry.name for entry in path.iterdir()}
    if marker not in names and names - {_LOCK, _PARTIAL}:
        raise UserError(foreign)
    lock = FileLock(path / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(busy) from None
    try:
        yield
    finally:
        lock.release()
        if created and not (path / marker).exists():
            shutil.rmtree(path, ignore_errors=True)
