"""The order in which a sentence's candidates are tried."""

from dataclasses import dataclass

import numpy as np

from structattack.engine.attacks.block import Block
from structattack.engine.victims.protocol import offsets


@dataclass(frozen=True, slots=True)
class Features:
    block: Block
    word: np.ndarray  # [boundaries]
    entity_start: np.ndarray
    entity_end: np.ndarray
    sentence: np.ndarray
    seed: np.ndarray
    boundary: np.ndarray  # [candidates], by boundary and then by position
    position: np.ndarray


def priorities(f: Features) -> np.ndarray:
    counts = np.bincount(f.boundary, minlength=len(f.word))
    return np.arange(len(f.boundary)) - offsets(counts)[f.boundary]
