"""structattack train."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from structattack.cli.expand import command
from structattack.engine.data.options import ReadOptions
from structattack.engine.training.options import Arch, TrainOptions

if TYPE_CHECKING:
    from structattack.engine.training.fit import Evaluation


def _scores(evaluation: Evaluation) -> str:
    return ", ".join(f"{name} {100 * value:.2f}" for name, value in evaluation.scores.items())


@command
def train(
    arch: Annotated[Arch, typer.Argument(help="A parser, a tagger, or `transformer` with --encoder.")],
    train: Annotated[str, typer.Option(help="Annotated sentences to learn from: a file, a folder or a glob.")],
    dev: Annotated[str, typer.Option(help="Annotated sentences that choose the best epoch.")],
    out: Annotated[Path, typer.Option(help="The model's folder. The same command resumes there.")],
    options: TrainOptions,
    read: ReadOptions,
) -> None:
    """Train a parser or a tagger, or fine-tune a transformer, and keep the best model on --dev."""
    from structattack.cli import console
    from structattack.engine.training import train as training
    from structattack.engine.training.fit import Progress

    with console.progress_bar() as bar:
        task, shown = bar.add_task("Reading", total=None), None

        def show(progress: Progress) -> None:
            nonlocal shown
            if shown is None:  # the speed counts from here, and not from step 0 of a resumed training
                bar.reset(task, total=progress.steps, completed=progress.step)
                if progress.step > 1:
                    console.say(f"Resumed at step {progress.step:,} of {progress.steps:,}.")
            for entry in progress.history[shown or 0 :]:
                console.say(f"Epoch {entry.epoch}/{progress.epochs}: loss {entry.loss:.3f}; dev {_scores(entry)}")
            shown = len(progress.history)
            description = f"Epoch {progress.epoch}/{progress.epochs}, loss {progress.loss:.3f}"
            bar.update(task, completed=progress.step, description=description)

        result = training.train(arch, train, dev, out, options, show, read, console.say)
    if shown is None:
        console.say("This training was already finished.")
    assert result.best is not None
    summary = f"{out}: epoch {result.best.epoch}, dev {_scores(result.best)}; took {console.duration(result.seconds)}"
    console.out.print(console.printable(summary), soft_wrap=True)
