"""Call a user's function, which may fail now and then, refuse a large batch, or answer at random."""

from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate

from structattack.engine.data.sentence import quote
from structattack.engine.errors import ModelFailure, RandomVictim, describe
from structattack.engine.victims.sample import BUILT_IN

_TRIES = 3  # for each batch
_CALLS_BEFORE_GROWTH = 64  # after so many answers in a row, a batch of twice the size is tried again
_UNLIMITED = 1 << 30


class Caller[Answer]:
    """`function` gives one answer for each list of words."""

    def __init__(self, function: Callable[[list[list[str]]], list[Answer]], batch_words: int) -> None:
        self._function, self._batch_words = function, batch_words
        self._max_sentences, self._answered = _UNLIMITED, 0

    def batched(self, sentences: list[list[str]], tries: int = _TRIES) -> list[Answer]:
        ends = [0, *accumulate(map(len, sentences))]
        answers: list[Answer] = []
        while (low := len(answers)) < len(sentences):
            high = min(bisect_right(ends, ends[low] + self._batch_words) - 1, low + self._max_sentences)
            answers += self._halving(sentences[low : max(high, low + 1)], tries)
        return answers

    def alone(self, words: list[str]) -> Answer:
        return self._retrying([words])[0]

    def require_repeatable(self, words: list[str], answer: Answer) -> None:
        """`answer` is what `alone` gave for these words."""
        if self.alone(words) != answer:
            raise RandomVictim(
                f"The model's answers are random: it gave two for the sentence {quote(' '.join(words))}, so its "
                "examples would not replay. Turn off dropout, with model.eval(), and any sampling."
            )

    def check_repeatable(self) -> None:
        """A first look, before any row is run."""
        for words in BUILT_IN:
            with suppress(ModelFailure):  # these sentences are ours, and the model need not take them all
                self.require_repeatable(words, self.alone(words))

    def _halving(self, sentences: list[list[str]], tries: int) -> list[Answer]:
        """If a batch keeps failing and its halves do not, it was too large: for memory, or for a service's limit."""
        try:
            answers = self._retrying(sentences, tries if len(sentences) > 1 else _TRIES)
        except ModelFailure:
            if len(sentences) == 1:
                raise
            half = (len(sentences) + 1) // 2  # the fault is no passing one, so the halves are tried only once
            answers = self._halving(sentences[:half], 1) + self.batched(sentences[half:], 1)
            self._max_sentences, self._answered = min(self._max_sentences, half), 0
        self._answered += 1
        if self._answered % _CALLS_BEFORE_GROWTH == 0:
            self._max_sentences = min(2 * self._max_sentences, _UNLIMITED)
        return answers

    def _retrying(self, sentences: list[list[str]], tries: int = _TRIES) -> list[Answer]:
        try:
            return self._function(sentences)
        except Exception as error:
            if tries == 1:
                raise ModelFailure(describe(error)) from error
        return self._retrying(sentences, tries - 1)
