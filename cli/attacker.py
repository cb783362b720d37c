"""structattack train-attacker."""

from pathlib import Path
from typing import Annotated

import typer

from structattack.cli.expand import command
from structattack.engine.data.options import ReadOptions
from structattack.engine.training.attacker.options import AttackerOptions

_FIGURES = {
    "against_b": "error against B {:.1%}",
    "consensus": "where B and C agree {:.1%}",
    "perplexity_ratio": "perplexity {:.2f}x",
    "bertscore": "BERTScore {:.3f}",
    "changed_share": "changed {:.0%}",
    "samples_per_second": "{:.0f} samples a second",
}


def _figures(scores: dict[str, float]) -> str:
    return ", ".join(form.format(scores[name]) for name, form in _FIGURES.items() if name in scores)


@command
def train_attacker(
    data: Annotated[str, typer.Argument(help="Sentences, which need no labels: a file, a folder or a glob.")],
    victim: Annotated[str, typer.Option(help="The parser or POS tagger to attack.")],
    references: Annotated[tuple[str, str], typer.Option(help="Two others, B and C, whose agreement counts as truth.")],
    out: Annotated[Path, typer.Option(help="The attacker's folder. The same command resumes there.")],
    options: AttackerOptions,
    read: ReadOptions,
) -> None:
    """Train a generator to rewrite sentences so that the victim errs where the references agree."""
    from structattack.cli import console
    from structattack.engine.training.attacker import train
    from structattack.engine.training.fit import Progress

    with console.progress_bar() as bar:
        task, current = bar.add_task("Loading", total=None), None

        def show(phase: str, progress: Progress) -> None:
            nonlocal current
            if phase != current:
                current = phase
                bar.reset(task, total=progress.steps, completed=progress.step, description=phase.title())
                console.say(f"{phase.title()}, from step {progress.step:,} of {progress.steps:,}.")
            bar.update(task, completed=progress.step)
            scores = progress.history[-1].scores if progress.history else {}
            if "reward" in scores and scores["steps"] == progress.step:
                console.say(f"Step {progress.step:,}: {_figures(scores)}")

        result = train.train_attacker(data, victim, references, out, options, show, console.say, read)
    if current is None:
        console.say("This training was already finished.")
    summary = f"{out}: {_figures(result.history[-1].scores)}; took {console.duration(result.seconds)}"
    console.out.print(console.printable(summary), soft_wrap=True)
