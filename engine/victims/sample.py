"""The sentences on which a victim is checked and its screen calibrated."""

from collections.abc import Iterable
from itertools import chain, islice

from structattack.engine.data.sentence import Row, Sentence

HEAD = 64  # rows of the input
_WORDS, _CHARACTERS = 700, 8000  # the second bounds the memory of calibrating on words of many pieces
_LONGEST = 48

BUILT_IN = [
    line.split()
    for line in (
        "Mira Olsen joined the Red Cross in Geneva last spring .",
        "Thanks !",
        "The bridge over the Danube was closed on Monday , officials in Budapest said .",
        "lol did u see what @tomas_k posted about the new Nokia phone ? ? http://example.org/a1B2 #fail",
        "Shares of Brask Holdings fell 4.2 percent after its chief executive , Daniel Okafor , resigned .",
        "we took the night train from lisbon and nobody checked our tickets",
        "In 1987 the University of Otago opened a second campus ( now closed ) near Invercargill .",
        '" I have never met her , " Dr. Ito told the BBC ; she did n\'t say more .',
    )
]


def sample_of(rows: Iterable[Row]) -> list[list[str]]:
    """From the head of the input, so it is the same for every worker and after every resume."""
    sample: list[list[str]] = []
    for row in islice(rows, HEAD):
        words = list(chain.from_iterable(sample))
        if isinstance(row, Sentence) and len(words) < _WORDS and sum(map(len, words)) < _CHARACTERS:
            sample.append([word[:_LONGEST] for word in row.tokens[:_LONGEST]])
    return sample


def with_edits(sample: list[list[str]], mask_word: str) -> list[list[str]]:
    """The sample and the built-in sentences, some with a word masked or repeated as attacks do."""
    edited = []
    for i, words in enumerate([*BUILT_IN, *sample]):
        at = i * 7 % len(words)
        variants = words, [*words[:at], mask_word, *words[at + 1 :]], [words[at], *words]
        edited.append(variants[i % 3])
    return edited
