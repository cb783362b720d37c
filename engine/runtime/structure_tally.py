"""The counts for a parser's or a tagger's result row, before the attack and after it."""

from collections import Counter
from typing import Any

from structattack.engine.attacks.structure import matches, output_of
from structattack.engine.data.treebank import tree_fault
from structattack.engine.scoring.agreement import disagreements
from structattack.engine.scoring.syntax import universal

SCALE = 10_000  # scores have four decimals, so their sums are whole numbers, the same in any order
LONG = 10  # words


def tally_structure(row: dict[str, Any]) -> Counter[str]:
    output = output_of(row)
    counts: Counter[str] = Counter()
    for side, sentence in (("before", row), ("after", output)):
        counts.update({f"{side}:{name}": count for name, count in _scores(row, sentence).items()})
    counts["after:changed"] = len(output.get("edits", ()))
    counts["after:unchanged"] = output is row
    if output.get("bertscore") is not None:
        counts.update({"after:bertscore": round(output["bertscore"] * SCALE), "after:bertscored": 1})
    if len(row["tokens"]) >= LONG:
        counts["long:success" if row["examples"] else "long:other"] = 1
    return counts


def _scores(row: dict[str, Any], sentence: dict[str, Any]) -> Counter[str]:
    found = sentence["predicted"]
    counts = disagreements(found, *sentence["references"]) if "references" in sentence else Counter()
    counts["all_words"] = len(found)
    counts["non_trees"] = row["task"] == "parse" and tree_fault(found) is not None
    if row.get("loss") is not None and sentence.get("loss") is not None:
        counts.update(loss=round(sentence["loss"] * SCALE), losses=1)
    if "gold" in row and sentence.get("label_source", "gold") == "gold":
        counts.update(gold_words=len(found), right=matches(row["gold"], found), gold_sentences=1)
        if row.get("gold_relations") and sentence.get("relations"):
            pairs = (row["gold"], row["gold_relations"]), (found, sentence["relations"])
            arcs = [list(zip(heads, map(universal, names), strict=True)) for heads, names in pairs]
            counts.update(labelled_words=len(found), labelled_right=matches(*arcs))
    return counts
