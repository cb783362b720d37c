"""How two runs are compared."""

from dataclasses import dataclass
from typing import get_args

from structattack.engine.errors import UserError
from structattack.engine.option import option, require_at_least, require_one_of, require_share
from structattack.engine.victims.options import Device


@dataclass(frozen=True)
class CompareOptions:
    tolerance: float = option(0.0, "How much worse a figure may surely be and still pass; 0.01 is one point.")
    sentences: int = option(10, "The most newly broken sentences to list.")
    replay: bool = option(False, "Also try the old run's examples on the new run's model.")
    replay_limit: int | None = option(None, "Replay only the first so many examples.")
    victim: str | None = option(None, "For --replay: where the new run's victim is now, if it has moved.")
    device: Device = option("auto", "For --replay: by default a GPU if there is one.")
    trust_model: bool = option(False, "For --replay: let the model run its own code.")

    def __post_init__(self) -> None:
        require_share(self, "tolerance")
        require_at_least(self, 0, "sentences")
        require_at_least(self, 1, "replay_limit")
        require_one_of(self, "device", get_args(Device))
        if not self.replay and (self.replay_limit or self.victim):
            raise UserError("--replay-limit and --victim are for --replay.")
