"""Sample sentences and measure them. This one function serves both a training in process and the Ray actors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from structattack.engine.attacks.options import FLUENCY, MEANING, REFERENCES
from structattack.engine.attacks.requests import VICTIM
from structattack.engine.attacks.structure import answers
from structattack.engine.data.words import align, spell
from structattack.engine.models.generator import Choices, Generator, Words
from structattack.engine.runtime.ensemble import load_beside
from structattack.engine.scoring.agreement import adversity, disagreements
from structattack.engine.victims.annotators import Annotator, load_annotator
from structattack.engine.victims.locate import Location
from structattack.engine.victims.options import VictimOptions

JUDGES = (VICTIM, *REFERENCES)
Key = tuple[str, ...]
_NO_LOSS = np.zeros(1, int), np.zeros(1)


class Terms(NamedTuple):
    """One number a sample, NaN where a model could not take it. Errors are counts of words."""

    source_words: Any
    words: Any
    edits: Any
    repeats: Any  # further copies of words that the sample adds
    unknown: Any
    against_b: Any
    agreed: Any  # B with C
    consensus: Any
    structure: Any  # Equation 1
    scored: Any  # how many samples its next three stand for; 0 if the language models skipped it
    source_loss: Any  # the mean token loss; 0 with no fluency model
    loss: Any
    bertscore: Any  # 1 with no meaning model


class Order(NamedTuple):
    sources: list[Words]
    seeds: list[int]
    samples: int
    scored: int  # the language models see the samples of this many sources, the first


class Rollout(NamedTuple):
    version: int  # of the weights that sampled it: the updates that they had had
    written: list[Words]
    trace: Any
    terms: Terms
    shares: np.ndarray  # [samples, 2, places]: of `structure + words`, and of `loss - source_loss`, by source word
    log_probs: Tensor | None = None  # [samples], under those weights; None if they are the learner's own


@dataclass(frozen=True)
class Ensemble:
    """The models that measure a sample, small enough to send to another machine."""

    locations: dict[str, Location]  # by role
    options: VictimOptions
    sample: list[Words]
    meaning_layer: int | None = None

    def load_victim(self) -> Annotator:
        location = self.locations[VICTIM]
        return load_annotator(location, replace(self.options, victim=location.name), self.sample)

    def load_judges(self, victim: Annotator | None = None) -> dict[str, Any]:
        """`victim` if it is loaded already."""
        victim = victim or self.load_victim()
        return {VICTIM: victim} | load_beside(self._of(REFERENCES), self.options, self.sample, victim=victim)

    def load_scorers(self, dtype: torch.dtype) -> dict[str, Any]:
        return load_beside(self._of((FLUENCY, MEANING)), self.options, self.sample, self.meaning_layer, dtype=dtype)

    def _of(self, roles: Sequence[str]) -> dict[str, Location]:
        return {role: self.locations[role] for role in roles if role in self.locations}


def sample_log_probs(choices: list[Choices], samples: int) -> Tensor:
    return sum_by_sample(choices, [it.taken() for it in choices], samples)


def sum_by_sample(choices: list[Choices], values: list[Tensor], samples: int) -> Tensor:
    owners = torch.cat([it.owner for it in choices])
    return values[0].new_zeros(samples).index_add(0, owners, torch.cat(values))


@torch.no_grad()
def roll_out(generator: Generator, version: int, models: Mapping[str, Any], order: Order) -> Rollout:
    written, trace = generator.sample(order.sources, order.seeds, order.samples, False)
    sources = [words for words in order.sources for _ in range(order.samples)]
    measured = measure(sources, written, order.scored * order.samples, models, generator.unknown)
    return Rollout(version, written, trace, *measured)


def measure(
    sources: Sequence[Words], written: Sequence[Words], scored: int, models: Mapping[str, Any], unknown: str | None
) -> tuple[Terms, np.ndarray]:
    """The terms and their shares by place. Each distinct sentence goes through each model once."""
    pairs = [(tuple(old), tuple(new)) for old, new in zip(sources, written, strict=True)]
    distinct, chosen = list(dict.fromkeys(pairs)), list(dict.fromkeys(pairs[:scored]))
    errors = _errors(list({new: None for _, new in distinct}), models)
    losses = _losses(list({words: None for pair in chosen for words in pair}), models)
    texts = [(spell(list(old)), spell(list(new))) for old, new in chosen]
    scores = models[MEANING].similarities(texts) if MEANING in models else []

    rows, shares, width = [], [], max(map(len, sources)) + 1
    for (old, new), score in zip(distinct, chain(scores, repeat(1.0)), strict=False):
        counts, by_word = errors[new]
        source_loss, (owners, by_token) = losses.get(old, _NO_LOSS)[1].mean(), losses.get(new, _NO_LOSS)
        added = Counter(new) - Counter(old)
        sizes = (
            len(old),
            len(new),
            Levenshtein.distance(old, new),
            added.total() - len(added),
            sum(word == unknown for word in new),
        )
        rows.append([*sizes, *counts, by_word.sum(), 0, source_loss, by_token.mean(), score])
        origins = np.zeros(len(new), int)
        for block in Levenshtein.opcodes(old, new):
            steps = np.arange(block.dest_end - block.dest_start) * (block.tag != "insert")
            origins[block.dest_start : block.dest_end] = block.src_start + steps
        rises = (by_token - source_loss) / len(by_token)
        shares.append([np.bincount(origins, by_word + 1, width), np.bincount(origins[owners], rises, width)])
    number = {pair: index for index, pair in enumerate(distinct)}
    order = [number[pair] for pair in pairs]
    terms = Terms(*np.array(rows, float)[order].T)
    terms.scored[:scored] = len(pairs) / scored
    return terms, np.array(shares)[order]


def _errors(sentences: list[Key], models: Mapping[str, Any]) -> dict[Key, tuple[list[float], np.ndarray]]:
    annotations = [models[role].annotate(list(map(list, sentences))) for role in JUDGES]
    found = {}
    for words, *annotated in zip(sentences, *annotations, strict=True):
        a, b, c = (answers(it, models[VICTIM].task) for it in annotated)
        found[words] = [np.nan] * 3, np.full(len(words), np.nan)
        if a and b and c:
            counts = disagreements(a, b, c)
            found[words] = [counts[f"{it}_words"] for it in ("b", "agreed", "consensus")], np.array(adversity(a, b, c))
    return found


def _losses(sentences: list[Key], models: Mapping[str, Any]) -> dict[Key, tuple[np.ndarray, np.ndarray]]:
    """For each token, its word and its loss."""
    found = {}
    if FLUENCY in models:
        texts, fluency = [spell(list(words)) for words in sentences], models[FLUENCY]
        scored = zip(sentences, texts, fluency.token_losses(texts), fluency.token_ends(texts), strict=True)
        for words, text, losses, ends in scored:
            found[words] = np.zeros(1, int), np.full(1, np.nan)
            if len(losses):
                starts = [start for start, _ in align(list(words), text) or ()]
                found[words] = np.searchsorted(starts[1:], ends), losses
    return found
