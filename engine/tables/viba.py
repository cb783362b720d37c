"""The tables of "Attack Named Entity Recognition by Entity Boundary Interference"."""

from pathlib import Path

from structattack.engine.data.files import user_path
from structattack.engine.data.options import ReadOptions
from structattack.engine.errors import UserError
from structattack.engine.tables.options import TablesOptions, VibaOptions
from structattack.engine.tables.steps import Say, Splits, Steps
from structattack.engine.tables.table import Table, chosen, claim, publish
from structattack.engine.tables.viba_attacks import baselines, data, easr, probe, success
from structattack.engine.tables.viba_defences import defences, ours
from structattack.engine.tables.viba_study import Study, label

_ON_VICTIMS = {"success": success, "easr": easr, "baselines": baselines, "probe": probe}
_ON_DEFENCES = {"defences": defences, "ours": ours}
_TABLES = {"data": data, **_ON_VICTIMS, **_ON_DEFENCES}


def viba_tables(
    train: str | Path,
    dev: str | Path,
    test: str | Path,
    out: str | Path,
    options: TablesOptions | None = None,
    viba: VibaOptions | None = None,
    read: ReadOptions | None = None,
    say: Say = lambda _: None,
) -> dict[str, Table]:
    """Build one corpus's tables into `out`, with their steps under `out/CORPUS`. The same call resumes."""
    options, viba = options or TablesOptions(), viba or VibaOptions()
    names = chosen(_TABLES, options.only)
    for name in names:
        if name in _ON_VICTIMS and not (options.victim or viba.encoder):
            raise UserError(f"The table {name} needs --victim or --encoder. Or choose others with --only.")
        if name in _ON_DEFENCES and not (viba.defence_encoder or viba.encoder):
            raise UserError(f"The table {name} needs --defence-encoder or --encoder. Or choose others with --only.")
    steps = Steps(user_path(out) / (label(viba.corpus or str(Path(test).parent)) or "corpus"), options, say)
    claim(steps.root, say)
    study = Study(steps, Splits(str(train), str(dev), str(test), read or ReadOptions()), viba)
    return publish(steps.root, _TABLES, names, study, say)
