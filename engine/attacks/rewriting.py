"""Attacks that write whole sentences without asking the victim, and keep the best that stays within the limits."""

import math
from abc import abstractmethod

from structattack.engine.attacks.consensus import ConsensusAttack, outvoted
from structattack.engine.attacks.options import REFERENCES
from structattack.engine.attacks.requests import VICTIM, Ask, Search
from structattack.engine.attacks.structure import Attempt, Case, Record, answers, edited
from structattack.engine.data.edits import edits_between
from structattack.engine.data.sentence import Sentence


class RewritingAttack(ConsensusAttack):
    @abstractmethod
    def write(self, words: list[str], seed: int) -> Search[list[list[str]]]:
        """`--samples` sentences; none if the words are past a limit."""

    def rewrites(self, sentence: Sentence, record: Record, seed: int) -> Search[list[list[str]] | None]:
        """The distinct changed sentences. None, with the row's `reason` set, if the words are past a limit."""
        written = yield from self.write(sentence.tokens, seed)
        if not written:
            record["reason"] = f"{sentence.place}: it is past the attacker's limit"
            return None
        return [new for new in map(list, dict.fromkeys(map(tuple, written))) if new != sentence.tokens]

    def attempt(self, case: Case) -> Search[Attempt]:
        words, record = case.sentence.tokens, case.record
        distinct = yield from self.rewrites(case.sentence, record, case.seed)
        if distinct is None:
            return Attempt("too_long")
        if self.options.samples > 1:
            distinct = [new for new in distinct if not self._too_unlike(words, new)]
        tried = distinct[: self.options.budget and self.options.budget - 1]
        record["queries"] += len(tried)
        failure = Attempt("resisted" if tried == distinct else "budget")

        annotations = []
        for role in (VICTIM, *REFERENCES):
            annotations.append((yield Ask(role, "annotate", tried)))
        ranked = []
        for found, *references in zip(*annotations, strict=True):
            a, b, c = (answers(it, self.task) for it in (found, *references))
            if a and b and c:
                edits = edits_between(words, found.tokens)
                ranked.append((outvoted(a, b, c), Attempt(failure.otherwise, edits, found, references)))
        if self.options.samples == 1:  # kept whatever it is worth, so that the figures cover all that was written
            return ranked[0][1] if ranked else failure

        # Scoring costs far more than parsing, so it goes down the ranking only as far as it must.
        before = outvoted(record["predicted"], *record["references"])
        for errors, attempt in sorted(ranked, key=lambda pair: (-pair[0], len(pair[1].edits))):
            if errors <= before:
                break
            example = edited(record, attempt.edits)
            yield from self._score_fluency([record, example])
            if not self._past_limits(record, example):
                yield from self._score_meaning(record, example)
            if not self._past_limits(record, example):
                attempt.scores = {name: example[name] for name in ("loss", "bertscore") if name in example}
                return attempt
        return failure

    def shortfall(self, record: Record, example: Record) -> str | None:
        return super().shortfall(record, example) or self._past_limits(record, example)

    def _too_unlike(self, old: list[str], new: list[str]) -> bool:
        return abs(len(new) - len(old)) > max(1, self.options.max_length_change * len(old))

    def _past_limits(self, record: Record, example: Record) -> str | None:
        """A score that is missing has no model, or is still to come. One that is None could not be had."""
        if self._too_unlike(record["tokens"], example["tokens"]):
            return "its length changes too much"
        if "loss" in example and (
            None in (record["loss"], example["loss"])
            or math.exp(example["loss"] - record["loss"]) > self.options.max_perplexity_ratio
        ):
            return "its perplexity is too high"
        if "bertscore" in example and (example["bertscore"] or 0) < self.options.min_bertscore:
            return "its BERTScore is too low"
        return None
