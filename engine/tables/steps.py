"""The steps behind the tables. Each has a folder of its own and is done once, whichever command needs it first."""

import hashlib
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.data.durable import read_json
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.output import new_file
from structattack.engine.errors import UserError
from structattack.engine.report.summary import summarise, too_many_unusable
from structattack.engine.runs import Observer, Run, run
from structattack.engine.runtime.folder import read_results
from structattack.engine.runtime.options import RunOptions
from structattack.engine.runtime.tally import tally
from structattack.engine.tables.options import TablesOptions
from structattack.engine.training.fit import Progress
from structattack.engine.training.options import TrainOptions
from structattack.engine.training.train import train
from structattack.engine.victims.options import VictimOptions

Say = Callable[[str], None]

_RECORD, _LOCKS = "step.json", ".locks"
_LOG_SECONDS = 30


@dataclass(frozen=True)
class Splits:
    train: str
    dev: str
    test: str
    reading: ReadOptions


@dataclass(frozen=True)
class Outcome:
    """The first rows of a run. Its input is shuffled, so they are a random sample, however far the run has come."""

    run: Run
    size: int

    def first(self, size: int) -> "Outcome":
        return Outcome(self.run, min(size, self.size))

    @cached_property
    def rows(self) -> list[Any]:
        return list(islice(read_results(self.run.folder), self.size))

    @cached_property
    def summary(self) -> dict[str, Any]:
        whole = self.run.summary
        if whole["rows"] == self.size:
            return whole
        counts = tally(self.rows)
        counts["rows"] = self.size
        return whole | summarise(counts, "easr1" in whole, set())


class Steps:
    def __init__(self, root: Path, options: TablesOptions, say: Say) -> None:
        self.root, self.options, self.say = root, options, say
        self.given: dict[str, str] = {}  # by step, the models and attackers that the user has handed in
        self._trained: set[str] = set()
        self._logged = time.monotonic()

    def hand_in(self, steps: Collection[str], **named: str | None) -> None:
        """Take `--trained`, which may name any of `steps`, and what other options have `named`."""
        self.given = {step: folder for step, folder in named.items() if folder}
        for pair in self.options.trained or ():
            step, _, folder = pair.partition("=")
            if step not in steps or not folder:
                raise UserError(f"--trained {pair}: write STEP=FOLDER, where STEP is one of {', '.join(steps)}.")
            if self.given.setdefault(step, folder) != folder:
                raise UserError(f"--trained {pair}: {self.given[step]} was given for {step} too.")

    def trained(self, kind: str, name: str, fit: Callable[[Path], object]) -> str:
        """The folder of a model or an attacker. `fit` must resume, and return at once when it has finished."""
        if name in self.given:
            return self.given[name]
        if name not in self._trained:
            with self._step(f"{kind}/{name}") as folder:
                fit(folder)
            self._trained.add(name)
        return str(self.root / kind / name)

    def model(self, name: str, arch: str, files: Splits, options: Callable[[], TrainOptions]) -> str:
        """`options` may need steps of its own, which a model that was handed in spares."""

        def fit(folder: Path) -> None:
            train(arch, files.train, files.dev, folder, options(), partial(self.show_phase, "training"), files.reading)

        return self.trained("models", name, fit)

    def attack(self, name: str, data: Path, victim: VictimOptions, attack: AttackOptions, size: int | None) -> Outcome:
        with self._step(f"runs/{name}") as folder:
            where = RunOptions(str(folder), gpus=self.options.gpus, workers=self.options.workers, limit=size)
            finished = run(data, victim, attack, where, observer=_Rows(self.log, self.say))
        for warning in finished.summary["warnings"]:
            self.say(warning)
        if too_many_unusable(finished.summary):
            self.say(f"Over 1% of the rows of {folder} are invalid or too long, and count in no figure.")
        return Outcome(finished, finished.summary["rows"]).first(size or finished.summary["rows"])

    def saved(self, name: str, identity: dict[str, Any], compute: Callable[[Path], Any]) -> Any:
        """What `compute` returns, as JSON holds it. It may write files into the folder that it is given."""
        with self._step(name) as folder:
            if not (folder / _RECORD).is_file():
                write_json(folder / _RECORD, {"identity": identity, "result": compute(folder)})
            record = read_json(folder / _RECORD)
            wanted = orjson.loads(orjson.dumps(identity))
            if changed := [key for key in wanted if wanted[key] != record["identity"].get(key)]:
                raise UserError(f"{folder} was made with another {' and '.join(changed)}. Pass another --out.")
            return record["result"]

    def show_phase(self, phase: str, progress: Progress) -> None:
        self.log(f"{phase}: step {progress.step:,} of {progress.steps:,}")

    def log(self, text: str) -> None:
        if time.monotonic() - self._logged > _LOG_SECONDS:
            self.say(f"  {text}")
            self._logged = time.monotonic()

    @contextmanager
    def _step(self, name: str) -> Iterator[Path]:
        folder = self.root / name
        with exclusive(self.root, name, self.say):
            self.say(f"Step {name}")
            try:
                yield folder
            except UserError as error:
                cause, advice, _ = str(error).rpartition("--overwrite")
                if not advice:
                    raise
                cause = re.split(r"[.;] (?=[^.;]*$)", cause)[0]  # this command has no such option
                raise UserError(f"{cause}. Remove {folder} to do that step again, or pass another --out.") from None


class _Rows(Observer):
    def __init__(self, log: Say, say: Say) -> None:
        self._log, self._say = log, say

    def worker_note(self, text: str) -> None:
        self._say(text)

    def advance(self, rows: int, expected: float, examples: int) -> None:
        self._log(f"{rows:,} of about {expected:,.0f} rows")


@contextmanager
def exclusive(root: Path, name: str, say: Say) -> Iterator[None]:
    """Waits for any other command that holds `name`."""
    lock = FileLock(root / _LOCKS / name)
    try:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another command to finish {name}")
            lock.acquire()
    except OSError as error:
        raise UserError(f"Cannot write to {root}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def is_study(root: Path) -> bool:
    """Whether steps were taken in this folder. A copy of one may lack the hidden locks."""
    return (root / _LOCKS).is_dir() or (root / "data" / _RECORD).is_file()


def digest(value: Any) -> str:
    """For the name of a step that is cheap enough to do anew whenever its input changes."""
    return hashlib.sha256(orjson.dumps(value)).hexdigest()[:8]


def write_json(path: Path, value: Any) -> None:
    with new_file(path, overwrite=True) as file:
        file.write(orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
