"""Everything that a worker needs to start, small enough to send to another machine."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

from structattack.engine.attacks.options import GAZETTEER, AttackOptions
from structattack.engine.attacks.registry import make_attack
from structattack.engine.errors import UserError
from structattack.engine.runtime.shard import Worker
from structattack.engine.victims.locate import Location, locate, locate_file
from structattack.engine.victims.options import DEFAULT_VICTIM, VictimOptions


def require_judged(attack: AttackOptions) -> None:
    """For a victim that was given."""
    if not attack.has_victim:
        raise UserError("To judge --victim, also pass --references B C. To generate without judging, pass neither.")


def require_others(beside: Mapping[str, Location], victim: Location | None) -> None:
    # One spaCy pipeline is a parser and, apart from that, a tagger.
    if victim and victim.kind != "spacy" and (same := [role for role in beside if beside[role] == victim]):
        raise UserError(f"The {same[0]} is the victim itself. It must be another model.")


def locate_victim(victim: VictimOptions, attack: AttackOptions) -> Location | None:
    if victim.victim != DEFAULT_VICTIM:
        require_judged(attack)
    return locate(victim.victim) if attack.has_victim else None


def locate_beside(attack: AttackOptions, victim: Location | None) -> dict[str, Location]:
    beside = {role: (locate_file if role == GAZETTEER else locate)(name) for role, name in attack.beside.items()}
    require_others(beside, victim)
    return beside


@dataclass(frozen=True)
class Job:
    location: Location | None  # None where a generator only writes
    beside: dict[str, Location]  # by role
    victim: VictimOptions
    attack: AttackOptions
    sample: list[list[str]]
    directory: str  # where the command was given
    attack_source: Location | None = None  # of a user's own attack

    @property
    def locations(self) -> list[Location]:
        return [it for it in (self.location, self.attack_source, *self.beside.values()) if it]

    def start(self, threads: int | None) -> Worker:
        """This is where torch is first imported, so a driver of Ray actors never pays for it."""
        import torch

        if threads:
            torch.set_num_threads(threads)
        attack = make_attack(self.attack, self.directory)
        return Worker(self.load(attack.needs), attack, self.sample, encode=True)

    def load(self, needs: Container[str] = ()) -> dict[str, Any]:
        from structattack.engine.runtime.ensemble import load_beside, victim_roles
        from structattack.engine.victims.annotators import load_annotator
        from structattack.engine.victims.load import load_victim

        load = load_annotator if self.attack.on_structure else load_victim
        victim = self.location and load(self.location, self.victim, self.sample)
        roles = victim_roles(victim, needs)
        return roles | load_beside(self.beside, self.victim, self.sample, self.attack.meaning_layer, victim)
