"""summary.json, made from a run's counts."""

from collections import Counter
from typing import Any, get_args

from structattack.engine.attacks.results import Status
from structattack.engine.report.structure import summarise_structure
from structattack.engine.runtime.tally import UNLIKE, examples, group
from structattack.engine.scoring.spans import f1_from_counts, share, wilson_interval

TOLERATED = 0.01  # of the rows may be invalid or too long


def summarise(counts: Counter[str], exhaustive: bool, victim_types: set[str]) -> dict[str, Any]:
    statuses = group(counts, "status")
    success, cut_short = statuses["success"], statuses["budget"]
    attacked = success + statuses["resisted"] + cut_short
    paper, strict = group(counts, "paper"), group(counts, "strict")
    summary = {
        "rows": counts["rows"],
        "statuses": {status: statuses[status] for status in get_args(Status)},
        "asr": share(success, attacked),
        "asr_upper": share(success + cut_short, attacked),
        "asr_interval": wilson_interval(success, attacked) if attacked else None,
        "strict_asr": share(strict["success"], strict.total()),
        "paper_asr": share(paper["success"], paper.total()),
        "paper_sentences": paper.total(),
        "examples": examples(counts),
        "unlabelled_examples": counts["unlabelled_examples"],
        **summarise_closeness(counts),
        "queries": counts["queries"],
        "tokens": dict(group(counts, "tokens")),
        **_clean_scores(counts, victim_types),
        "bytes": counts["bytes"],
        "counts": dict(sorted(counts.items())),
    }
    if counts["before:all_words"]:
        summary["structure"] = summarise_structure(counts)
    if exhaustive:
        summary |= {f"easr{n}": share(counts[f"broken:{n}"], counts["entities"]) for n in (1, 2)}
    return summary


def summarise_closeness(counts: Counter[str]) -> dict[str, float | None]:
    """Means over the examples."""
    whole = UNLIKE * counts["similarities"]
    return {
        "similarity": share(whole - counts["unlike"], whole),
        "edit_distance": share(counts["edit_distance"], examples(counts)),
    }


def estimate(summary: dict[str, Any], rows: float) -> dict[str, int]:
    """The whole input, if the rest is like the rows that were run."""
    scale = rows / summary["rows"]
    scaled = {"rows": summary["rows"], "examples": summary["examples"], "bytes": summary["bytes"]}
    return {name: round(value * scale) for name, value in (scaled | {"seconds": summary["seconds"]["attack"]}).items()}


def too_many_unusable(summary: dict[str, Any]) -> bool:
    return summary["statuses"]["invalid"] + summary["statuses"]["too_long"] > TOLERATED * summary["rows"]


def _clean_scores(counts: Counter[str], victim_types: set[str]) -> dict[str, Any]:
    gold, predicted = group(counts, "gold"), group(counts, "predicted")
    if not gold:
        return {"clean": None, "warnings": []}
    scores = f1_from_counts(group(counts, "correct").total(), predicted.total(), gold.total())
    known = victim_types | set(predicted)
    foreign = sorted(set(gold) - known)
    if not foreign or not known:
        return {"clean": scores, "warnings": []}
    disjoint = len(foreign) == len(gold)
    warning = (
        f"The gold types {_names(foreign)} are not among the victim's ({_names(sorted(known))}), so "
        f"{'there is no clean F1' if disjoint else 'the clean F1 counts them as missed'} and the examples' labels keep "
        f"the data's own names. Map them with --type-map, as {foreign[0]}=TYPE, or {foreign[0]}=O to drop it."
    )
    return {"clean": None if disjoint else scores, "warnings": [warning]}


def _names(types: list[str]) -> str:
    return ", ".join(name or "(untyped)" for name in types)
