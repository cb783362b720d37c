"""structattack report and structattack compare."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from structattack.cli.expand import command
from structattack.cli.results import RunFolder
from structattack.cli.status import FAILED
from structattack.engine.report.options import CompareOptions

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

    from structattack.engine.report.compare import Comparison
    from structattack.engine.report.paired import Difference
    from structattack.engine.report.rows import Row

_TYPES = 12  # shown in the terminal
_COLOURS = {"worse": "red", "better": "green", None: ""}


@command
def report(
    run: RunFolder,
    to: Annotated[str | None, typer.Option(help="The .html file to write; by default RUN/report.html.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is not a report.")] = False,
) -> None:
    """Write one self-contained HTML page about RUN, from all of its rows."""
    from structattack.cli.console import out, printable, progress_bar
    from structattack.engine.report.page import write_report
    from structattack.engine.runtime.folder import read_run

    with progress_bar() as bar:
        task = bar.add_task("Reading", total=read_run(run)[1]["rows"])
        path = write_report(run, to, overwrite=overwrite, progress=lambda rows: bar.update(task, completed=rows))
    out.print(printable(str(path)), soft_wrap=True)


@command
def compare(
    old: Annotated[str, typer.Argument(help="The run of the model that is in use.")],
    new: Annotated[str, typer.Argument(help="The run of the candidate, on the same rows.")],
    options: CompareOptions,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the text.")] = False,
) -> int:
    """Pair two runs on the same rows. Exits 1 if NEW is worse, or if either could not be evaluated."""
    from json import dumps

    from structattack.cli.console import data_output, progress_bar
    from structattack.engine.report.compare import compare
    from structattack.engine.runtime.folder import read_run

    with data_output() if json else nullcontext() as stream, progress_bar() as bar:
        examples = read_run(old)[1]["examples"]
        total = min(examples, options.replay_limit or examples) if options.replay else None
        task = bar.add_task("Replaying" if options.replay else "Comparing", total=total)
        found = compare(old, new, options, progress=lambda done: bar.update(task, completed=done))
        if stream:  # in ASCII, for any terminal
            stream.write(dumps({"passed": found.passed} | vars(found), default=vars, indent=2).encode() + b"\n")
    if not json:
        _show(found, options.tolerance)
    return 0 if found.passed else FAILED


def _show(found: Comparison, tolerance: float) -> None:
    from structattack.cli.console import out, printable
    from structattack.engine.report.wording import KIND_NAMES, clip

    out.print(
        f"Of {found.rows:,} rows, both runs could attack {{both:,}}, only the old {{only_old:,}} and only the new "
        "{only_new:,}. {newly_broken:,} newly break and {newly_resisting:,} newly resist.".format(**found.sentences),
        soft_wrap=True,
    )
    if found.figures:
        out.print(_table([(found.title(name), name, figure) for name, figure in found.figures.items()]))
    commonest = sorted(found.by_type, key=lambda kind: -max(it.sentences for it in found.by_type[kind].values()))
    for name in found.figures:
        rows = [
            (clip(kind), name, found.by_type[kind][name]) for kind in commonest[:_TYPES] if name in found.by_type[kind]
        ]
        if rows and (found.task != "ner" or name not in ("clean", "attacked")):
            out.print(_table(rows, f"{found.title(name)}, by {KIND_NAMES[found.task]}"))
    if found.newly_broken:
        out.print(f"\nNewly broken, {len(found.newly_broken):,} of {found.sentences['newly_broken']:,}", style="bold")
    for row in found.newly_broken:
        out.print(*_sentence(row), sep="", soft_wrap=True)
    if found.replay:
        out.print(
            "\nOf {examples:,} old examples, {still_break:,} still break the new model, {resisted:,} do not, and "
            "{lost:,} no longer apply to it.".format(**vars(found.replay)),
            soft_wrap=True,
        )
    out.print()
    for note in found.notes:
        out.print(note, style="yellow", soft_wrap=True)
    for failure in found.failures:
        out.print(printable(f"Failed: {failure}"), style="bold red", soft_wrap=True)
    if found.passed:
        margin = f" by more than the tolerance, {tolerance:.1%}" if tolerance else ""
        out.print(f"Passed: the new model is not shown to be worse{margin}.", style="bold green", soft_wrap=True)


def _table(rows: list[tuple[str, str, Difference]], heading: str = "") -> Table:
    from rich.table import Column, Table

    from structattack.engine.report.compare import change

    numbers = (Column(name, justify="right", no_wrap=True) for name in ("Old", "New", "Points", "95% interval"))
    table = Table(Column(heading, min_width=28, overflow="fold"), *numbers, "", box=None, pad_edge=False)
    for column in table.columns:
        column.header = f"\n{column.header}"
    for title, name, figure in rows:
        verdict, (low, high) = change(name, figure), figure.interval
        shares = f"{figure.old:.1%}", f"{figure.new:.1%}"
        points = f"{100 * figure.difference:+.1f}", f"{100 * low:+.1f} to {100 * high:+.1f}"
        table.add_row(_text(title or "(untyped)"), *shares, *points, verdict, style=_COLOURS[verdict])
    return table


def _sentence(row: Row) -> Iterator[Text]:
    """The new words stand in brackets, after the old ones that they replace."""
    from structattack.engine.report.rows import aligned
    from structattack.engine.report.wording import clip

    example = row["examples"][0]
    yield _text(f"Row {row['index']}" + ("" if row["id"] is None else f" ({clip(row['id'])})") + ":", "dim")
    for before, after in aligned(len(row["tokens"]), example["edits"]):
        old = "" if before is None else clip(row["tokens"][before])
        new = "" if after is None else clip(example["tokens"][after])
        yield _text(f" {old}") if old == new else _text(f" [{old}→{new}]" if old else f" [{new}]", "bold green")


def _text(text: str, style: str = "") -> Text:
    from rich.text import Text

    from structattack.cli.console import printable

    return Text(printable(text), style)
