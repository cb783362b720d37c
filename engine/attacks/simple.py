"""The short way to add an attack: say which edits to try and what counts as a success."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice
from types import MappingProxyType

import numpy as np

from structattack.engine.attacks.block import MAX_WAVE_TOKENS, NOT_FINITE, Block, row_seeds
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.requests import VICTIM, Confirm, Encode, Search, Tag
from structattack.engine.attacks.results import Example, Result, Status, apply_edits, new_example
from structattack.engine.data.edits import Edit
from structattack.engine.victims.protocol import Plain, Pool, Reply, Splices

Proposal = tuple[int, list[Edit], list[str]]  # the sentence, the edits and the edited words


class EditAttack(ABC):
    """A subclass gets batching, the precision screen, budgets, Ray, resume and `verify`."""

    needs = MappingProxyType({VICTIM: frozenset({"tags"})})

    def __init__(self, options: AttackOptions) -> None:
        self.options = options

    @abstractmethod
    def candidates(self, words: list[str], clean: list[str], rng: random.Random) -> Iterable[list[Edit]]:
        """The edits to try, likeliest first. `clean` is the victim's prediction, and `rng` the row's own."""

    @abstractmethod
    def succeeds(self, clean: list[str], edits: list[Edit], predicted: list[str]) -> bool:
        """Whether the victim's tags for the edited words are a fault."""

    def fault(self, result: Result, example: Example, victim: Plain) -> str | None:
        met = self.succeeds(result["predicted"], example["edits"], example["predicted"])
        return None if met else "the attack does not count it as a success"

    def search(self, block: Block) -> Search[None]:
        streams = {sentence: self._distinct(block, sentence) for sentence in block.live.tolist()}
        for sentence in streams:
            result = block.results[sentence]
            result["status"] = "no_position" if set(result["predicted"]) != {"O"} else "no_entity"
        rounds = 0
        while streams:
            rounds += 1
            width = min(rounds, MAX_WAVE_TOKENS // int(block.pool.sizes[list(streams)].sum()))
            proposals = []
            for sentence, stream in list(streams.items()):
                spent = block.results[sentence]["queries"]
                left = (self.options.budget or 1 << 40) - spent
                taken = list(islice(stream, max(1, min(width, left))))
                if taken and not left:
                    self._settle(block.results[sentence], "budget")
                if taken and left:
                    proposals += taken
                else:
                    del streams[sentence]
            if proposals:
                yield from self._try(block, proposals, streams)

    def _distinct(self, block: Block, sentence: int) -> Iterator[Proposal]:
        result = block.results[sentence]
        rng = random.Random(int(row_seeds(self.options.seed, np.array([result["index"]]))[0]))
        seen = {hash(tuple(result["tokens"]))}
        for edits in self.candidates(result["tokens"].copy(), result["predicted"].copy(), rng):
            words = apply_edits(result["tokens"], edits)
            if (key := hash(tuple(words))) not in seen:
                seen.add(key)
                yield sentence, edits, words

    def _try(self, block: Block, proposals: list[Proposal], streams: dict[int, Iterator[Proposal]]) -> Search[None]:
        pool: Pool = yield Encode([words for *_, words in proposals])
        fits = pool.sizes <= pool.limit
        for row in np.flatnonzero(~fits).tolist():
            if block.results[proposals[row][0]]["status"] in ("no_position", "no_entity"):
                block.too_long(proposals[row][0], f"its edits take it past the victim's {pool.limit:,} tokens")
        proposals = [proposal for proposal, fit in zip(proposals, fits, strict=True) if fit]
        if not proposals:
            return
        splices = Splices.whole("edited", pool, np.flatnonzero(fits), judged=False)
        reply: Reply = yield Tag(splices)

        def tags_if_hit(row: int) -> list[str] | None:
            sentence, edits, words = proposals[row]
            tags = block.tags(reply, reply.at[row], len(words))
            hit = reply.least[row] > block.tie and self.succeeds(block.results[sentence]["predicted"], edits, tags)
            return tags if hit else None

        hits = {row for row in range(len(proposals)) if tags_if_hit(row)}
        yield Confirm(splices, reply, np.array(sorted(hits), np.int64))
        broken = reply.broken
        for row, (sentence, edits, _) in enumerate(proposals):
            result = block.results[sentence]
            if sentence in streams:
                result["queries"] += 1
                if row in hits and (tags := tags_if_hit(row)):
                    block.examples.add(result, new_example(result, edits, tags))
                self._settle(result, "resisted")
                if broken[row]:
                    block.give_up(sentence, f"{NOT_FINITE} for an edit of it")
                if broken[row] or len(result["examples"]) == self.options.wanted:
                    del streams[sentence]

    @staticmethod
    def _settle(result: Result, otherwise: Status) -> None:
        result["status"] = "success" if result["examples"] else otherwise
        result.pop("reason", None)
