"""Similarity and edit distance for a finished run."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from structattack.engine.attacks.closeness import score_similarity
from structattack.engine.attacks.options import DEFAULT_ENCODER, ENCODER
from structattack.engine.report.summary import summarise_closeness
from structattack.engine.runtime.ensemble import load_encoder
from structattack.engine.runtime.folder import read_manifest, read_results
from structattack.engine.runtime.scheduler import serve
from structattack.engine.runtime.tally import tally
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import Device, VictimOptions

_ROWS = 512  # at a time


def closeness(run: str | Path, model: str = DEFAULT_ENCODER, device: Device = "auto") -> dict[str, float | None]:
    """The `similarity` and `edit_distance` that the summary would have with this encoder. The run is not changed."""
    read_manifest(run)
    models = {ENCODER: load_encoder(locate(model), VictimOptions(model, device=device))}
    rows: Any = (row for row in read_results(run) if row["examples"])
    counts = Counter[str]()
    while group := list(islice(rows, _ROWS)):
        list(serve(score_similarity(group), models))
        counts.update(tally(group))
    return summarise_closeness(counts)
