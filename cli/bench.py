"""structattack bench."""

from contextlib import nullcontext
from typing import Annotated

import typer

from structattack.bench.options import BenchOptions
from structattack.cli.expand import Data, command
from structattack.cli.status import FAILED
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.data.options import ReadOptions
from structattack.engine.victims.options import VictimOptions


@command
def bench(
    data: Data,
    options: BenchOptions,
    victim: VictimOptions,
    attack: AttackOptions,
    read: ReadOptions,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
) -> int:
    """Time the engine beside the paper's loop and its obvious speed-ups, and compare their verdicts."""
    import orjson

    from structattack.bench.compare import bench
    from structattack.bench.table import as_table
    from structattack.cli.console import data_output, out, say

    with data_output() if json else nullcontext() as stream:
        rows = bench(data, victim, attack, options, read, say)
        if stream:
            stream.write(orjson.dumps(rows, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    if not json:
        out.print(as_table(rows))
    engine = rows[-1] if rows[-1]["replayed"] else None
    return FAILED if engine and (engine["disagreements"] or len(set(engine["replayed"])) > 1) else 0
