"""Load the models that stand beside a victim, each for its role in an attack."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from structattack.engine.attacks.options import (
    ATTACKER,
    ENCODER,
    FILLER,
    FLUENCY,
    GAZETTEER,
    LIKELIHOOD,
    MEANING,
    TAGGER,
    AttackOptions,
)
from structattack.engine.attacks.requests import VICTIM
from structattack.engine.data.gazetteer import Gazetteer
from structattack.engine.errors import UserError
from structattack.engine.scoring.similarity import SentenceEncoder
from structattack.engine.victims.annotators import load_annotator
from structattack.engine.victims.attacker import load_attacker
from structattack.engine.victims.filler import load_filler
from structattack.engine.victims.language_models import load_fluency, load_language_model, load_meaning
from structattack.engine.victims.likelihood import Likelihood
from structattack.engine.victims.locate import Location
from structattack.engine.victims.neural import NeuralVictim
from structattack.engine.victims.options import VictimOptions


def load_encoder(location: Location, options: VictimOptions) -> SentenceEncoder:
    return SentenceEncoder(*load_language_model("AutoModel", location, options))


_LOADERS: dict[str, Callable[[Location, VictimOptions], Any]] = {
    FILLER: load_filler,
    FLUENCY: load_fluency,
    ENCODER: load_encoder,
}


def with_ensemble(
    victim: Any, beside: Mapping[str, Location], own: VictimOptions, attack: AttackOptions, sample: list[list[str]]
) -> dict[str, Any]:
    """All of a run's models, by role. The others run where the victim does; its tokenizer and labels are its own."""
    shared = VictimOptions(device=own.device, trust_model=own.trust_model, batch_tokens=own.batch_tokens)

    def load(role: str, location: Location) -> Any:
        if role == ATTACKER:
            return load_attacker(location, shared)
        if role == GAZETTEER:
            return Gazetteer(Path(location.name))
        options = replace(shared, victim=location.name)
        if role == MEANING:
            return load_meaning(location, options, attack.meaning_layer)
        if role in _LOADERS:
            return _LOADERS[role](location, options)
        return load_annotator(location, replace(options, task="pos" if role == TAGGER else victim.task), sample)

    others: dict[str, Any] = {}
    if attack.attack == "clare":
        if not isinstance(victim, NeuralVictim):
            raise UserError("--attack clare ranks by probabilities, which only transformers and ONNX victims give.")
        others[LIKELIHOOD] = Likelihood(victim)
    others |= {role: load(role, location) for role, location in beside.items()}
    return others if victim is None else {VICTIM: victim} | others
