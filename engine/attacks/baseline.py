"""What RockNER and CLARE share: any changed tag is a success, and a strict one if no label shift can explain it.

A subclass searches one sentence, as a generator that yields `Ask`s. `together` fills batches across those.
"""

import random
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from structattack.engine.attacks.block import NOT_FINITE, Block, row_seeds
from structattack.engine.attacks.options import FILLER, AttackOptions
from structattack.engine.attacks.requests import VICTIM, Ask, Encode, Search, Tag, together
from structattack.engine.attacks.results import Example, Result, Status, apply_edits, carry_tags, new_example
from structattack.engine.data.content_words import is_content_word
from structattack.engine.data.edits import Edit
from structattack.engine.data.schemes import spans
from structattack.engine.data.words import is_unspaced
from structattack.engine.errors import UserError
from structattack.engine.victims.protocol import Plain, Pool, Reply, Splices

_FEWEST_WORDS = 1000  # that a masked LM must know in the input's script; English BERT has a few hundred Han and kana


class Answer(NamedTuple):
    """The victim on an edited sentence that it can take."""

    damage: int  # how many tags are not as carried through the edits
    tags: list[str]  # fit to report if there is damage


class NotFinite(Exception):
    """The victim gave no answer for an edit of the sentence."""


@dataclass(frozen=True)
class Case:
    """A sentence under attack."""

    result: Result
    words: list[str]
    clean: list[str]

    def ask(self, tries: list[list[Edit]]) -> Search[list[Answer | None]]:
        """None for an edited sentence that is past the victim's limit."""
        rows = [(apply_edits(self.words, edits), carry_tags(self.clean, edits)) for edits in tries]
        answers: list[Answer | None] = yield Ask(VICTIM, "tags", rows)
        self.result["queries"] += len(answers) - answers.count(None)
        if any(answer and not answer.tags for answer in answers):
            raise NotFinite
        return answers

    def succeed(self, edits: list[Edit], answer: Answer) -> Status:
        self.result["examples"].append(new_example(self.result, edits, answer.tags))
        return "success"


def row_random(seed: int, index: int) -> random.Random:
    return random.Random(int(row_seeds(seed, np.array([index]))[0]))


def open_words(words: list[str], clean: list[str]) -> list[int]:
    """The content words outside entities."""
    return [i for i, word in enumerate(words) if clean[i] == "O" and is_content_word(word)]


def is_strict(clean: list[str], example: Example, distance: int) -> bool:
    """A masked LM's word may be a name, or form one with its neighbours. A gazetteer's name has a known type.

    Such a word can change the type of a whole entity, however long, as "Council" does after "New York City".
    """
    expected, predicted = carry_tags(clean, example["edits"]), example["predicted"]
    fills = [i for i, tag in enumerate(carry_tags(clean, example["edits"], "new")) if tag == "new"]
    near = {i for at in fills for i in range(at - distance, at + distance + 1)}
    entities = [range(start, end) for start, end, _ in (*spans(expected), *spans(predicted))]
    doubtful = near.union(*(entity for entity in entities if not near.isdisjoint(entity)))
    changed = {i for i, tag in enumerate(predicted) if tag != expected[i]}
    return example["labels"] is not None and bool(changed - doubtful)


def _script(word: str) -> str:
    """Han and kana count as one."""
    return "CJK" if is_unspaced(word[0]) else unicodedata.name(word[0], "").partition(" ")[0]


class Baseline(ABC):
    def __init__(self, options: AttackOptions) -> None:
        if options.per_sentence != 1 or options.budget is not None:
            raise UserError(
                f"--attack {options.attack} runs to its end and gives one example a sentence; leave out "
                "--per-sentence and --budget."
            )
        self.options = options

    @property
    @abstractmethod
    def needs(self) -> Mapping[str, frozenset[str]]: ...

    @abstractmethod
    def attempt(self, case: Case) -> Search[Status]: ...

    @abstractmethod
    def allows(self, words: list[str], clean: list[str], edits: list[Edit]) -> bool:
        """Whether the attack may edit these words in this way, whatever the new ones are."""

    def prepare(self, models: Mapping[str, Any], sample: list[list[str]]) -> None:
        """Refuse a masked LM that is for another script than most of the input."""
        if FILLER in self.needs:
            scripts = [_script(word) for word in chain.from_iterable(sample) if word.isalpha()]
            known = list(map(_script, models[FILLER].words)).count(mode(scripts or ["LATIN"]))
            if known < _FEWEST_WORDS:
                raise UserError(
                    f"--masked-lm {self.options.masked_lm} knows only {known} words in the script of the input. Name "
                    "one for its language, such as google-bert/bert-base-chinese for Chinese."
                )

    def fault(self, result: Result, example: Example, victim: Plain) -> str | None:
        clean, edits = result["predicted"], example["edits"]
        if example["tokens"] == result["tokens"] or not self.allows(result["tokens"], clean, edits):
            return "the edits are not ones that the attack makes"
        return "no tag changes" if example["predicted"] == carry_tags(clean, edits) else None

    def strict(self, result: Result) -> bool:
        return any(is_strict(result["predicted"], it, self.options.safety_distance) for it in result["examples"])

    def search(self, block: Block) -> Search[None]:
        live = [i for i in block.live.tolist() if set(block.results[i]["predicted"]) != {"O"}]
        merged, answer = together([self._sentence(block, sentence) for sentence in live]), None
        while True:
            try:
                ask = merged.send(answer)
            except StopIteration:
                return
            assert isinstance(ask, Ask)
            answer = (yield from _tag(block, ask.items)) if ask.model == VICTIM else (yield ask)

    def _sentence(self, block: Block, sentence: int) -> Search[None]:
        result = block.results[sentence]
        try:
            result["status"] = yield from self.attempt(Case(result, result["tokens"], result["predicted"]))
        except NotFinite:
            block.give_up(sentence, f"{NOT_FINITE} for an edit of it")
        if result["status"] == "too_long":
            block.too_long(sentence, "it is past a model's limit, or its edits take it there")
        elif result["status"] in ("success", "resisted"):
            result["strict"] = self.strict(result)


def _tag(block: Block, rows: list[tuple[list[str], list[str]]]) -> Search[list[Answer | None]]:
    """For words and their expected tags. An answer has no tags where the victim's output is not finite."""
    answers: list[Answer | None] = [None] * len(rows)
    pool: Pool = yield Encode([words for words, _ in rows])
    fits = np.flatnonzero(pool.sizes <= pool.limit)
    if len(fits):
        codes = {name: code for code, name in enumerate(block.names)}
        expected = np.array([codes[tag] for _, tags in rows for tag in tags], np.int16)
        reply: Reply = yield Tag(Splices.against("edited", pool, fits, expected))
        for row, at, least in zip(fits.tolist(), reply.at.tolist(), reply.least.tolist(), strict=True):
            tags = [] if np.isnan(least) else block.tags(reply, at, len(rows[row][1]))
            answers[row] = Answer(sum(map(str.__ne__, tags, rows[row][1])) * (least > block.tie), tags)
    return answers
