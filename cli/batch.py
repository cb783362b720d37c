"""structattack batch, which is also structattack-batch."""

import time
from typing import TYPE_CHECKING

from structattack.cli.expand import Data, command
from structattack.cli.status import FAILED, UNUSABLE_ROWS
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.data.options import ReadOptions
from structattack.engine.runtime.options import RunOptions
from structattack.engine.victims.options import VictimOptions

if TYPE_CHECKING:
    from rich.progress import Progress

    from structattack.engine.runs import Observer

_LOG_SECONDS = 30  # between lines of progress where there is no terminal


@command
def batch(data: Data, victim: VictimOptions, attack: AttackOptions, options: RunOptions, read: ReadOptions) -> int:
    """Attack a model with every sentence of DATA. The same command resumes."""
    from structattack.cli.console import out, printable, progress_bar, say
    from structattack.cli.show import show_run
    from structattack.engine.report.summary import too_many_unusable
    from structattack.engine.report.wording import attack_title
    from structattack.engine.runs import run

    name = attack_title(attack.attack, attack.edit)
    say(f"{name} against {victim.victim}" if attack.has_victim else f"{name}, with no victim", "bold")
    with progress_bar() as bar:
        finished = run(data, victim, attack, options, read, _observer(bar))
    show_run(finished)
    if finished.report:
        out.print(f"\nReport: {printable(str(finished.report))}", soft_wrap=True)
    if finished.failure:
        out.print(f"Failed: {finished.failure}", style="bold red", soft_wrap=True)
        return FAILED
    if options.fail_above is not None:
        out.print(f"Passed: the success rate is not above {options.fail_above:.2%}.", style="bold green")
    return UNUSABLE_ROWS if too_many_unusable(finished.summary) else 0


def _observer(bar: Progress) -> Observer:
    from structattack.cli.console import finite, say
    from structattack.engine.runs import Observer

    class Terminal(Observer):
        def __init__(self) -> None:
            self.task, self.started = bar.add_task("Loading the victim", total=None), False
            self.logged = time.monotonic()

        def note(self, text: str) -> None:
            say(text, "dim")

        def advance(self, rows: int, expected: float, examples: int) -> None:
            if not self.started:  # the rate counts neither the start-up nor an earlier run's rows
                bar.reset(self.task, completed=rows)
                bar.advance(self.task, 0)
                self.started = True
            bar.update(self.task, completed=rows, total=finite(expected), description=f"{examples:,} examples")
            if bar.disable and time.monotonic() - self.logged > _LOG_SECONDS:
                say(f"{rows:,} of about {expected:,.0f} rows, {examples:,} examples")
                self.logged = time.monotonic()

    return Terminal()
