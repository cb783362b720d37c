"""Counts over result rows. They add up across shards and resumes, and the summary is made from them alone."""

from collections import Counter
from collections.abc import Iterable

from structattack.engine.attacks.closeness import edit_distance
from structattack.engine.attacks.results import Result
from structattack.engine.data.schemes import spans
from structattack.engine.runtime.structure_tally import tally_structure

UNLIKE = 10_000  # parts of one minus a similarity: whole numbers add up alike in any order


def tally(results: Iterable[Result]) -> Counter[str]:
    """Keys are plain names or `group:name`."""
    keys: list[str] = []
    structure: Counter[str] = Counter()
    queries = entities = distance = unlike = 0
    broken = [0, 0]
    for result in results:
        status, examples = result["status"], result["examples"]
        keys.append("status:" + status)
        queries += result["queries"]
        for example in examples:
            keys.append(f"criterion:{example.get('criterion', 0)}")
            if example["labels"] is None:
                keys.append("unlabelled_examples")
            distance += edit_distance(result, example)
            if (similarity := example.get("similarity")) is not None:
                keys.append("similarities")
                unlike += round((1 - similarity) * UNLIKE)
        if "strict" in result:
            keys.append("strict:success" if result["strict"] else "strict:other")
        if "task" in result:
            structure.update(tally_structure(dict(result)) if "predicted" in result else {})
            continue
        found = spans(result["predicted"]) if status != "no_entity" and "predicted" in result else []
        entities += result.get("entities", len(found))
        if "entities_broken" in result:
            broken = [total + more for total, more in zip(broken, result["entities_broken"], strict=True)]
        gold = result.get("gold")
        if gold is not None and (found or gold.count("O") < len(gold)):
            truth = spans(gold)
            if truth and "O" in gold:
                keys.append("paper:success" if examples else "paper:other")
            if "predicted" in result:
                keys += ["gold:" + kind for _, _, kind in truth]
                keys += ["predicted:" + kind for _, _, kind in found]
                keys += ["correct:" + span[2] for span in found if span in truth]
    counts = Counter(keys) + structure
    counts.update({"queries": queries, "entities": entities, "broken:1": broken[0], "broken:2": broken[1]})
    counts.update({"edit_distance": distance, "unlike": unlike})
    return +counts


def group(counts: Counter[str], name: str) -> Counter[str]:
    return Counter({key.partition(":")[2]: n for key, n in counts.items() if key.startswith(name + ":")})


def examples(counts: Counter[str]) -> int:
    return group(counts, "criterion").total()
