"""Load the models that stand beside a victim, each for its role in an attack."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from structattack.engine.attacks.options import ATTACKER, FILLER, FLUENCY, MEANING, TAGGER, AttackOptions
from structattack.engine.attacks.requests import VICTIM
from structattack.engine.victims.annotators import load_annotator
from structattack.engine.victims.attacker import load_attacker
from structattack.engine.victims.filler import load_filler
from structattack.engine.victims.language_models import load_fluency, load_meaning
from structattack.engine.victims.locate import Location
from structattack.engine.victims.options import VictimOptions


def with_ensemble(
    victim: Any, beside: Mapping[str, Location], own: VictimOptions, attack: AttackOptions, sample: list[list[str]]
) -> dict[str, Any]:
    """All of a run's models, by role. The others run where the victim does; its tokenizer and labels are its own."""
    shared = VictimOptions(device=own.device, trust_model=own.trust_model, batch_tokens=own.batch_tokens)

    def load(role: str, location: Location) -> Any:
        if role == ATTACKER:
            return load_attacker(location, shared)
        options = replace(shared, victim=location.name, task="pos" if role == TAGGER else victim.task)
        if role == MEANING:
            return load_meaning(location, options, attack.meaning_layer)
        if role in (FILLER, FLUENCY):
            return (load_filler if role == FILLER else load_fluency)(location, options)
        return load_annotator(location, options, sample)

    others = {role: load(role, location) for role, location in beside.items()}
    return others if victim is None else {VICTIM: victim} | others
