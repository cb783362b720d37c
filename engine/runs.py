"""Put a run over files together: check it, resume it, drive it and summarise it."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.registry import locate_attack
from structattack.engine.data.files import Paths, as_list, user_path
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.output import require_not_input
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError, describe
from structattack.engine.report.gate import rate_failure, require_true_summary
from structattack.engine.report.page import current_report
from structattack.engine.report.summary import estimate, summarise
from structattack.engine.runtime.bundle import FileStream
from structattack.engine.runtime.driver import Executor, InProcess, drive
from structattack.engine.runtime.folder import (
    ANEW,
    RunFolder,
    committed_files,
    is_run,
    open_folder,
    read_manifest,
    reserved_paths,
)
from structattack.engine.runtime.job import Job, locate_beside, locate_victim
from structattack.engine.runtime.manifest import (
    Manifest,
    default_folder,
    differences,
    fingerprints_suffice,
    input_files,
    new_manifest,
)
from structattack.engine.runtime.options import RunOptions
from structattack.engine.runtime.ray_pool import ray_pool
from structattack.engine.runtime.recorder import Recorder
from structattack.engine.runtime.spot_check import first_stale_row
from structattack.engine.runtime.tally import examples
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.sample import sample_of


class Observer:
    """Override what you want to hear of."""

    def note(self, text: str) -> None:
        """What was found or what happened, as a line for people."""

    def worker_note(self, text: str) -> None:
        """A note about the workers: the cluster that they are on, a wait, a death or a stall."""
        self.note(text)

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
    if victim.tokenizer and user_path(victim.tokenizer).is_dir():  # so that `verify` finds it from anywhere
        victim = replace(victim, tokenizer=os.path.abspath(user_path(victim.tokenizer)))
    with Source(data, read) as head, Source(data, read) as source:
        for note in source.notes:
            observer.note(note)
        location, here = locate_victim(victim, attack), os.getcwd()
        beside, attack_source = locate_beside(attack, location), locate_attack(attack, here)
        job = Job(location, beside, victim, attack, sample_of(head), here, attack_source)
        manifest = new_manifest(job, source, read)
        path = user_path(options.out) if options.out else default_folder(as_list(data), manifest)
        with open_folder(path) as folder:
            require_not_input(reserved_paths(path), input_files(manifest), "Pass another --out.")
            summary = _Runner(job, manifest, source, read, options, observer, began).fill(folder)
            return _finish(path, summary, options, observer)


def _finish(path: Path, summary: dict[str, Any], options: RunOptions, observer: Observer) -> Run:
    failure = None if options.fail_above is None else rate_failure(summary, options.fail_above)
    try:
        report = current_report(path)
    except Exception as error:  # whatever it is, the results are safe and worth more than their page
        observer.note(
            f"The results are kept, but there is no report ({describe(error)}). Try: structattack report {path}"
        )
        report = None
    return Run(path, summary, report, failure)


@dataclass
class _Runner:
    job: Job
    manifest: Manifest
    source: Source
    read: ReadOptions
    options: RunOptions
    observer: Observer
    began: float

    def fill(self, home: RunFolder) -> dict[str, Any]:
        """Bring the folder to hold this run, as far as it was asked for. Returns the summary."""
        folder, earlier, proven = (home, None, True) if self.options.overwrite else self._resumable(home)
        finished = earlier if earlier and self._is_finished(earlier) else None
        if finished:
            self.observer.note(f"{home.path} already holds this run. Pass --overwrite to run it again.")
        else:
            start = f"Resuming {home.path} at row {earlier['rows']:,}." if earlier else f"Writing to {home.path}."
            self.observer.note(start)
        if not (finished and proven):
            with self._executor() as executor:
                if earlier and not proven:
                    self._spot_check(folder, earlier, executor)
                if self.options.overwrite:  # only now, when the new run is known to work
                    folder = home.afresh()
                finished = finished or self._record(folder, earlier, executor)
        folder.finish()
        assert finished is not None
        return finished

    def _resumable(self, home: RunFolder) -> tuple[RunFolder, dict[str, Any] | None, bool]:
        """The folder to go on in, its summary if it has rows, and whether fingerprints prove those to be current."""
        draft = home.draft
        folder = (
            draft if is_run(draft.path) and not any(differences(read_manifest(draft.path), self.manifest)) else home
        )
        try:
            if not (earlier := folder.earlier()):
                return folder, None, True
            manifest, summary = earlier
            if changes := list(differences(manifest, self.manifest)):
                raise UserError(f"{home.path} holds a different run: {'; '.join(changes[:5])}.")
            committed_files(folder.path, summary)
            if self.options.fail_above is not None:
                require_true_summary(folder.path)
                self._require_no_row_left(folder, summary)
        except UserError as error:
            raise UserError(f"{error} {ANEW}") from None
        return folder, summary, fingerprints_suffice(manifest, self.manifest)

    def _require_no_row_left(self, folder: RunFolder, summary: dict[str, Any]) -> None:
        with Source(self.source.files, self.read) as source:
            if summary["complete"] and FileStream(source, summary["rows"]).take(1, 1):
                raise UserError(f"{folder.path} is recorded as complete, but the input has more rows than it holds.")

    def _is_finished(self, summary: dict[str, Any]) -> bool:
        stops = (summary["rows"], self.options.limit), (summary["examples"], self.options.max_examples)
        return summary["complete"] or any(most is not None and done >= most for done, most in stops)

    @contextmanager
    def _executor(self) -> Iterator[Executor]:
        if self.options.uses_ray:
            with ray_pool(self.job, self.options, self.observer.worker_note) as pool:
                yield pool
        else:
            yield InProcess(self.job.start(self.options.threads))

    def _spot_check(self, folder: RunFolder, summary: dict[str, Any], executor: Executor) -> None:
        self.observer.note("Running some of its rows again, to see that they still hold.")
        with Source(self.source.files, self.read) as source:
            stale = first_stale_row(folder.path, summary, source, executor)
        if stale is not None:
            raise UserError(
                f"{folder.path} holds a different run: row {stale:,} now comes out differently, so the victim or the "
                f"attack has changed, or does not repeat. {ANEW}"
            )

    def _record(self, folder: RunFolder, earlier: dict[str, Any] | None, executor: Executor) -> dict[str, Any]:
        attack, options, observer = self.job.attack, self.options, self.observer
        folder.begin(self.manifest | {"workers": executor.workers})
        counts = Counter(earlier["counts"] if earlier else {})
        before = earlier["seconds"] if earlier else {"startup": 0.0, "attack": 0.0}
        startup = before["startup"] + time.perf_counter() - self.began
        stream = FileStream(self.source, counts["rows"], options.limit)
        began = time.perf_counter()

        def summary_of(counts: Counter[str]) -> dict[str, Any]:
            if complete := counts["rows"] == stream.total:
                self.source.require_unchanged()
            types = {name for worker in executor.workers for name in worker.get("types", ())}
            spent = before["attack"] + time.perf_counter() - began
            summary = {
                "complete": complete,
                "seconds": {"startup": round(startup, 3), "attack": round(spent, 3)},
                "rows_per_second": round(counts["rows"] / spent, 2),
                **summarise(counts, attack.attack == "viba" and attack.per_sentence == "all", types),
                "workers": executor.workers,
            }
            return summary | {"estimate": None if complete else estimate(summary, stream.expected_rows())}

        def report_progress(counts: Counter[str]) -> None:
            observer.advance(
                counts["rows"], min(stream.expected_rows(), options.limit or float("inf")), examples(counts)
            )

        report_progress(counts)
        with Recorder(folder, counts, options.max_examples, summary_of, observer.worker_note) as recorder:
            for shard in drive(stream, executor, counts["rows"]):
                recorder.add(shard)
                report_progress(recorder.counts)
                if recorder.has_enough:
                    break
        summary = summary_of(recorder.counts)
        folder.summarise(summary)
        return orjson.loads(orjson.dumps(summary))  # as a later call will read it
