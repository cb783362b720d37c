"""Everything that a worker needs to start, small enough to send to another machine."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.victims.locate import Location
from structattack.engine.victims.options import VictimOptions

if TYPE_CHECKING:
    from structattack.engine.runtime.shard import Worker


@dataclass(frozen=True)
class Job:
    location: Location
    victim: VictimOptions
    attack: AttackOptions
    sample: list[list[str]]
    directory: str  # where the command was given

    def start(self, threads: int | None) -> "Worker":
        """This is where torch is first imported, so a driver of Ray actors never pays for it."""
        import torch

        from structattack.engine.attacks.registry import make_attack
        from structattack.engine.runtime.shard import Worker
        from structattack.engine.victims.load import load_victim

        if threads:
            torch.set_num_threads(threads)
        attack = make_attack(self.attack, self.directory)
        return Worker(load_victim(self.location, self.victim, self.sample), attack, encode=True)
