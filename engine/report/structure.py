"""The part of summary.json about a parser or a tagger."""

import math
from collections import Counter
from typing import Any

from structattack.engine.runtime.structure_tally import SCALE
from structattack.engine.runtime.tally import group
from structattack.engine.scoring.agreement import rates
from structattack.engine.scoring.spans import share


def summarise_structure(counts: Counter[str]) -> dict[str, Any]:
    before, after, long = (group(counts, name) for name in ("before", "after", "long"))
    summary = {"before": _side(before), "after": _side(after), "long_asr": share(long["success"], long.total())}
    if after["gold_sentences"] < before["gold_sentences"]:  # gold does not hold for all that the attack wrote
        summary["after"] |= {"accuracy": None, "las": None}  # type: ignore[operator]
    same = after["unchanged"] if after["bertscored"] else 0  # each scores 1
    return summary | {
        "changed_share": share(after["changed"], before["all_words"]),
        "length_ratio": share(after["all_words"], before["all_words"]),
        "bertscore": share(after["bertscore"] + same * SCALE, (after["bertscored"] + same) * SCALE),
    }


def _side(counts: Counter[str]) -> dict[str, Any]:
    return {
        "accuracy": share(counts["right"], counts["gold_words"]),
        "las": share(counts["labelled_right"], counts["labelled_words"]),
        "non_trees": counts["non_trees"],
        "perplexity": math.exp(counts["loss"] / counts["losses"] / SCALE) if counts["losses"] else None,
        "against_references": rates(counts) if counts["words"] else None,
    }
