"""Span F1 over entities, and the interval of a rate."""

import math
from collections.abc import Iterable, Sequence

from structattack.engine.data.schemes import spans

_Z = 1.959964  # 95%


def f1_from_counts(correct: int, predicted: int, gold: int) -> dict[str, float]:
    return {
        "precision": correct / predicted if predicted else 0.0,
        "recall": correct / gold if gold else 0.0,
        "f1": 2 * correct / (predicted + gold) if predicted + gold else 0.0,
    }


def span_f1(gold: Iterable[Sequence[str]], predicted: Iterable[Sequence[str]]) -> dict[str, float]:
    """Micro-averaged, with tags read leniently as conlleval and seqeval's default mode do."""
    pairs = [(set(spans(truth)), set(spans(found))) for truth, found in zip(gold, predicted, strict=True)]
    correct = sum(len(truth & found) for truth, found in pairs)
    return f1_from_counts(correct, sum(len(found) for _, found in pairs), sum(len(truth) for truth, _ in pairs))


def share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)
