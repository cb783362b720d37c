"""structattack tables."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Literal

import typer

from structattack.cli.expand import command
from structattack.engine.data.options import ReadOptions
from structattack.engine.errors import UserError
from structattack.engine.option import flag
from structattack.engine.tables.options import StructuredOptions, TablesOptions, VibaOptions


@command
def tables(
    paper: Annotated[
        Literal["structured", "viba"], typer.Argument(help="The paper on parsers and taggers, or on NER.")
    ],
    train: Annotated[str, typer.Option(help="The corpus's training sentences.")],
    dev: Annotated[str, typer.Option(help="Its dev sentences.")],
    test: Annotated[str, typer.Option(help="Its test sentences.")],
    out: Annotated[Path, typer.Option(help="The folder of the tables and their steps. The same command resumes.")],
    options: TablesOptions,
    structured: StructuredOptions,
    viba: VibaOptions,
    read: ReadOptions,
) -> None:
    """Rebuild a paper's tables on a corpus.

    structured has main, humans, training, swapped and ensembles.
    viba has data, success, easr, baselines, probe, defences and ours.
    """
    from structattack.cli import console
    from structattack.engine.tables.table import MARKDOWN

    other = viba if paper == "structured" else structured
    for field in fields(other):
        if getattr(other, field.name) != field.default:
            raise UserError(f"{flag(field.name)} does not apply to `tables {paper}`.")
    if paper == "structured":
        from structattack.engine.tables.structured import structured_tables

        built = structured_tables(train, dev, test, out, options, structured, read, console.say)
    else:
        from structattack.engine.tables.viba import viba_tables

        built = viba_tables(train, dev, test, out, options, viba, read, console.say)
    for table in built.values():
        for line in table.markdown().split("\n"):
            console.out.print(console.printable(line), soft_wrap=True)
        console.out.print()
    console.say(f"All tables so far are in {out / MARKDOWN}.")
