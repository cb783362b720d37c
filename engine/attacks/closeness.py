"""How close the examples of any attack are to their sentences, in meaning and in words."""

from collections.abc import Iterable

from rapidfuzz.distance import Levenshtein

from structattack.engine.attacks.options import ENCODER
from structattack.engine.attacks.requests import Ask, Search
from structattack.engine.attacks.results import Example, Result
from structattack.engine.data.words import spell


def edit_distance(result: Result, example: Example) -> int:
    """In words. An example is never its own sentence, so one edit is a distance of one."""
    return 1 if len(example["edits"]) == 1 else Levenshtein.distance(result["tokens"], example["tokens"])


def score_similarity(results: Iterable[Result]) -> Search[None]:
    """Give each example its `similarity`: None if it or its sentence is too long for the encoder."""
    pairs = [(result, example) for result in results for example in result["examples"]]
    texts = [tuple(it.get("text") or spell(it["tokens"]) for it in pair) for pair in pairs]
    for (_, example), cosine in zip(pairs, (yield Ask(ENCODER, "cosines", texts)), strict=True):
        example["similarity"] = cosine if cosine is None else round(cosine, 4)
