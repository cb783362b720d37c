"""A training's folder: the best model so far, `training.json`, and until the end the state to resume from."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from structattack.engine.data.durable import hold, move_durably, write_durably
from structattack.engine.errors import UserError

FORMAT = 1
RECORD, STATE, _STAGING = "training.json", "resume.safetensors", ".staging"


class TrainingFolder:
    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self.state = path, path / STATE
        # `files` lists all that the training has written: nothing else is ever deleted.
        self.record: dict[str, Any] = {"format": FORMAT, "identity": identity, "finished": False, "files": []}

    def publish(self, write: Callable[[Path], object]) -> None:
        """`write` fills an empty folder, whose files then replace ours. A kill never leaves half a file."""
        staging = self.path / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        write(staging)
        names = sorted(file.name for file in staging.iterdir())
        self.update(files=sorted({*self.record["files"], *names}))
        for name in names:
            shutil.copymode(self.path / RECORD, staging / name)  # safetensors writes for the owner alone
            move_durably(staging / name, self.path / name)
        staging.rmdir()

    def update(self, **entries: Any) -> None:
        self.record.update(entries)
        write_durably(self.path / RECORD, json.dumps(self.record, indent=1).encode(), self.path)

    def claim(self, overwrite: bool) -> None:
        path = self.path / RECORD
        if not path.exists():
            return self.update()
        try:
            found = json.loads(path.read_bytes())
            identity, files = {"format": found["format"], **found["identity"]}, set(found["files"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path}: not a training's record; choose another folder") from error
        if overwrite:
            self.state.unlink(missing_ok=True)  # first, so that a kill here cannot resume without the best model
            for file in list(self.path.iterdir()):
                if file.name in files:
                    file.unlink()
            return self.update()
        wanted = {"format": FORMAT, **self.record["identity"]}
        if changed := sorted(key for key in wanted | identity if wanted.get(key) != identity.get(key)):
            raise UserError(
                f"{self.path} holds a training that differs in {', '.join(changed)}; "
                "choose another folder, or replace it with --overwrite"
            )
        if found.get("finished") and (lost := sorted(files - {STATE, *os.listdir(self.path)})):
            raise UserError(f"{self.path}: the finished training has lost {lost[0]}; train again with --overwrite")
        self.record = found
        return None


@contextmanager
def open_folder(path: Path, identity: dict[str, Any], overwrite: bool = False) -> Iterator[TrainingFolder]:
    """Hold `path` for the training that `identity`, a JSON object, describes: a new one, or the same one again."""
    foreign = f"{path} holds files that are not a training's; choose an empty folder"
    try:
        with hold(path, RECORD, foreign=foreign, busy=f"{path}: another training is running there"):
            folder = TrainingFolder(path, json.loads(json.dumps(identity)))
            folder.claim(overwrite)
            yield folder
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path}: cannot keep a training there ({error})") from error


def holds_finished(path: Path) -> bool:
    """Whether `path` holds the end of some training. `open_folder` says if it is the wanted one, and what is amiss."""
    try:
        return json.loads((path / RECORD).read_bytes())["finished"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
