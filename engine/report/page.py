"""report.html: one page that needs nothing else."""

import base64
import hashlib
import random
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from structattack.engine.data.options import ReadOptions
from structattack.engine.data.output import new_file
from structattack.engine.errors import UserError
from structattack.engine.option import flag
from structattack.engine.report import figures
from structattack.engine.report.digest import Digest
from structattack.engine.report.gate import unevaluated
from structattack.engine.report.rows import ATTACKED, SCORE_NAMES, gold_applies, task_of
from structattack.engine.report.wording import KIND_NAMES, attack_title, clip, duration, percent, visible
from structattack.engine.runtime.folder import REPORT, default_options, flat_options, pick_results, read_run
from structattack.engine.runtime.tally import group

_HERE = Path(__file__).parent
# What a run reads for its own page: all of a small or a slow run, and otherwise about 2% of its time's worth.
_LEAST_BYTES, _BYTES_A_SECOND = 8 << 20, 300_000
_VERBATIM = {"labels", "mask_token", *(field.name for field in fields(ReadOptions))}  # options that hold no path
_PERIOD = 100_003  # rows; a prime, so that the sample keeps step with no repetition in the input


def write_report(
    run: str | Path, to: str | Path | None = None, *, progress: Callable[[int], None] | None = None
) -> Path:
    """Write the page from every row, as `structattack report` does. `progress` gets the rows read so far."""
    if to is not None and Path(to).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--to must name an .html file, not {to}.")
    return _write(run, Path(to or Path(run, REPORT)), [True], progress)


def quick_report(run: Path) -> Path:
    """The page that a run leaves. Where reading every row would hold the run up, it reads a sample and says so."""
    summary = read_run(run)[1]
    share = max(_LEAST_BYTES, _BYTES_A_SECOND * summary["seconds"]["attack"]) / summary["bytes"]
    rng = random.Random(0)
    picks = [True] if share >= 1 else [True, *(rng.random() < share for _ in range(_PERIOD - 1))]
    return _write(run, run / REPORT, picks, None)


def _write(run: str | Path, path: Path, picks: list[bool], progress: Callable[[int], None] | None) -> Path:
    manifest, summary = read_run(run)
    digest = Digest(gold_applies(task_of(manifest, summary), summary))
    for row in pick_results(run, picks):
        digest.add(row)
        if progress and digest.rows % 1000 == 0:
            progress(digest.rows)
    page = _render(manifest, summary, digest)
    with new_file(path, overwrite=True) as file:
        file.write(page.encode())
    return path


def _render(manifest: dict[str, Any], summary: dict[str, Any], digest: Digest) -> str:
    environment = Environment(
        loader=FileSystemLoader(_HERE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "count": "{:,.0f}".format, "text": _text, "duration": duration}
    script = (_HERE / "page.js").read_text(encoding="utf-8")
    options, defaults, task = flat_options(manifest["options"]), default_options(), task_of(manifest, summary)
    models = manifest["location"], *manifest.get("locations_beside", {}).values()
    hub = {model["name"] for model in models if model and model["kind"] == "hub"}
    scores = figures.scores(summary, digest, task)
    return environment.get_template("page.html").render(
        summary=summary,
        digest=digest,
        task=task,
        score_name=SCORE_NAMES[task or "ner"],
        kind_name=KIND_NAMES[task or "ner"],
        attack=attack_title(_short(options["attack"], hub), options["edit"]),
        victim=_short(options["victim"], hub),
        data=[_text(PurePath(path).name) for path in manifest["data"]],
        options={
            flag(name): _text(value) if name in _VERBATIM else _short(value, hub)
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


def _short(value: Any, hub: set[str]) -> str:
    """Pages get passed on, so a path keeps only its last part. The names in `hub` only look like paths."""
    if isinstance(value, list):
        return " ".join(_short(item, hub) for item in value)
    return _text(PurePath(value).name or value if isinstance(value, str) and value not in hub else value)
