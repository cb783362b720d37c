"""The run folder: manifest.json, summary.json, results/*.jsonl and report.html.

Shards are committed in input order, so the results are always a prefix of the input. A commit writes the shard's file
and then summary.json, each by an atomic rename; the summary's `rows` says how far the run has come.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from itertools import compress, cycle
from pathlib import Path
from typing import Any

import orjson

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.data.durable import hold, read_json, write_durably
from structattack.engine.data.options import ReadOptions
from structattack.engine.errors import UserError
from structattack.engine.option import flag
from structattack.engine.victims.options import VictimOptions

FORMAT = 1
MANIFEST, SUMMARY, RESULTS, REPORT = "manifest.json", "summary.json", "results", "report.html"
ANEW = "Pass another --out, or --overwrite to discard the earlier results."


def read_manifest(run: str | Path) -> dict[str, Any]:
    path = Path(run) / MANIFEST
    if not path.is_file():
        raise UserError(f"{run} is not a run folder: it has no {MANIFEST}.")
    manifest = read_json(path)
    if manifest.get("format") != FORMAT:
        raise UserError(f"{path} has format {manifest.get('format')}; this structattack reads format {FORMAT}.")
    return manifest


def read_summary(run: str | Path) -> dict[str, Any] | None:
    """None until the first shard is committed."""
    path = Path(run) / SUMMARY
    return read_json(path) if path.is_file() else None


def read_results(run: str | Path) -> Iterator[dict[str, Any]]:
    """The committed result rows of a run, in input order."""
    return pick_results(run, [True])


def pick_results(run: str | Path, picks: Sequence[bool]) -> Iterator[dict[str, Any]]:
    """The rows at which `picks`, repeated, is true. The others are not parsed."""
    read_manifest(run)
    wanted = cycle(picks)
    for path in _committed(Path(run)):
        with path.open("rb", buffering=1 << 20) as lines:
            for number, line in compress(enumerate(lines, 1), wanted):
                try:
                    yield orjson.loads(line)
                except orjson.JSONDecodeError as error:
                    raise UserError(f"{path}:{number}: {error.msg}") from None


def read_run(run: str | Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The manifest and the summary of a run that has results."""
    return read_manifest(run), _required_summary(Path(run))


def _required_summary(run: Path) -> dict[str, Any]:
    summary = read_summary(run)
    if summary is None:
        raise UserError(f"{run} has no {SUMMARY}: no row of it is finished, or the file was removed.")
    return summary


def _committed(run: Path) -> list[Path]:
    """The result files that the summary vouches for, checked to be all there."""
    summary = _required_summary(run)
    paths = [path for path in _result_files(run) if path.name < _name(summary["rows"])]
    size = sum(path.stat().st_size for path in paths)
    if size != summary["bytes"]:
        raise UserError(
            f"{run / RESULTS} holds {size:,} bytes of results where {SUMMARY} records {summary['bytes']:,}: "
            "files were removed or edited."
        )
    return paths


def _result_files(run: Path) -> list[Path]:
    return sorted((run / RESULTS).glob("[0-9]*.jsonl"))


def _name(first_row: int) -> str:
    return f"{first_row:012d}.jsonl"


class RunFolder:
    """The only writer of a run folder, for as long as `open_folder` holds its lock."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def begin(self, manifest: dict[str, Any]) -> None:
        self._write(self.path / MANIFEST, orjson.dumps({"format": FORMAT, **manifest}, option=orjson.OPT_INDENT_2))
        if (self.path / REPORT).is_file():  # it describes the rows before this start
            (self.path / REPORT).unlink()

    def commit(self, first_row: int, lines: bytes, summary: dict[str, Any]) -> None:
        self._write(self.path / RESULTS / _name(first_row), lines)
        self.summarise(summary)

    def summarise(self, summary: dict[str, Any]) -> None:
        self._write(self.path / SUMMARY, orjson.dumps(summary, option=orjson.OPT_INDENT_2))

    def _write(self, path: Path, content: bytes) -> None:
        try:
            path.parent.mkdir(exist_ok=True)
            write_durably(path, content, self.path)
        except OSError as error:
            raise UserError(
                f"Cannot write {path}: {error.strerror}. Finished rows are kept; the same command resumes."
            ) from None


@contextmanager
def open_folder(path: Path) -> Iterator[RunFolder]:
    """Lock a new, empty or earlier run folder."""
    foreign = f"{path} is neither empty nor a run folder. Pass another --out."
    busy = f"Another run is writing to {path}. Wait for it, or pass another --out."
    with ExitStack() as stack:
        try:
            stack.enter_context(hold(path, MANIFEST, foreign=foreign, busy=busy))
        except OSError as error:
            raise UserError(f"Cannot use {path} as the run folder: {error.strerror}.") from None
        yield RunFolder(path)


def check_resumable(run: Path, identity: dict[str, Any]) -> dict[str, Any] | None:
    """The summary to resume from, if any. Refuses, by name, whatever differs from the run that was begun."""
    manifest = read_manifest(run) if (run / MANIFEST).exists() else {}
    summary = read_summary(run)
    if summary is None:
        if any(path.name != _name(0) for path in _result_files(run)):  # a kill leaves the first at most
            raise UserError(f"{run} holds results, but its {SUMMARY} is gone. {ANEW}")
        return None
    changes = list(_differences({key: manifest[key] for key in identity}, identity))
    if changes:
        raise UserError(f"{run} holds a different run: {'; '.join(changes[:5])}. {ANEW}")
    try:
        _committed(run)
    except UserError as error:
        raise UserError(f"{error} {ANEW}") from None
    return summary


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for path in old["data"] | new["data"]:
        if path not in old["data"] or path not in new["data"]:
            yield f"input {path} is {'new' if path in new['data'] else 'missing'}"
        elif old["data"][path] != new["data"][path]:
            yield f"input {path} has changed"
    if old["data"] == new["data"] and list(old["data"]) != list(new["data"]):
        yield "the input files are in another order"
    before, after = flat_options(old["options"]), flat_options(new["options"])
    for name, value in after.items():
        if before.get(name, value) != value:
            yield f"{flag(name)} was {before[name]} and is now {value}"
    if old["victim"] != new["victim"] and before["victim"] == after["victim"]:
        yield f"the victim {after['victim']} has changed"
    for role in old["beside"].keys() & new["beside"].keys():
        if old["beside"][role] != new["beside"][role]:
            yield f"the {role} has changed"


def default_options() -> dict[str, Any]:
    """By name, as a manifest gives them back."""
    return orjson.loads(orjson.dumps(asdict(VictimOptions()) | asdict(AttackOptions()) | asdict(ReadOptions())))


def flat_options(options: dict[str, Any]) -> dict[str, Any]:
    """A manifest's options by name. One that did not exist when it was written counts as its default."""
    return default_options() | options["victim"] | options["search"] | options["read"]


def discard(run: Path) -> None:
    """Remove an earlier run's results, and nothing else that the folder holds."""
    if (run / MANIFEST).exists():
        read_manifest(run)  # some other program's manifest.json gives no right to delete
        (run / SUMMARY).unlink(missing_ok=True)
        for path in _result_files(run):
            path.unlink()
