"""The entry points."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable

import typer

from structattack.cli.attacker import train_attacker
from structattack.cli.batch import batch
from structattack.cli.bench import bench
from structattack.cli.predict import predict
from structattack.cli.probe import probe
from structattack.cli.report import compare, report
from structattack.cli.results import export, verify
from structattack.cli.status import report_error
from structattack.cli.tables import tables
from structattack.cli.train import train


def _app(*commands: Callable[..., None]) -> typer.Typer:
    help = "Test and harden NER models, taggers and parsers."
    app = typer.Typer(help=help, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    for command in commands:
        app.command()(command)
    return app


def app() -> typer.Typer:
    return _app(batch, verify, export, predict, train, train_attacker, probe, report, compare, tables, bench)


def _run(commands: typer.Typer) -> None:
    # Importing torch and transformers makes a million lasting objects, which the collector would search many times.
    gc.set_threshold(200_000)
    atexit.register(_exit_quickly)  # before the libraries' handlers, so it runs after them
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks our arrows, or the data's script
    try:
        commands()
    except OSError as error:  # the help could not be written; each command answers for its own errors
        sys.exit(report_error(error))


def _exit_quickly() -> None:
    """Skip the collector's last pass, which takes over a second.

    Triton's bindings would list what that pass did not free as "nanobind: leaked", so standard error ends here.
    """
    gc.freeze()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def main() -> None:
    _run(app())


def batch_main() -> None:
    _run(_app(batch))


if __name__ == "__main__":
    main()
