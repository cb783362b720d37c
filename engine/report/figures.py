"""The page's tables, from a run's summary and the digest of its rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from structattack.engine.report.digest import LENGTHS, Digest
from structattack.engine.report.rows import SCORE_NAMES, f1_parts
from structattack.engine.runtime.tally import group
from structattack.engine.scoring.spans import f1_from_counts, share, wilson_interval

_TYPES = 12
_OTHERS = {
    "paper_asr": ("Success among sentences with a gold entity and an O", ".1%"),
    "strict_asr": ("Strict success, without possible label shift", ".1%"),
    "easr1": ("Entities broken by Criterion 1 (EASR1)", ".1%"),
    "easr2": ("Entities broken by Criterion 2 (EASR2)", ".1%"),
    "long_asr": ("Success among sentences of 10 words or more", ".1%"),
    "changed_share": ("Words changed", ".1%"),
    "bertscore": ("BERTScore against the originals", ".3f"),
    "similarity": ("Similarity to the originals", ".3f"),
    "edit_distance": ("Mean edit distance", ".2f"),
}


class Rate(NamedTuple):
    name: str
    sentences: int
    rate: float
    interval: tuple[float, float]


class Change(NamedTuple):
    name: str
    clean: float
    attacked: float | None
    is_share: bool = True
    is_error: bool = False


def rates_by_type(digest: Digest) -> list[Rate]:
    commonest = sorted(digest.by_type.items(), key=lambda item: (-item[1][1], item[0]))
    return [_rate(kind or "(untyped)", *counts) for kind, counts in commonest[:_TYPES]]


def rates_by_length(digest: Digest) -> list[Rate]:
    lows = (1, *(most + 1 for most in LENGTHS))
    names = [*(f"{low}–{most}" for low, most in zip(lows, LENGTHS, strict=False)), f"{lows[-1]}+"]
    return [_rate(names[band], *counts) for band, counts in sorted(digest.by_length.items())]


def scores(summary: dict[str, Any], digest: Digest, task: str | None) -> list[Change]:
    if "structure" in summary and task:
        return list(_structure_scores(summary["structure"], task))
    if not summary["clean"]:
        return []
    # The clean counts are exact. A sample of the rows only has to say how the attack moves them.
    totals = [group(summary["counts"], name).total() for name in ("correct", "predicted", "gold")]
    scale = summary["rows"] / max(digest.rows, 1)
    moves = zip(totals, digest.clean[None], digest.attacked[None], strict=True)
    attacked = f1_from_counts(*(max(0, round(total + scale * (after - before))) for total, before, after in moves))
    names = {"f1": "F1", "precision": "Precision", "recall": "Recall"}
    return [Change(name, summary["clean"][key], attacked[key]) for key, name in names.items()]


def scores_by_type(digest: Digest) -> list[Change]:
    """For the commonest gold types, tags or relations."""
    gold = digest.gold_kinds()
    return [
        Change(
            kind or "(untyped)",
            share(*f1_parts(digest.clean[kind])) or 0.0,
            share(*f1_parts(digest.attacked[kind])),
        )
        for kind in sorted(gold, key=lambda kind: (-gold[kind], kind))[:_TYPES]
    ]


def other_figures(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Those that only some attacks have."""
    found = (summary.get("structure") or {}) | summary
    for key, (name, form) in _OTHERS.items():
        if found.get(key) is not None:
            yield name, format(found[key], form)


def _structure_scores(figures: dict[str, Any], task: str) -> Iterator[Change]:
    before, after = figures["before"], figures["after"]
    for key, name in (("accuracy", SCORE_NAMES[task]), ("las", "LAS")):
        if before[key] is not None:
            yield Change(name, before[key], after[key])
    if before["against_references"] and after["against_references"]:
        names = {"consensus": "Error where B and C agree", "b": "Error against B", "c": "Error against C"}
        old, new = (side["against_references"]["words"] for side in (before, after))
        for key, name in (names | {"union": "A, B and C not all agreed"}).items():
            if old[key] is not None:
                yield Change(name, old[key], new[key], is_error=True)
    if before["perplexity"]:
        yield Change("Perplexity", before["perplexity"], after["perplexity"], is_share=False)


def _rate(name: str, successes: int, sentences: int) -> Rate:
    return Rate(name, sentences, successes / sentences, wilson_interval(successes, sentences))
