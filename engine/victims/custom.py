"""A victim that reads words: a Python callable or a spaCy pipeline.

Nothing is known of how it batches. Its answer for a sentence alone is the truth, and its answer in a batch the screen.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch

from structattack.engine.data.schemes import from_spans
from structattack.engine.errors import UserError
from structattack.engine.victims.answering import Table, download, scheme_of, verdicts
from structattack.engine.victims.calling import Caller
from structattack.engine.victims.lexicon import number, pool_words
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.protocol import Launch, Plain, Pool, Splices, offsets, ranges
from structattack.engine.victims.screen import Screen
from structattack.engine.victims.tagset import TagSet
from structattack.kernels.splice import select_words

Tagger = Callable[[list[list[str]]], Sequence[Sequence[str]]]

_MASK = "[MASK]"
_BATCH_WORDS = 2048
_REPEAT_EVERY = 32  # of the sentences that are asked alone, one in so many is asked twice
_CPU = torch.device("cpu")


def tag_caller(tagger: Tagger, options: VictimOptions) -> Caller[list[str]]:
    """Its answers are checked to have one tag for each word."""

    def checked(sentences: list[list[str]]) -> list[list[str]]:
        answer = [list(tags) for tags in tagger(list(map(list, sentences)))]  # copies, which the tagger may change
        if len(answer) != len(sentences):
            raise ValueError(f"it gave {len(answer)} lists of tags for {len(sentences)} sentences")
        for tags, words in zip(answer, sentences, strict=True):
            if len(tags) != len(words):
                raise ValueError(f"it gave {len(tags)} tags for {len(words)} words")
        return answer

    return Caller(checked, options.batch_tokens or _BATCH_WORDS)


def plain_tagger(tagger: Tagger, options: VictimOptions) -> Plain:
    caller = tag_caller(tagger, options)

    def labels(words: list[str]) -> list[str] | None:
        too_long = options.max_length and len(words) > options.max_length
        return None if too_long else caller.alone(words)

    return Plain(labels, options.mask_token or _MASK)


class CallableVictim:
    gives = frozenset({"tags"})
    appetite, depth, divisible, tie = 64, 1, False, 0.0

    def __init__(self, tagger: Tagger, options: VictimOptions) -> None:
        self.tagset = TagSet(["O"])
        self.mask_word = options.mask_token or _MASK
        self.tokens: dict[str, int] = Counter()
        self.screen: Screen | None = None
        if options.precision == "auto":
            self.screen = Screen("batched", band=0.0, confirms_hits=True, cost=0.05, audit_share=0.01, safety=2.0)
        self._caller, self._limit = tag_caller(tagger, options), options.max_length or 1 << 30
        self._asked_alone = 0
        self._labels = {"O": 0}

    def describe(self) -> dict[str, Any]:
        return {"device": "its own device", "path": "a function"}

    def encode(self, sentences: list[list[str]]) -> Pool:
        words, bounds = pool_words(sentences, self.mask_word)
        return Pool(bounds, number(words, {}), np.arange(len(words) + 1), self._limit, np.array(words, object))

    def launch(self, splices: Splices, exact: bool) -> Launch:
        words = splices.pool.encoded[ranges(splices.starts.ravel(), splices.counts.ravel())].tolist()
        bounds = offsets(splices.counts.sum(1))
        sentences = [words[low:high] for low, high in pairwise(bounds.tolist())]
        answers = list(map(self._caller.alone, sentences)) if exact else self._caller.batched(sentences)
        self.tokens["exact" if exact else "screen"] += len(words)

        flat = list(chain.from_iterable(answers))
        for label in sorted(set(flat).difference(self._labels), key=str):
            self._labels[label] = self.tagset.add(label)
        labels = np.fromiter(map(self._labels.__getitem__, flat), np.int64, len(flat))
        labels = labels[ranges(bounds[:-1] + splices.window[:, 0], splices.words)]

        rows = np.arange(len(splices))
        table = Table.of(splices, rows, _CPU)
        wanted = select_words(table.starts, table.counts, table.window, len(labels))
        sure = torch.full((len(labels),), torch.inf)
        expected = torch.from_numpy(splices.expected)
        judged = verdicts(torch.from_numpy(labels), sure, wanted, table, expected, scheme_of(self.tagset, _CPU))
        reply = download([judged], splices, rows, exact).collect()
        if exact:
            for row in self._rows_to_repeat(reply.hit, splices.stage).tolist():
                self._caller.require_repeatable(sentences[row], answers[row])
        return Launch(lambda: True, lambda: reply)

    def _rows_to_repeat(self, hit: np.ndarray, stage: str) -> np.ndarray:
        """Asking again shows a victim that is random. Behind a sound screen, every hit has been seen twice already."""
        numbers = self._asked_alone + np.arange(1, len(hit) + 1)
        self._asked_alone += len(hit)
        unscreened = self.screen.failures > 0 if self.screen else stage != "clean"  # a clean hit is no example
        return np.flatnonzero((numbers % _REPEAT_EVERY == 0) | (hit & unscreened))


def load_spacy(name: str, on_gpu: bool) -> Any:
    try:
        import spacy
    except ImportError:
        raise UserError('spaCy victims need the extra: pip install ".[spacy]"') from None
    try:
        if on_gpu:
            spacy.require_gpu()
        return spacy.load(name)
    except (OSError, ValueError, ImportError) as error:
        raise UserError(f"Cannot load the spaCy pipeline {name}: {error}") from None


def spacy_docs(nlp: Any, sentences: list[list[str]]) -> Iterator[Any]:
    """The whole pipeline runs on the given words, since sentence boundaries and rules bear on its answers."""
    from spacy.tokens import Doc

    return nlp.pipe(Doc(nlp.vocab, [word or "\u200b" for word in words]) for words in sentences)  # it refuses ""


def spacy_tagger(nlp: Any) -> Tagger:
    def tag(sentences: list[list[str]]) -> list[list[str]]:
        docs = spacy_docs(nlp, sentences)
        return [from_spans([(e.start, e.end, e.label_) for e in doc.ents], len(doc)) for doc in docs]

    return tag
