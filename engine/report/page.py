"""report.html: one page that needs nothing else."""

import base64
import hashlib
import random
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path, PurePath
from typing import Any

import orjson
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from structattack.engine.data.files import user_path
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.output import new_file, require_not_input
from structattack.engine.errors import UserError
from structattack.engine.option import flag
from structattack.engine.report import figures
from structattack.engine.report.digest import Digest
from structattack.engine.report.gate import unevaluated
from structattack.engine.report.rows import ATTACKED, SCORE_NAMES, gold_applies, task_of
from structattack.engine.report.wording import KIND_NAMES, attack_title, clip, duration, percent, visible
from structattack.engine.runtime.folder import MANIFEST, REPORT, pick_results, read_run
from structattack.engine.runtime.manifest import default_options, flat_options, input_files, public_name
from structattack.engine.runtime.tally import group

_HERE = Path(__file__).parent
# What a run reads for its own page: all of a small or a slow run, and otherwise about 2% of its time's worth.
_LEAST_BYTES, _BYTES_A_SECOND = 8 << 20, 300_000
_VERBATIM = {"labels", "mask_token", *(field.name for field in fields(ReadOptions))}  # options that hold no path
_PERIOD = 100_003  # rows; a prime, so that the sample keeps step with no repetition in the input
_HEAD_CHARACTERS, _TITLE_END = 4096, " · structattack</title>"  # by which a page is known to be ours


def write_report(
    run: str | Path,
    to: str | Path | None = None,
    *,
    overwrite: bool = False,
    progress: Callable[[int], None] | None = None,
) -> Path:
    """Write the page from every row, as `structattack report` does. `progress` gets the rows read so far.

    A file at `to` that is not a report of ours is replaced only with `overwrite`.
    """
    if to is not None and Path(to).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--to must name an .html file, not {to}.")
    manifest, summary = read_run(run)
    path = user_path(to or Path(run, REPORT))
    require_not_input([path] if to else [], input_files(manifest), "Pass another --to.")
    if to and path.is_file() and not overwrite and _TITLE_END not in _head(path):
        raise UserError(f"{to} exists and is not a report; pass --overwrite to replace it.")
    page = _page(run, manifest, summary, [True], progress)
    latest = _stamp(read_run(run)[1])
    if latest == _stamp(summary) or latest not in _head(path):  # else the run has gone on, and written a newer page
        _save(page, path, user_path(run))
    return path


def current_report(run: Path) -> Path:
    """The page that a run leaves. Where reading every row would hold the run up, it reads a sample and says so."""
    manifest, summary = read_run(run)
    if _stamp(summary) not in _head(run / REPORT):
        share = max(_LEAST_BYTES, _BYTES_A_SECOND * summary["seconds"]["attack"]) / summary["bytes"]
        rng = random.Random(0)
        picks = [True] if share >= 1 else [True, *(rng.random() < share for _ in range(_PERIOD - 1))]
        _save(_page(run, manifest, summary, picks, None), run / REPORT, run)
    return run / REPORT


def _stamp(summary: dict[str, Any]) -> str:
    """It tells which state of which run a page shows."""
    return hashlib.sha256(orjson.dumps(summary)).hexdigest()[:16]


def _head(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8", errors="replace") as page:
        return page.read(_HEAD_CHARACTERS)


def _save(page: str, path: Path, run: Path) -> None:
    with new_file(path, overwrite=True, like=run / MANIFEST) as file:
        file.write(page.encode())


def _page(
    run: str | Path,
    manifest: dict[str, Any],
    summary: dict[str, Any],
    picks: list[bool],
    progress: Callable[[int], None] | None,
) -> str:
    digest = Digest(gold_applies(task_of(manifest, summary), summary))
    for row in pick_results(run, summary, picks):
        digest.add(row)
        if progress and digest.rows % 1000 == 0:
            progress(digest.rows)
    return _render(manifest, summary, digest)


def _render(manifest: dict[str, Any], summary: dict[str, Any], digest: Digest) -> str:
    environment = Environment(
        loader=FileSystemLoader(_HERE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "count": "{:,.0f}".format, "text": _text, "duration": duration}
    script = (_HERE / "page.js").read_text(encoding="utf-8")
    options, defaults, task = flat_options(manifest["options"]), default_options(), task_of(manifest, summary)
    scores = figures.scores(summary, digest, task)
    return environment.get_template("page.html").render(
        summary=summary,
        stamp=_stamp(summary),
        digest=digest,
        task=task,
        score_name=SCORE_NAMES[task or "ner"],
        kind_name=KIND_NAMES[task or "ner"],
        attack=attack_title(_short(options["attack"], manifest), options["edit"]),
        victim=_short(options["victim"], manifest),
        data=[_text(PurePath(path).name) for path in manifest["data"]],
        options={
            flag(name): _text(value) if name in _VERBATIM else _short(value, manifest)
            for name, value in options.items()
            if name not in ("victim", "attack") and value != defaults.get(name)
        },
        fingerprint=manifest["victim"],
        versions=manifest["versions"],
        attackable=sum(summary["statuses"][status] for status in ATTACKED),
        unevaluated=task and unevaluated(summary),
        criteria=group(summary["counts"], "criterion"),
        scores=scores,
        scores_by_type=figures.scores_by_type(digest) if scores and not digest.gold_void else [],
        more=list(figures.other_figures(summary)),
        rates_by_type=figures.rates_by_type(digest),
        rates_by_length=figures.rates_by_length(digest),
        style=(_HERE / "page.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _text(text: object, *most: int) -> str:
    return visible(clip(text, *most))


def _short(value: Any, manifest: dict[str, Any]) -> str:
    if isinstance(value, list):
        return " ".join(_short(item, manifest) for item in value)
    return _text(public_name(value, manifest) if isinstance(value, str) else value)
