"""Run a benchmark's function as a command."""

from collections.abc import Callable

import typer

from structattack.engine.errors import UserError


def run_script(main: Callable[..., None]) -> None:
    try:
        typer.run(main)
    except UserError as error:
        typer.echo(error, err=True)
        raise SystemExit(2) from None
