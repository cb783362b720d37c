"""Attachment scores and tag accuracy, as the official UD scorer gives them on gold words.

Punctuation counts, and relations are compared without their subtypes: `nmod:poss` equals `nmod`. Predicted heads need
not form a tree. Scores are shares from 0 to 1, and None where there is no word to score.
"""

from collections.abc import Callable, Iterable, Sequence

from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError


def uas(gold: Iterable[Sentence], predicted: Iterable[Sentence]) -> float | None:
    """The share of words with the right head."""
    return _agreement(gold, predicted, "heads", lambda sentence: sentence.heads)


def las(gold: Iterable[Sentence], predicted: Iterable[Sentence]) -> float | None:
    """The share of words with the right head and universal relation."""
    return _agreement(gold, predicted, "heads and relations", _labelled_arcs)


def tag_accuracy(gold: Iterable[Sentence], predicted: Iterable[Sentence]) -> float | None:
    """The share of words with the right part of speech."""
    return _agreement(gold, predicted, "parts of speech", lambda sentence: sentence.pos)


def universal(relation: str) -> str:
    return relation.partition(":")[0]


def _labelled_arcs(sentence: Sentence) -> list[tuple[int, str]] | None:
    if sentence.heads is None or sentence.relations is None:
        return None
    return [(head, universal(name)) for head, name in zip(sentence.heads, sentence.relations, strict=True)]


def _agreement(
    gold: Iterable[Sentence],
    predicted: Iterable[Sentence],
    what: str,
    answers: Callable[[Sentence], Sequence[object] | None],
) -> float | None:
    right = total = 0
    for truth, guess in zip(gold, predicted, strict=True):
        expected, found = answers(truth), answers(guess)
        if expected is None or found is None:
            side = "sentence" if expected is None else "prediction"
            raise UserError(f"{truth.place}: the {side} has no {what} to score")
        if len(expected) != len(found):
            raise UserError(f"{truth.place}: {len(expected)} words, but the prediction has {what} for {len(found)}")
        right += sum(a == b for a, b in zip(expected, found, strict=True))
        total += len(expected)
    return right / total if total else None
