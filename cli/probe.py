"""structattack probe."""

from contextlib import nullcontext
from typing import Annotated

import typer

from structattack.cli.expand import Data, command
from structattack.cli.status import UNUSABLE_ROWS
from structattack.engine.data.options import ReadOptions
from structattack.engine.report.probe_options import ProbeOptions
from structattack.engine.victims.options import VictimOptions


@command
def probe(
    data: Data,
    victim: VictimOptions,
    options: ProbeOptions,
    read: ReadOptions,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the text.")] = False,
) -> int:
    """Measure how much an NER model leans on entities' boundary words, and how far ViBA moves its hidden states."""
    import orjson

    from structattack.cli.console import data_output, out, progress_bar, say
    from structattack.engine.report.probe import FORMS, NAMES, TITLES, probe
    from structattack.engine.report.summary import TOLERATED

    with data_output() if json else nullcontext() as stream, progress_bar() as bar:
        task = bar.add_task("Probing", total=options.limit)
        figures = probe(data, victim, options, read, say, lambda rows: bar.update(task, completed=rows))
        if stream:
            stream.write(orjson.dumps(figures, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    if not json:
        for key, names in NAMES.items():
            out.print(TITLES[key], style="bold")
            for kind, name in names.items():
                found = figures[key][kind]
                shown = " ± ".join(
                    format(it, FORMS[key]) for it in (found["mean"], found["standard_error"]) if it is not None
                )
                out.print(f"  {name:<32}{shown or 'none':<16}n = {found['count']:,}")
    if figures["unusable"]:
        say(f"Left out {figures['unusable']:,} of {figures['rows']:,} rows that are invalid or too long.", "yellow")
    if options.out:
        say(f"The figures and plots are in {options.out}.")
    return UNUSABLE_ROWS if figures["unusable"] > TOLERATED * figures["rows"] else 0
