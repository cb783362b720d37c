"""The tables of "Adversarial Attack and Defense of Structured Prediction Models"."""

from pathlib import Path

from structattack.engine.data.files import user_path
from structattack.engine.data.options import ReadOptions
from structattack.engine.tables.humans import humans
from structattack.engine.tables.options import StructuredOptions, TablesOptions
from structattack.engine.tables.retraining import read_unseen, training
from structattack.engine.tables.steps import Say, Splits, Steps
from structattack.engine.tables.structured_attacks import ensembles, main, swapped
from structattack.engine.tables.structured_study import Study
from structattack.engine.tables.table import Table, chosen, claim, publish

_TABLES = {"main": main, "humans": humans, "training": training, "swapped": swapped, "ensembles": ensembles}


def structured_tables(
    train: str | Path,
    dev: str | Path,
    test: str | Path,
    out: str | Path,
    options: TablesOptions | None = None,
    structured: StructuredOptions | None = None,
    read: ReadOptions | None = None,
    say: Say = lambda _: None,
) -> dict[str, Table]:
    """Build the tables into `out`, with their steps under `out/parse` or `out/pos`. The same call resumes."""
    options, structured = options or TablesOptions(), structured or StructuredOptions()
    names, steps = chosen(_TABLES, options.only), Steps(user_path(out) / structured.task, options, say)
    if structured.unseen:
        read_unseen(structured.unseen)  # refused now, not after hours of other tables
    claim(steps.root, say)
    study = Study(steps, Splits(str(train), str(dev), str(test), read or ReadOptions()), structured)
    return publish(steps.root, _TABLES, names, study, say)
