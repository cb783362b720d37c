"""A block of sentences with their clean predictions, and the protocol of an attack on it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from structattack.engine.attacks.examples import ExampleStore
from structattack.engine.attacks.requests import Encode, Search, Tag
from structattack.engine.attacks.results import Example, Result, invalid_result, new_result
from structattack.engine.data.schemes import to_iob2
from structattack.engine.data.sentence import Invalid, Row, Sentence
from structattack.engine.victims.protocol import Plain, Pool, Reply, Splices, Victim, ranges

BREATH = 512  # rows of host work between two chances to feed the device
MAX_WAVE_TOKENS = 1 << 21  # in the candidates that a search tries at once; each takes up to 250 bytes meanwhile
_MOST_SQUARED_WORDS = 1 << 23  # in a block: a sentence's candidates grow with the square of its length
SearchRows = Callable[[list[Sentence], list[Result]], Search[None]]
NOT_FINITE = "the victim's output is not finite"


@dataclass(frozen=True, slots=True)
class Block:
    sentences: list[Sentence]
    results: list[Result]  # one a sentence, for the attack to fill in
    live: np.ndarray  # the sentences that have a clean prediction
    pool: Pool
    clean: np.ndarray  # [pool words]: IOB2 or raw codes; O for the mask words and the other sentences
    names: list[str]  # of those codes
    appetite: int  # the fewest pieces that are worth a request
    tie: float  # no example may rest on a margin this narrow
    raw: bool  # whether the codes are of the victim's own labels
    examples: ExampleStore  # through which a search that may find many adds them to the results

    def named(self, codes: np.ndarray, at: int, words: int) -> list[str]:
        names = self.names
        return [names[code] for code in codes[at : at + words].tolist()]

    def tags(self, reply: Reply, at: int, words: int) -> list[str]:
        """In IOB2."""
        tags = self.named(reply.tags, at, words)
        return to_iob2(tags) if self.raw else tags

    def give_up(self, sentence: int, cause: str) -> None:
        """A row that cannot be attacked further. It keeps the examples that it has."""
        result = self.results[sentence]
        if not result["examples"]:
            result["status"], result["reason"] = "invalid", f"{self.sentences[sentence].place}: {cause}"

    def too_long(self, sentence: int, cause: str) -> None:
        result = self.results[sentence]
        result["status"], result["reason"] = "too_long", f"{self.sentences[sentence].place}: {cause}"


class Attack(Protocol):
    """One whose `raw_labels` is true gets blocks with the victim's own labels."""

    @property
    def needs(self) -> Mapping[str, frozenset[str]]:
        """For each model, the kinds of answer."""

    def search(self, block: Block) -> Search[None]:
        """Give each live sentence's result its status, queries and examples."""

    def fault(self, result: Result, example: Example, victim: Plain) -> str | None:
        """Why an example, whose tags have replayed, is no success; None if it is one."""


def attack_rows(rows: Iterable[Row], start: int, search: SearchRows) -> Search[list[Result]]:
    """One result for each row."""
    results: list[Result] = []
    sentences: list[Sentence] = []
    own: list[Result] = []
    for index, row in enumerate(rows, start):
        if isinstance(row, Invalid):
            results.append(invalid_result(index, row.id, row.reason))
        else:
            sentences.append(row)
            own.append(new_result(index, row))
            results.append(own[-1])
        if index % BREATH == 0:
            yield None
    yield from search(sentences, own)
    return results


def search_entities(
    victim: Victim, attack: Attack | None, sentences: list[Sentence], results: list[Result]
) -> Search[None]:
    """With no attack, the results get just the clean predictions."""
    squares = np.cumsum([len(sentence.tokens) ** 2 for sentence in sentences])
    examples = ExampleStore(results)
    cuts = np.flatnonzero(np.diff(squares // _MOST_SQUARED_WORDS)) + 1
    for low, high in pairwise([0, *cuts.tolist(), len(sentences)] if sentences else []):
        block = yield from _predict(sentences[low:high], results[low:high], victim, attack, examples)
        if attack and len(block.live):
            yield from attack.search(block)


def _predict(
    sentences: list[Sentence], results: list[Result], victim: Victim, attack: Attack | None, examples: ExampleStore
) -> Search[Block]:
    strict, raw = attack is not None, getattr(attack, "raw_labels", False)
    pool: Pool = yield Encode([sentence.tokens for sentence in sentences])
    starts, counts = pool.bounds[:-1], np.diff(pool.bounds)
    pieces = pool.sizes
    live = np.flatnonzero(pieces <= pool.limit)
    clean = np.zeros(len(pool.word_ids), np.int16)
    broken = tied = live[:0]
    if len(live):
        reply: Reply = yield Tag(Splices.whole("clean", pool, live, judged=True, raw=raw))
        sure = (reply.least > victim.tie) | ~(strict & reply.hit | reply.broken)
        broken, tied, live = live[reply.broken], live[~sure & ~reply.broken], live[sure]
        clean[ranges(starts[live], counts[live])] = reply.tags[ranges(reply.at[sure], counts[live])]

    names = victim.tagset.raw_names if raw else victim.tagset.names
    block = Block(sentences, results, live, pool, clean, names, victim.appetite, victim.tie, raw, examples)
    for sentence in np.flatnonzero(pieces > pool.limit).tolist():
        block.too_long(sentence, f"{pieces[sentence]:,} tokens, and the victim takes {pool.limit:,}")
        results[sentence]["queries"] = 0
    for sentence in broken.tolist():
        block.give_up(sentence, NOT_FINITE)
    for sentence in tied.tolist():
        block.give_up(sentence, "two labels tie within rounding for one of its words, so no example could be replayed")
    predicted, bounds = np.array(block.names, object)[clean].tolist(), pool.bounds.tolist()
    for sentence in live.tolist():
        tags = predicted[bounds[sentence] : bounds[sentence + 1]]
        results[sentence]["predicted"] = to_iob2(tags) if raw else tags
    return block


def row_seeds(seed: int, indices: np.ndarray) -> np.ndarray:
    """A well-mixed 64-bit number for each row (SplitMix64), from the run's seed and the row's index alone."""
    x = (indices.astype(np.uint64) + np.uint64((seed << 40) + 1 & (1 << 64) - 1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)
