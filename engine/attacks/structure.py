"""What the attacks on parsers and POS taggers share: clean answers, references, scores, results and their replay.

A subclass searches one sentence, as a generator that yields `Ask`s. `together` fills batches across those.
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from structattack.engine.attacks.block import row_seeds
from structattack.engine.attacks.options import ATTACKER, FILLER, FLUENCY, MEANING, REFERENCES, AttackOptions
from structattack.engine.attacks.requests import VICTIM, Ask, Search, together
from structattack.engine.attacks.results import Result, Status, apply_edits
from structattack.engine.data.edits import Edit, edit_text
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.words import spell
from structattack.engine.errors import UserError

_LEAST_AGREEMENT = 0.7  # models of one treebank agree on about 0.87 of heads; UD and spaCy's English on about 0.55
_ENOUGH_WORDS = 50
_KINDS = {FLUENCY: "losses", MEANING: "similarities", FILLER: "fills", ATTACKER: "rewrites"}

Record = dict[str, Any]


def answers(sentence: Sentence, task: str) -> list[Any] | None:
    return sentence.heads if task == "parse" else sentence.pos


def matches(a: list[Any] | None, b: list[Any] | None) -> int:
    return sum(x == y for x, y in zip(a or (), b or (), strict=False))


def output_of(record: Record) -> Record:
    """A row's example, or else its attempt. A sentence that the attack left alone is its own output."""
    return record["examples"][0] if record["examples"] else record.get("attempt", record)


def check_references(models: Mapping[str, Any], names: Mapping[str, str], sample: list[list[str]]) -> None:
    """Refuse references, named by role, that do another task than the victim or follow other conventions."""
    task = models[VICTIM].task
    ours = [answers(found, task) for found in models[VICTIM].annotate(sample)]
    words = sum(len(found or ()) for found in ours)
    for role, name in names.items():
        if models[role].task != task:
            raise UserError(f"The victim's task is {task}, and that of {name} is not.")
        theirs = [answers(found, task) for found in models[role].annotate(sample)]
        if words >= _ENOUGH_WORDS and (share := sum(map(matches, ours, theirs)) / words) < _LEAST_AGREEMENT:
            raise UserError(
                f"{name} agrees with the victim on only {share:.0%} of the words of the first sentences. A reference "
                "must follow the victim's annotation conventions, and both must be fully trained."
            )


@dataclass
class Case:
    """A sentence under attack."""

    sentence: Sentence
    clean: Sentence  # the victim's annotation
    record: Record  # its result row
    seed: int

    @cached_property
    def rng(self) -> random.Random:
        return random.Random(self.seed)


@dataclass
class Attempt:
    """What a search came to. `otherwise` is the row's status unless the attempt proves to be a success."""

    otherwise: Status
    edits: list[Edit] = field(default_factory=list)
    annotated: Sentence | None = None  # the victim's annotation of the edited words
    references: list[Sentence] | None = None  # theirs, if the search has asked already
    scores: Record = field(default_factory=dict)  # likewise


class StructureAttack(ABC):
    victim_gives = frozenset({"annotate"})

    def __init__(self, options: AttackOptions) -> None:
        if options.per_sentence != 1:
            raise UserError(f"--attack {options.attack} gives one example a sentence; leave out --per-sentence.")
        self.options, self.task = options, ""
        self._roles = options.roles

    @property
    def needs(self) -> Mapping[str, frozenset[str]]:
        needs = {role: frozenset({_KINDS.get(role, "annotate")}) for role in self._roles}
        return needs | ({VICTIM: self.victim_gives} if self.options.has_victim else {})

    @abstractmethod
    def attempt(self, case: Case) -> Search[Attempt]: ...

    @abstractmethod
    def shortfall(self, record: Record, example: Record) -> str | None:
        """Why an attempt, with all its annotations, is no success; None if it is one."""

    @abstractmethod
    def label(self, record: Record, example: Record, references: list[Sentence]) -> Record:
        """The example's `labels`, `label_relations` and `label_source`."""

    def prepare(self, models: Mapping[str, Any], sample: list[list[str]]) -> None:
        self.task = models[VICTIM].task
        check_references(models, {role: self._roles[role] for role in self._references()}, sample)

    def search(self, sentences: list[Sentence], results: list[Result]) -> Search[None]:
        seeds = row_seeds(self.options.seed, np.array([result["index"] for result in results], int)).tolist()
        yield from together(list(map(self._sentence, sentences, cast(list[Record], results), seeds)))

    def probe(self, words: list[str]) -> Search[None]:
        """A request to every annotator, to see that they still answer."""
        for role in self.needs.keys() - _KINDS.keys():
            yield Ask(role, "annotate", [words])

    def replay_fault(self, record: Record, example: Record, models: Mapping[str, Any]) -> str | None:
        """Ask every annotator again, for one sentence at a time, and judge anew."""
        for name, stored in (("clean", record), ("edited", example)):
            roles = [VICTIM, *self._references()]
            again = [answers(models[role].annotate([stored["tokens"]])[0], record["task"]) for role in roles]
            if again != [stored["predicted"], *stored.get("references", [])]:
                return f"the predictions for the {name} sentence do not replay"
        if (
            example["tokens"] != apply_edits(record["tokens"], example["edits"])
            or example["tokens"] == record["tokens"]
        ):
            return "its words are not what its edits give"
        return self.shortfall(record, example)

    def _references(self) -> list[str]:
        return [role for role in REFERENCES if role in self._roles]

    def _sentence(self, sentence: Sentence, record: Record, seed: int) -> Search[None]:
        record.pop("gold", None)  # entities
        record["task"] = self.task
        clean = yield from annotate_alone(VICTIM, sentence.tokens)
        if (yield from self._annotated(record, clean)) is None:
            record |= {"status": "too_long", "reason": f"{sentence.place}: it is past a model's limit"}
            return
        if gold := answers(sentence, self.task):
            record |= {"gold": gold} | ({"gold_relations": sentence.relations} if self.task == "parse" else {})
        attempt = yield from self.attempt(Case(sentence, clean, record, seed))
        record["status"] = attempt.otherwise
        example = (yield from self._example(record, attempt)) if attempt.annotated else None
        if example:
            example |= attempt.scores
        yield from self._score(record, example)
        if example and self.shortfall(record, example) is None:
            record["status"], record["examples"] = "success", [example]
        elif example:
            record["attempt"] = example

    def _annotated(
        self, record: Record, found: Sentence, known: list[Sentence] | None = None
    ) -> Search[list[Sentence] | None]:
        """Record the victim's annotation and the references'. None, and nothing recorded, if one of them has none."""
        references = []
        for number, role in enumerate(self._references()):
            batched = [known[number]] if known else (yield Ask(role, "annotate", [found.tokens]))
            references += yield Ask(role, "confirm", batched)
        ours, *theirs = every = [answers(it, self.task) for it in (found, *references)]
        if None in every:
            return None
        record["predicted"] = ours
        record |= ({"relations": found.relations} if found.relations else {}) | (
            {"references": theirs} if theirs else {}
        )
        return references

    def _example(self, record: Record, attempt: Attempt) -> Search[Record | None]:
        (found,) = yield Ask(VICTIM, "confirm", [attempt.annotated])
        example = edited(record, attempt.edits)
        references = yield from self._annotated(example, found, attempt.references)
        if references is None:
            return None
        return example | self.label(record, example, references)

    def _score(self, record: Record, example: Record | None) -> Search[None]:
        yield from self._score_fluency([record, example] if example else [record])
        if example:
            yield from self._score_meaning(record, example)

    def _score_fluency(self, sentences: list[Record]) -> Search[None]:
        if FLUENCY in self._roles and (new := [it for it in sentences if "loss" not in it]):
            for it, loss in zip(new, (yield Ask(FLUENCY, "losses", list(map(_text, new)))), strict=True):
                it["loss"] = loss if loss is None else round(loss, 4)

    def _score_meaning(self, record: Record, example: Record) -> Search[None]:
        if MEANING in self._roles and "bertscore" not in example:
            (score,) = yield Ask(MEANING, "similarities", [(_text(record), _text(example))])
            example["bertscore"] = score if score is None else round(score, 4)


def edited(record: Record, edits: list[Edit]) -> Record:
    """The start of an example."""
    example: Record = {"tokens": apply_edits(record["tokens"], edits), "edits": edits}
    if "text" in record:
        example["text"], example["offsets"] = edit_text(record["text"], record["offsets"], edits)
    return example


def _text(sentence: Record) -> str:
    return sentence.get("text") or spell(sentence["tokens"])


def annotate_alone(role: str, words: list[str]) -> Search[Sentence]:
    (found,) = yield Ask(role, "confirm", (yield Ask(role, "annotate", [words])))
    return found
