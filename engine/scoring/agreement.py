"""How often a victim A departs from references B and C, as in "Adversarial Attack and Defense of Structured Prediction
Models". The answers compared are heads or tags; punctuation counts and relations do not."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

Answers = Sequence[object]


def disagreements(a: Answers, b: Answers, c: Answers) -> Counter[str]:
    """One sentence's counts. They add up over a corpus."""
    triples = list(zip(a, b, c, strict=True))
    words = {
        "b": sum(x != y for x, y, _ in triples),
        "c": sum(x != z for x, _, z in triples),
        "union": sum(not x == y == z for x, y, z in triples),
        "consensus": sum(y == z != x for x, y, z in triples),
    }
    agreed = sum(y == z for _, y, z in triples)
    counts = Counter({"words": len(triples), "sentences": 1, "agreed_words": agreed})
    for name, count in words.items():
        counts[f"{name}_words"], counts[f"{name}_sentences"] = count, count > 0
    counts["agreed_sentences"] = unanimous = agreed == len(triples)
    counts["consensus_sentences"] *= unanimous
    return counts


def adversity(a: Answers, b: Answers, c: Answers) -> list[int]:
    """Each word's part of Equation 1, with f as agreement: 1 where B and C outvote A, and -1 where A has an ally."""
    return [(y == z) - (x == y) - (x == z) for x, y, z in zip(a, b, c, strict=True)]


def rates(counts: Counter[str]) -> dict[str, Any]:
    """`union` is the paper's "B&C", where a quarrel between the references counts against the victim too.

    `consensus` is over the words where B and C agree, or the sentences where they agree throughout; `coverage` is the
    share of those.
    """

    def level(unit: str) -> dict[str, float | None]:
        agreed = counts[f"agreed_{unit}"]
        shares = {name: counts[f"{name}_{unit}"] / counts[unit] for name in ("b", "c", "union")}
        consensus = counts[f"consensus_{unit}"] / agreed if agreed else None
        return {**shares, "consensus": consensus, "coverage": agreed / counts[unit]}

    return {"words": level("words"), "sentences": level("sentences")}
