"""How close the examples of any attack are to their sentences, in meaning and in words."""

from collections.abc import Iterable
from itertools import batched
from typing import Any

import orjson
from rapidfuzz.distance import Levenshtein

from structattack.engine.attacks.examples import PackedExamples
from structattack.engine.attacks.options import ENCODER
from structattack.engine.attacks.requests import Ask, Search
from structattack.engine.attacks.results import Example, Result
from structattack.engine.data.words import spell

_PACKED_BATCH = 256  # examples


def edit_distance(result: Result, example: Example) -> int:
    """In words. An example is never its own sentence, so one edit is a distance of one."""
    return 1 if len(example["edits"]) == 1 else Levenshtein.distance(result["tokens"], example["tokens"])


def score_similarity(results: Iterable[Any]) -> Search[None]:
    """Give each example its `similarity`: None if it or its sentence is too long for the encoder."""
    pairs = []
    for result in results:
        if isinstance(result["examples"], list):
            pairs += [(result, example) for example in result["examples"]]
            continue
        scored = PackedExamples()  # packed examples cannot be changed in place
        for examples in batched(result["examples"], _PACKED_BATCH):
            yield from _score([(result, example) for example in examples])
            scored.add_encoded(map(orjson.dumps, examples))
        result["examples"] = scored
    yield from _score(pairs)


def _score(pairs: list[tuple[Result, Example]]) -> Search[None]:
    texts = [tuple(it.get("text") or spell(it["tokens"]) for it in pair) for pair in pairs]
    for (_, example), cosine in zip(pairs, (yield Ask(ENCODER, "cosines", texts)), strict=True):
        example["similarity"] = cosine if cosine is None else round(cosine, 4)
