"""A training's folder: the best model so far, `training.json`, and until the end the state to resume from."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from structattack.engine.data.durable import (
    DRAFT,
    discard_draft,
    draft_files,
    hold,
    move_durably,
    promote_draft,
    write_durably,
)
from structattack.engine.data.shapes import read_shaped
from structattack.engine.errors import UserError

FORMAT = 1
RECORD, STATE, _STAGING = "training.json", "resume.safetensors", ".staging"
PRETRAINED, LOG = "pretrained", "log.jsonl"  # what an attacker's folder holds beside its record's `files`
_RECORD_SHAPE = {"format": int, "identity": dict, "finished": bool, "files": [str]}


class TrainingFolder:
    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self.state = path, path / STATE
        # `files` lists all that the training has written: nothing else is ever replaced or deleted.
        self.record: dict[str, Any] = {"format": FORMAT, "identity": identity, "finished": False, "files": []}

    def publish(self, write: Callable[[Path], object]) -> None:
        """`write` fills an empty folder, whose files then replace ours. A kill never leaves half a file."""
        staging = self.path / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        write(staging)
        names = sorted(file.name for file in staging.iterdir())
        _require_own(self.path, names)
        self.update(files=sorted({*self.record["files"], *names}))
        for name in names:
            shutil.copymode(self.path / RECORD, staging / name)  # safetensors writes for the owner alone
            move_durably(staging / name, self.path / name)
        staging.rmdir()

    def update(self, **entries: Any) -> None:
        self.record.update(entries)
        write_durably(
            self.path / RECORD, json.dumps(self.record, indent=1).encode(), self.path, _home(self.path) / RECORD
        )

    def changes(self, found: dict[str, Any]) -> list[str]:
        """The settings in which the record `found` is of another training."""
        wanted, identity = ({"format": it["format"], **it["identity"]} for it in (self.record, found))
        return sorted(key for key in wanted | identity if wanted.get(key) != identity.get(key))

    def claim(self) -> None:
        if not (found := _read_record(self.path)):
            self.path.mkdir(exist_ok=True)
            return self.update()
        if changed := self.changes(found):
            raise UserError(
                f"{self.path} holds a training that differs in {', '.join(changed)}; "
                "choose another folder, or replace it with --overwrite"
            )
        if found["finished"] and (lost := sorted(set(found["files"]) - {STATE, *os.listdir(self.path)})):
            raise UserError(f"{self.path}: the finished training has lost {lost[0]}; train again with --overwrite")
        self.record = found
        return None


@contextmanager
def open_folder(path: Path, identity: dict[str, Any], overwrite: bool = False) -> Iterator[TrainingFolder]:
    """Hold `path` for the training that `identity`, a JSON object, describes: a new one, or the same one again.

    A training that overwrites another works in a draft, so the earlier model stays until the new one is finished.
    """
    foreign = f"{path} holds files that are not a training's; choose an empty folder"
    identity = json.loads(json.dumps(identity))
    try:
        with hold(path, _is_training, foreign=foreign, busy=f"{path}: another training is running there"):
            if overwrite:
                discard_draft(path)
            draft, begun = TrainingFolder(path / DRAFT, identity), _read_record(path / DRAFT)
            replaces = not draft.changes(begun) if begun else overwrite and _is_training(path)
            folder = draft if replaces else TrainingFolder(path, identity)
            folder.claim()
            yield folder
            if replaces and folder.record["finished"]:
                _require_own(path, draft_files(draft.path))
                promote_draft(path, _own_files(path))
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path}: cannot keep a training there ({error})") from error


def holds_finished(path: Path) -> bool:
    """Whether `path` holds the end of some training. `open_folder` says if it is the wanted one, and what is amiss."""
    with suppress(UserError):
        return bool((record := _read_record(path)) and record["finished"])
    return False


def _read_record(path: Path) -> dict[str, Any] | None:
    try:
        return read_shaped(path / RECORD, _RECORD_SHAPE) if (path / RECORD).exists() else None
    except UserError as error:
        raise UserError(f"{error} It is not a training's record; choose another folder") from None


def _is_training(path: Path) -> bool:
    return _read_record(path) is not None


def _own_files(path: Path) -> list[Path]:
    if not (record := _read_record(path)):
        return []
    names = {RECORD, *record["files"], *([LOG] if _is_training(path / PRETRAINED) else [])}
    return [*(file for file in path.iterdir() if file.name in names), *_own_files(path / PRETRAINED)]


def _home(path: Path) -> Path:
    """Where a training's files will end up, which for a draft is the folder above it."""
    return path.parent if path.name == DRAFT else path


def _require_own(path: Path, names: Iterable[str | Path]) -> None:
    """Refuse to replace a file that no training wrote."""
    home = _home(path)
    own = _own_files(home)
    if foreign := [file for name in names if (file := home / name).exists() and file not in own]:
        raise UserError(f"{foreign[0]} was not written by a training, and would be written over; move it, and resume")
