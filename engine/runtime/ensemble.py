"""Load the models that stand beside a victim, each for its role in an attack."""

from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from structattack.engine.attacks.options import (
    ATTACKER,
    ENCODER,
    FILLER,
    FLUENCY,
    GAZETTEER,
    LIKELIHOOD,
    MEANING,
    TAGGER,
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


def load_beside(
    locations: Mapping[str, Location],
    own: VictimOptions,
    sample: list[list[str]],
    meaning_layer: int | None = None,
    victim: Any = None,
    dtype: torch.dtype = torch.float32,
) -> dict[str, Any]:
    """By role. They run where the victim does; its tokenizer and labels are its own. References take on its task.

    `dtype` is that of the fluency and meaning models' products.
    """
    shared = VictimOptions(device=own.device, trust_model=own.trust_model, batch_tokens=own.batch_tokens)

    def load(role: str, location: Location) -> Any:
        options = replace(shared, victim=location.name)
        if role == ATTACKER:
            return load_attacker(location, shared)
        if role == GAZETTEER:
            return Gazetteer(Path(location.name))
        if role == FILLER:
            return load_filler(location, options)
        if role == ENCODER:
            return load_encoder(location, options)
        if role == FLUENCY:
            return load_fluency(location, options, dtype)
        if role == MEANING:
            return load_meaning(location, options, meaning_layer, dtype)
        return load_annotator(location, replace(options, task="pos" if role == TAGGER else victim.task), sample)

    return {role: load(role, location) for role, location in locations.items()}


def victim_roles(victim: Any, needs: Container[str]) -> dict[str, Any]:
    """The roles that the victim itself fills, for an attack with these `needs`."""
    roles = {} if victim is None else {VICTIM: victim}
    if LIKELIHOOD in needs:
        if not isinstance(victim, NeuralVictim):
            raise UserError("This attack ranks by probabilities, which only transformers and ONNX victims give.")
        roles[LIKELIHOOD] = Likelihood(victim)
    return roles
