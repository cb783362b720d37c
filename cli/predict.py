"""structattack predict."""

from structattack.cli.expand import Data, command
from structattack.cli.status import UNUSABLE_ROWS
from structattack.engine.data.options import ReadOptions
from structattack.engine.victims.options import VictimOptions


@command
def predict(data: Data, victim: VictimOptions, read: ReadOptions) -> int:
    """Write DATA to standard output, in its own format, with the victim's tags added."""
    from structattack.cli.console import data_output, say
    from structattack.engine.api import predict_files
    from structattack.engine.report.summary import TOLERATED

    with data_output() as stream:
        rows, missed = predict_files(data, stream, victim, read, lambda reason: say(reason, "yellow"))
    return UNUSABLE_ROWS if missed > TOLERATED * rows else 0
