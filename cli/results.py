"""The commands on a finished run: verify and export."""

from typing import Annotated

import typer

from structattack.cli.expand import command
from structattack.cli.status import FAILED
from structattack.engine.data.options import ExportOptions
from structattack.engine.victims.options import Device

RunFolder = Annotated[str, typer.Argument(help="A run folder.")]
_SHOWN = 20


@command
def verify(
    run: RunFolder,
    victim: Annotated[str | None, typer.Option(help="Where the run's victim is now, if it has moved.")] = None,
    device: Annotated[Device, typer.Option(help="By default a GPU if there is one.")] = "auto",
    trust_model: Annotated[bool, typer.Option("--trust-model", help="Let the model run its own code.")] = False,
) -> int:
    """Replay every example of RUN on the stock model, in fp32, one at a time."""
    from structattack.cli.console import out, printable, progress_bar
    from structattack.engine.report.verify import verify
    from structattack.engine.runtime.folder import read_run

    with progress_bar() as bar:
        task = bar.add_task("Replaying", total=read_run(run)[1]["examples"])
        outcome = verify(
            run, victim=victim, device=device, trust_model=trust_model, progress=lambda n: bar.update(task, completed=n)
        )
    for failure in outcome.failures[:_SHOWN]:
        out.print(printable(failure), soft_wrap=True)
    out.print(f"{outcome.examples - len(outcome.failures):,} of {outcome.examples:,} examples replay.")
    for note in outcome.notes:
        out.print(note, style="yellow", soft_wrap=True)
    return 0 if outcome.passed else FAILED


@command
def export(run: RunFolder, to: Annotated[str, typer.Option(help="The file to write.")], options: ExportOptions) -> None:
    """Write the examples of RUN as training data: JSONL, CoNLL, CoNLL-U or Parquet."""
    from structattack.cli.console import out, printable
    from structattack.engine.exporting import export

    out.print(printable(f"{to}: {export(run, to, options)}"), soft_wrap=True)
