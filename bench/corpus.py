"""A large corpus from a small one, for benchmarks."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

from structattack.engine.data.sentence import Sentence

_OPEN_CLASSES = ("@", "#", "http")


def enlarged(sentences: list[Sentence], count: int) -> Iterator[Sentence]:
    """The sentences again and again, with new handles, hashtags and links each time, so that new words keep coming.

    The engine caches words' pieces and nothing about sentences, so it gains nothing else from the repeats.
    """
    rng = random.Random(0)
    places = [
        [i for i, word in enumerate(s.tokens) if word.startswith(_OPEN_CLASSES) and len(word) > 4] for s in sentences
    ]
    for number, (sentence, fresh) in enumerate(islice(cycle(zip(sentences, places, strict=True)), count)):
        tokens = sentence.tokens.copy()
        for i in fresh if number >= len(sentences) else ():
            tokens[i] = f"{tokens[i][:-2]}{rng.randrange(1000)}"
        yield replace(sentence, tokens=tokens)
