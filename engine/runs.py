"""Put a run over files together: check it, resume it, drive it and summarise it."""

import hashlib
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import orjson

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.data.files import Paths, as_list
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError
from structattack.engine.report.gate import rate_failure
from structattack.engine.report.page import quick_report
from structattack.engine.report.summary import estimate, summarise
from structattack.engine.runtime.bundle import FileStream
from structattack.engine.runtime.driver import Executor, InProcess, drive
from structattack.engine.runtime.folder import REPORT, RunFolder, check_resumable, default_options, discard, open_folder
from structattack.engine.runtime.job import Job, locate_beside, locate_victim
from structattack.engine.runtime.options import RunOptions
from structattack.engine.runtime.ray_pool import ray_pool
from structattack.engine.runtime.recorder import Recorder
from structattack.engine.runtime.tally import examples
from structattack.engine.victims.locate import tokenizer_fingerprint
from structattack.engine.victims.options import MACHINE_OPTIONS, VictimOptions
from structattack.engine.victims.sample import sample_of

_LIBRARIES = ("structattack", "torch", "transformers", "tokenizers", "numpy")


class Observer:
    """Override what you want to hear of."""

    def note(self, text: str) -> None:
        """What was found or what happened, as a line for people."""

    def advance(self, rows: int, expected: float, examples: int) -> None:
        """The rows committed, of about how many."""


@dataclass(frozen=True)
class Run:
    folder: Path
    summary: dict[str, Any]
    report: Path | None = None  # None if it could not be written
    failure: str | None = None  # why the run does not pass `fail_above`


def run(
    data: Paths,
    victim: VictimOptions | None = None,
    attack: AttackOptions | None = None,
    options: RunOptions | None = None,
    read: ReadOptions | None = None,
    observer: Observer | None = None,
) -> Run:
    """Attack files into a run folder, as `structattack-batch` does. The same call resumes."""
    began = time.perf_counter()
    victim, attack, read = victim or VictimOptions(), attack or AttackOptions(), read or ReadOptions()
    options, observer = options or RunOptions(), observer or Observer()
    if options.fail_above is not None and not attack.has_victim:
        raise UserError("--fail-above needs a victim, and this run only generates.")
    if read.characters and attack.on_structure:
        raise UserError(f"--characters is for entities, and --attack {attack.attack} is for parsers and POS taggers.")
    if victim.tokenizer and os.path.isdir(victim.tokenizer):  # so that `verify` finds it from anywhere
        victim = replace(victim, tokenizer=os.path.abspath(victim.tokenizer))
    with Source(data, read) as head, Source(data, read) as source:
        for note in source.notes:
            observer.note(note)
        location = locate_victim(victim, attack)
        job = Job(location, locate_beside(attack, location), victim, attack, sample_of(head), os.getcwd())
        recorded = {name: value for name, value in asdict(victim).items() if name not in MACHINE_OPTIONS}
        identity: dict[str, Any] = {
            "options": {
                "attack": attack.attack,
                "search": orjson.loads(orjson.dumps(asdict(attack))),  # tuples as the manifest will give them back
                "victim": recorded | {"victim": location and location.name},
                "read": asdict(read),
            },
            "data": source.fingerprint(),
            "victim": location and location.fingerprint,
            "beside": {"tokenizer": tokenizer_fingerprint(victim.tokenizer)}
            | {role: other.fingerprint for role, other in job.beside.items()},
        }
        path = Path(options.out or _default_folder(as_list(data), identity["options"]))
        with open_folder(path) as folder:
            earlier = None if options.overwrite else check_resumable(path, identity)
            if earlier and _is_finished(earlier, options):
                observer.note(f"{path} already holds this run. Pass --overwrite to run it again.")
                return _finish(path, earlier, options, observer)
            observer.note(f"Resuming {path} at row {earlier['rows']:,}." if earlier else f"Writing to {path}.")
            with _executor(job, options, observer) as executor:
                if options.overwrite:  # only now, when the new run is known to work
                    discard(path)
                folder.begin(identity | _provenance(job, executor))
                startup = time.perf_counter() - began
                summary = _record(source, executor, folder, earlier, job, options, observer, startup)
            return _finish(path, summary, options, observer)


def _finish(path: Path, summary: dict[str, Any], options: RunOptions, observer: Observer) -> Run:
    failure = None if options.fail_above is None else rate_failure(summary, options.fail_above)
    try:
        report = path / REPORT if (path / REPORT).is_file() else quick_report(path)
    except Exception as error:  # whatever it is, the results are safe and worth more than their page
        cause = error if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        observer.note(f"The results are kept, but there is no report ({cause}). Try: structattack report {path}")
        report = None
    return Run(path, summary, report, failure)


def _record(
    source: Source,
    executor: Executor,
    folder: RunFolder,
    earlier: dict[str, Any] | None,
    job: Job,
    options: RunOptions,
    observer: Observer,
    startup: float,
) -> dict[str, Any]:
    counts = Counter(earlier["counts"] if earlier else {})
    before = earlier["seconds"] if earlier else {"startup": 0.0, "attack": 0.0}
    stream = FileStream(source, counts["rows"], options.limit)
    began = time.perf_counter()

    def summary_of(counts: Counter[str]) -> dict[str, Any]:
        types = {name for worker in executor.workers for name in worker.get("types", ())}
        spent = before["attack"] + time.perf_counter() - began
        summary = {
            "complete": counts["rows"] == stream.total,
            "seconds": {"startup": round(before["startup"] + startup, 3), "attack": round(spent, 3)},
            "rows_per_second": round(counts["rows"] / spent, 2),
            **summarise(counts, job.attack.attack == "viba" and job.attack.per_sentence == "all", types),
            "workers": executor.workers,
        }
        return summary | {"estimate": None if summary["complete"] else estimate(summary, stream.expected_rows())}

    observer.advance(counts["rows"], min(stream.expected_rows(), options.limit or float("inf")), examples(counts))
    with Recorder(folder, counts, options.max_examples, summary_of, observer.note) as recorder:
        for shard in drive(stream, executor, counts["rows"]):
            recorder.add(shard)
            expected = min(stream.expected_rows(), options.limit or float("inf"))
            observer.advance(recorder.counts["rows"], expected, examples(recorder.counts))
            if recorder.has_enough:
                break
    summary = summary_of(recorder.counts)
    folder.summarise(summary)
    return orjson.loads(orjson.dumps(summary))  # as a later call will read it


@contextmanager
def _executor(job: Job, options: RunOptions, observer: Observer) -> Iterator[Executor]:
    if options.uses_ray:
        with ray_pool(job, options, observer.note) as pool:
            yield pool
    else:
        yield InProcess(job.start(options.threads))


def _is_finished(summary: dict[str, Any], options: RunOptions) -> bool:
    stops = (summary["rows"], options.limit), (summary["examples"], options.max_examples)
    return summary["complete"] or any(most is not None and done >= most for done, most in stops)


def _default_folder(data: list[str | Path], options: dict[str, Any]) -> Path:
    """Options at their defaults are left out of the name, so a new option renames no folder."""
    defaults = default_options()
    given = {
        name: value
        for name, value in (options["search"] | options["victim"] | options["read"]).items()
        if value not in (defaults[name], None)
    }
    paths = [os.path.abspath(path) for path in data]
    digest = hashlib.sha256(orjson.dumps([paths, given], option=orjson.OPT_SORT_KEYS)).hexdigest()
    names = Path(paths[0]).name.split(".")[0], options["attack"].rpartition(":")[2], digest[:8]
    return Path("runs", re.sub(r"[^\w.]+", "-", "-".join(names)).strip("-"))


def _provenance(job: Job, executor: Executor) -> dict[str, Any]:
    def version(name: str) -> str | None:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            return None

    return {
        "location": job.location and asdict(job.location),
        "locations_beside": {role: asdict(other) for role, other in job.beside.items()},
        "directory": job.directory,
        "versions": {name: version(name) for name in _LIBRARIES},
        "workers": executor.workers,
    }
