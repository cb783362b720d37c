"""The run folder: manifest.json, summary.json, results/*.jsonl and report.html.

Shards are committed in input order, so the results are always a prefix of the input. A commit writes the shard's file
and then summary.json, each by an atomic rename; the summary's `rows` says how far the run has come.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import orjson

from structattack.engine.data.durable import DRAFT, READY, discard_draft, hold, promote_draft, read_json, write_durably
from structattack.engine.data.files import user_path
from structattack.engine.data.shapes import NUMBER, read_shaped, require_shape
from structattack.engine.errors import UserError
from structattack.engine.runtime.lines import read_rows

FORMAT = 1
MANIFEST, SUMMARY, RESULTS, REPORT = "manifest.json", "summary.json", "results", "report.html"
ANEW = "Pass another --out, or --overwrite to discard the earlier results."

_MANIFEST_SHAPE = {
    "options": {"attack": str, "search": dict, "victim": {"victim": str | None}, "read": dict},
    "data": {str: str},
    "victim": str | None,
    "beside": dict,
    "location": dict | None,
    "locations_beside": {str: dict},
    "directory": str,
    "versions": dict,
}
_LOCATION_SHAPE = {"kind": str, "name": str, "fingerprint": str}
_SUMMARY_SHAPE = {
    **dict.fromkeys(("rows", "bytes", "examples", "queries"), int),
    **dict.fromkeys(("asr", "asr_upper"), NUMBER | None),
    **dict.fromkeys(("clean", "estimate"), dict | None),
    "complete": bool,
    "seconds": {"startup": NUMBER, "attack": NUMBER},
    "statuses": dict.fromkeys(("success", "resisted", "budget", "too_long", "invalid"), int),
    "counts": {str: int},
    "warnings": [str],
    "workers": [dict],
}


def read_manifest(run: str | Path) -> dict[str, Any]:
    if (user_path(run) / READY).exists():
        raise UserError(f"{run} is halfway through being replaced. Run its command again, without --overwrite.")
    return _manifest(user_path(run))


def _manifest(run: Path) -> dict[str, Any]:
    path = run / MANIFEST
    if not path.is_file():
        raise UserError(f"{run} is not a run folder: it has no {MANIFEST}.")
    manifest = read_json(path)
    require_shape(path, manifest, dict)
    if manifest.get("format") != FORMAT:
        raise UserError(f"{path} has format {manifest.get('format')}; this structattack reads format {FORMAT}.")
    require_shape(path, manifest, _MANIFEST_SHAPE)
    for location in filter(None, (manifest["location"], *manifest["locations_beside"].values())):
        require_shape(path, location, _LOCATION_SHAPE, "location")
    return manifest


def is_run(path: Path) -> bool:
    """Other programs write a manifest.json too, so its name and its `format` prove nothing."""
    try:
        return bool(_manifest(path))
    except UserError:
        return False


def read_summary(run: str | Path) -> dict[str, Any] | None:
    """None until the first shard is committed."""
    path = user_path(run) / SUMMARY
    return read_shaped(path, _SUMMARY_SHAPE) if path.is_file() else None


def read_run(run: str | Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The manifest and the summary of a run that has results."""
    manifest, summary = read_manifest(run), read_summary(run)
    if summary is None:
        raise UserError(f"{run} has no {SUMMARY}: no row of it is finished, or the file was removed.")
    return manifest, summary


def read_results(run: str | Path) -> Iterator[dict[str, Any]]:
    """The committed result rows of a run, in input order."""
    yield from pick_results(run, read_run(run)[1], [True])


def pick_results(run: str | Path, summary: dict[str, Any], picks: Sequence[bool]) -> Iterator[dict[str, Any]]:
    """Of the rows that `summary` counts, those at which `picks`, repeated, is true. The others are not parsed."""
    wanted = cycle(picks)
    for path in committed_files(user_path(run), summary):
        yield from read_rows(path, wanted)


def committed_files(run: Path, summary: dict[str, Any]) -> list[Path]:
    """The result files that the summary vouches for, checked to be all there."""
    paths = [path for path in _result_files(run) if int(path.stem) < summary["rows"]]
    size = sum(path.stat().st_size for path in paths)
    if size != summary["bytes"]:
        raise UserError(
            f"{run / RESULTS} holds {size:,} bytes of results where {SUMMARY} records {summary['bytes']:,}: "
            "files were removed or edited."
        )
    return paths


def reserved_paths(run: Path) -> list[Path]:
    """What only the run itself may write to."""
    return [run / name for name in (MANIFEST, SUMMARY, RESULTS, REPORT, DRAFT)]


def _result_files(run: Path) -> list[Path]:
    return sorted((run / RESULTS).glob("[0-9]" * 12 + ".jsonl"))


class RunFolder:
    """The only writer of a run folder, for as long as `open_folder` holds its lock."""

    def __init__(self, path: Path, is_draft: bool = False) -> None:
        self.path, self._is_draft = path, is_draft

    @property
    def draft(self) -> "RunFolder":
        """Where the run grows that is to replace this one."""
        return RunFolder(self.path / DRAFT, is_draft=True)

    def earlier(self) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """The manifest and the summary of the rows that are here, if there are any."""
        if (self.path / SUMMARY).is_file():
            return read_run(self.path)
        if any(int(path.stem) for path in _result_files(self.path)):  # a kill leaves the first at most
            raise UserError(f"{self.path} holds results, but its {SUMMARY} is gone.")
        return None

    def afresh(self) -> "RunFolder":
        """Where to start again from the first row. Results that are here stay until `finish`."""
        discard_draft(self.path)
        return self.draft if (self.path / SUMMARY).exists() or _result_files(self.path) else self

    def begin(self, manifest: dict[str, Any]) -> None:
        self._write(self.path / MANIFEST, orjson.dumps({"format": FORMAT, **manifest}, option=orjson.OPT_INDENT_2))
        if (self.path / REPORT).is_file():  # it describes the rows before this start
            (self.path / REPORT).unlink()

    def commit(self, first_row: int, lines: Iterable[bytes], summary: dict[str, Any]) -> None:
        self._write(self.path / RESULTS / f"{first_row:012d}.jsonl", lines)
        self.summarise(summary)

    def summarise(self, summary: dict[str, Any]) -> None:
        self._write(self.path / SUMMARY, orjson.dumps(summary, option=orjson.OPT_INDENT_2))

    def finish(self) -> None:
        """A draft now takes the place of the run that it was made to replace."""
        if self._is_draft:
            run = self.path.parent
            with _writing(run):
                promote_draft(run, [run / REPORT, *_result_files(run)])

    def _write(self, path: Path, content: bytes | Iterable[bytes]) -> None:
        """A run that its owner has made private stays so."""
        with _writing(path):
            path.parent.mkdir(exist_ok=True)
            write_durably(path, content, self.path, like=(self.path.parent if self._is_draft else self.path) / MANIFEST)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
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
            stack.enter_context(hold(path, _has_manifest, foreign=foreign, busy=busy))
        except OSError as error:
            raise UserError(f"Cannot use {path} as the run folder: {error.strerror}.") from None
        yield RunFolder(path)


def _has_manifest(path: Path) -> bool:
    """A manifest.json that is not a run's is refused with the cause."""
    try:
        return (path / MANIFEST).exists() and bool(_manifest(path))
    except UserError as error:
        raise UserError(f"{error} So {path} is not taken for a run folder. Pass another --out.") from None
