"""Two runs on the same rows, side by side."""

from pathlib import Path

from structattack.engine.report.paired import Difference, Paired
from structattack.engine.report.rows import ATTACKED, paired_rows


def paired_rates(old: str | Path, new: str | Path) -> Difference | None:
    """The success rates of two runs over the sentences that both could attack; None if there is no such sentence."""
    rates = Paired()
    for before, after in paired_rows(old, new):
        if before["status"] in ATTACKED and after["status"] in ATTACKED:
            rates.add(before["status"] == "success", 1, after["status"] == "success", 1)
    return rates.difference()
