"""Set how readily a trained editor edits in one pass.

Training measures samples, whose exploration costs fluency that the one-pass output does not pay. So at the end a few
thresholds are tried, and the most damaging pair that meets the aims is kept.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import count, islice, product
from typing import Any

import numpy as np

from structattack.engine.models.editor import SHORT, Editor
from structattack.engine.models.generator import Words
from structattack.engine.training.attacker.presets import Recipe
from structattack.engine.training.attacker.reward import LENGTH_CHANGE
from structattack.engine.training.attacker.rollout import Order, Terms, measure
from structattack.engine.victims.attacker import Attacker

_SENTENCES = 400
_THRESHOLDS = (0.7, 0.45, 0.3, 0.2, 0.14, 0.1, 0.07, 0.04)


def held_sources(plan: Callable[[int], Order], recipe: Recipe) -> list[Words]:
    """Those that would have come next, so in a large corpus the training has not seen them."""
    later = (words for step in count(recipe.steps) for words in plan(step).sources)
    return list(islice(later, min(_SENTENCES, recipe.steps * recipe.batch_sentences)))


def calibrate(
    editor: Editor, sentences: Sequence[Words], models: Mapping[str, Any], recipe: Recipe
) -> tuple[tuple[float, float], Terms]:
    """The thresholds, and the terms that they give."""
    tried = {}
    for threshold in _THRESHOLDS:
        editor.thresholds = threshold, threshold
        written = [first for (first,) in Attacker(editor).rewrites([(words, 0, 1) for words in sentences])]
        tried[threshold] = np.array(measure(sentences, written, len(sentences), models, None)[0])
    long = np.array([len(words) > SHORT for words in sentences])
    pairs = {pair: np.where(long, tried[pair[1]], tried[pair[0]]) for pair in product(tried, tried)}
    best = max(pairs, key=lambda pair: _merit(pairs[pair], recipe))
    return best, Terms(*pairs[best])


def _merit(columns: np.ndarray, recipe: Recipe) -> tuple[float, float]:
    """First the least shortfall from the aims, and then the most damage."""
    total = Terms(*np.nansum(columns[:, np.isfinite(columns.sum(0))], 1))
    scored, words = max(total.scored, 1), max(total.words, 1)
    shortfalls = [abs(total.words / max(total.source_words, 1) - 1) - LENGTH_CHANGE]
    if recipe.fluency_weight is None:
        shortfalls.append((total.loss - total.source_loss) / scored - math.log(recipe.perplexity_ratio or 1))
    if recipe.meaning_weight is None:
        shortfalls.append(10 * ((recipe.bertscore or 0) - total.bertscore / scored))
    return -sum(max(shortfall, 0) for shortfall in shortfalls), total.structure / words
