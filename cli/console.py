"""The terminal. Results go to standard output and everything else to standard error. Users' text stays text."""

import math

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

from structattack.engine.report.wording import duration as duration
from structattack.engine.report.wording import visible

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def printable(text: str) -> str:
    """What the output's encoding lacks is escaped too, since a crash would exit 1 as a failed gate does."""
    return visible(text).encode(out.encoding, "backslashreplace").decode(out.encoding)


def say(text: str, style: str = "") -> None:
    err.print(Text(printable(text), style), soft_wrap=True)


def finite(total: float) -> float | None:
    return total if math.isfinite(total) else None


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        total = "?" if task.total is None else f"{task.total:,.0f}"
        return Text(f"{task.completed:,.0f}/{total}" + (f"  {task.speed:,.1f}/s" if task.speed else ""))


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), _Rate(), TimeRemainingColumn()
    return Progress(*columns, console=err, transient=True, speed_estimate_period=120, disable=not err.is_terminal)
