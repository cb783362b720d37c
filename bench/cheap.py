"""A victim that costs next to nothing, for timing everything else: `--victim structattack.bench.cheap:victim`.

It has the default victim's tokenizer and labels. Some capitalised words are entities, and any word may turn into one
by a hash of its whole sentence. The two rates are set so that on WNUT-17 it finds as many entities, and draws as many
queries, as dslim/bert-base-NER.
"""

import zlib
from typing import Any

import torch
from torch import Tensor

from structattack.engine.victims.checkpoint import load_tokenizer
from structattack.engine.victims.neural import NeuralVictim, Runner
from structattack.engine.victims.options import DEFAULT_VICTIM, VictimOptions
from structattack.engine.victims.screen import Screen
from structattack.engine.victims.vocabulary import read_vocabulary
from structattack.kernels.splice import Batch

_LABELS = ["O", *(f"{prefix}-{kind}" for kind in ("MISC", "PER", "ORG", "LOC") for prefix in "BI")]
_NAMES = 0.25  # of the capitalised first pieces
_FLIPS = 0.008  # of the words


def cheap_victim(tokenizer: Any) -> NeuralVictim:
    labels = torch.zeros(len(tokenizer), dtype=torch.long)
    for piece, number in tokenizer.get_vocab().items():
        chance = zlib.crc32(piece.encode())
        if piece[0].isupper() and chance % 1000 < _NAMES * 1000:
            labels[number] = 2 + 2 * (chance // 1000 % 4)
    scores = torch.eye(len(_LABELS))

    def logits(batch: Batch) -> Tensor:
        sums = torch.zeros(len(batch.lengths), dtype=torch.long).index_add_(0, batch.rows, batch.ids * batch.positions)
        place = sums.index_select(0, batch.rows.index_select(0, batch.read)) + batch.positions[batch.read] * 7919
        flipped = (place * 2654435761 >> 8) & 0xFFFF < int(_FLIPS * 0xFFFF)
        return scores.index_select(0, labels.index_select(0, batch.ids[batch.read]).masked_fill_(flipped, 1))

    vocabulary = read_vocabulary(tokenizer, _LABELS, 512, VictimOptions())
    victim = NeuralVictim(vocabulary, Runner("table lookup", logits), torch.device("cpu"), batch_tokens=1 << 15)
    # The host's share of a GPU run: interleaved shards, and a screen with a few answers in a hundred to redo.
    victim.depth, victim.appetite = 3, 8192
    victim.screen = Screen("table lookup", band=0.1, confirms_hits=False, cost=0.1, audit_share=0.03, safety=2.5)
    return victim


def __getattr__(name: str) -> NeuralVictim:
    if name != "victim":
        raise AttributeError(name)
    return cheap_victim(load_tokenizer(DEFAULT_VICTIM, None, VictimOptions()))
