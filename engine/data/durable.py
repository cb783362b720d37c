"""Folders that one process holds at a time, and whose files outlast a kill or a power cut: a run's and a training's.

What such a folder holds is never overwritten bit by bit. Its successor grows in the subfolder `DRAFT`, and takes its
place once it is whole.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from structattack.engine.data.output import keep_permissions
from structattack.engine.errors import UserError

DRAFT = ".replacement"
READY = ".replacing"  # the draft's name while its files are moved up
_LOCK, _PARTIAL, _OBSOLETE = ".lock", ".partial", ".obsolete"


def read_json(path: Path) -> Any:
    try:
        return orjson.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except orjson.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: {error.msg}") from None


def write_durably(path: Path, content: bytes | Iterable[bytes], held: Path, like: Path | None = None) -> None:
    """Write a file of the folder `held` whole or not at all. A new one gets the permissions of `like`."""
    try:
        (held / _PARTIAL).unlink(missing_ok=True)  # a kill may have left one that is read-only
        with (held / _PARTIAL).open("wb") as file:
            keep_permissions(like or path, held / _PARTIAL)
            file.writelines([content] if isinstance(content, bytes) else content)
        move_durably(held / _PARTIAL, path)
    finally:
        (held / _PARTIAL).unlink(missing_ok=True)


def move_durably(source: Path, target: Path) -> None:
    """After a power cut, no record that was written later vouches for a file that is empty or gone."""
    with source.open("rb" if os.name == "posix" else "rb+") as file:  # it may be read-only, and Windows must write
        os.fsync(file.fileno())
    keep_permissions(target, source)
    source.replace(target)
    if os.name == "posix":
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def hold(path: Path, is_ours: Callable[[Path], bool], *, foreign: str, busy: str) -> Iterator[None]:
    """Lock a folder that is new, empty or ours. `foreign` and `busy` word the refusals.

    A folder that this creates is removed again if nothing came to be in it.
    """
    created = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    if set(os.listdir(path)) - {_LOCK, _PARTIAL} and not is_ours(path):
        raise UserError(foreign)
    lock = FileLock(path / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(busy) from None
    try:
        _move_up(path)
        yield
    finally:
        lock.release()
        with suppress(OSError):
            if created and set(os.listdir(path)) <= {_LOCK}:
                (path / _LOCK).unlink(missing_ok=True)
                path.rmdir()


def discard_draft(path: Path) -> None:
    if (path / DRAFT).exists():
        shutil.rmtree(path / DRAFT)


def draft_files(draft: Path) -> list[Path]:
    """Relative to `draft`."""
    return sorted(file.relative_to(draft) for file in draft.rglob("*") if file.is_file() and file.name != _LOCK)


def promote_draft(path: Path, old_files: Iterable[Path]) -> None:
    """Put the draft of the held folder `path` in the place of `old_files`. After a kill, the next `hold` ends that."""
    obsolete = {file.relative_to(path) for file in old_files}.difference(draft_files(path / DRAFT))
    write_durably(path / DRAFT / _OBSOLETE, orjson.dumps(list(map(str, obsolete))), path / DRAFT)
    (path / DRAFT).rename(path / READY)
    _move_up(path)


def _move_up(path: Path) -> None:
    ready = path / READY
    if not ready.is_dir():
        return
    if (ready / _OBSOLETE).exists():
        for name in read_json(ready / _OBSOLETE):
            (path / name).unlink(missing_ok=True)
        (ready / _OBSOLETE).unlink()
    for name in draft_files(ready):
        (path / name).parent.mkdir(exist_ok=True)
        move_durably(ready / name, path / name)
    shutil.rmtree(ready)
