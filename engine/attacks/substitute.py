"""Black-box substitution of words by others with the same part of speech, after Zheng et al. (2020).

The gold tree and tags still hold, so it needs no references. Words are taken in the order of the damage done when each
becomes unknown. A masked LM proposes fills, a tagger other than the victim checks them in context, and the most
damaging is kept. Where no single word will do, harmless fills are combined, up to the allowed share of the words.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from structattack.engine.attacks.options import FILLER, TAGGER, AttackOptions
from structattack.engine.attacks.requests import VICTIM, Ask, Search
from structattack.engine.attacks.results import apply_edits
from structattack.engine.attacks.structure import (
    Attempt,
    Case,
    Record,
    StructureAttack,
    annotate_alone,
    answers,
    matches,
)
from structattack.engine.data.edits import Edit
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.words import cased_like
from structattack.engine.errors import UserError

_UNKNOWN = "qzxv"
# Swapping one of these universal tags' words for another too often changes the tree.
_CLOSED = frozenset({"AUX", "CCONJ", "DET", "PART", "PRON", "PUNCT", "SCONJ", "SYM", "X"})
_GROUP = 12  # fills tried at a time
_COMBINATIONS = 96


class Substitute(StructureAttack):
    def __init__(self, options: AttackOptions) -> None:
        super().__init__(options)
        if not options.pos_tagger:
            raise UserError(
                "--attack substitute needs --pos-tagger, a tagger other than the victim, to check new words."
            )

    def prepare(self, models: Mapping[str, Any], sample: list[list[str]]) -> None:
        super().prepare(models, sample)
        if models[TAGGER].task != "pos":
            raise UserError(f"--pos-tagger {self.options.pos_tagger} is not a POS tagger.")

    def attempt(self, case: Case) -> Search[Attempt]:
        words = case.sentence.tokens
        most = self._most_changes(words)
        tagged = yield from annotate_alone(TAGGER, words)
        # Where the tagger is wrong about the old word, its word for the new one is worth nothing.
        pairs = enumerate(zip(tagged.pos or (), case.sentence.pos or tagged.pos or (), strict=False))
        open_words = [i for i, (tag, gold) in pairs if tag == gold and tag not in _CLOSED and words[i].isalpha()]
        if not most or not open_words:
            return Attempt("no_position")
        search = _Search(case, self.task, tagged.pos or [], self.options.budget)
        harmless: dict[int, list[Edit]] = {}
        for at in (yield from search.by_damage(open_words)):
            (fills,) = yield Ask(FILLER, "fills", [(words, at)])
            tokens = dict.fromkeys(cased_like(fill, words[at]) for fill in fills if fill.lower() != words[at].lower())
            singles: list[list[Edit]] = [[{"op": "replace", "position": at, "token": token}] for token in tokens]
            if hit := (yield from search.first_hit(singles)):
                return hit
            harmless[at] = [edits[0] for edits in search.harmless if edits[0]["position"] == at]
        combined = list(_combinations({at: edits for at, edits in harmless.items() if edits}, most, case))
        return (yield from search.first_hit(combined)) or Attempt("resisted" if search.tried else "no_position")

    def shortfall(self, record: Record, example: Record) -> str | None:
        truth = record.get("gold") or record["predicted"]
        if len(example["edits"]) > self._most_changes(record["tokens"]):
            return "it changes too many words"
        falls = matches(truth, example["predicted"]) < matches(truth, record["predicted"])
        return None if falls else "the victim's score does not fall"

    def replay_fault(self, record: Record, example: Record, models: Mapping[str, Any]) -> str | None:
        before, after = (models[TAGGER].annotate([it["tokens"]])[0].pos for it in (record, example))
        if not _keeps_tags(before, after, example["edits"]):
            return "a new word has another part of speech"
        return super().replay_fault(record, example, models)

    def label(self, record: Record, example: Record, references: list[Sentence]) -> Record:
        gold = "gold" in record
        return {
            "labels": record["gold" if gold else "predicted"],
            "label_relations": record.get("gold_relations" if gold else "relations"),
            "label_source": "gold" if gold else "predicted",
        }

    def _most_changes(self, words: list[str]) -> int:
        return int(len(words) * self.options.changed_share + 1e-9)


class _Search:
    def __init__(self, case: Case, task: str, tags: list[str], budget: int | None) -> None:
        self.case, self.task, self.tags, self.budget = case, task, tags, budget or 1 << 40
        self.words, self.clean = case.sentence.tokens, case.record["predicted"]
        self.truth = case.record.get("gold") or self.clean
        self.harmless: list[list[Edit]] = []
        self.tried = 0

    def by_damage(self, positions: list[int]) -> Search[list[int]]:
        """Few probes change the score itself, so ties go to the one that changes most answers."""
        if 2 * len(positions) > self.budget:  # the budget is better spent on fills
            return positions
        probes = [[*self.words[:at], cased_like(_UNKNOWN, self.words[at]), *self.words[at + 1 :]] for at in positions]
        found = [answers(it, self.task) or self.clean for it in (yield from self._query(probes))]
        kept = [(matches(self.truth, it), matches(self.clean, it), self.case.rng.random()) for it in found]
        return [at for _, at in sorted(zip(kept, positions, strict=True))]

    def first_hit(self, candidates: list[list[Edit]]) -> Search[Attempt | None]:
        """The most damaging candidate of the first group that has one; or the end of the budget."""
        for low in range(0, len(candidates), _GROUP):
            group = candidates[low : low + _GROUP]
            tagged = yield Ask(TAGGER, "annotate", [apply_edits(self.words, edits) for edits in group])
            valid = [
                (edits, it) for edits, it in zip(group, tagged, strict=True) if _keeps_tags(self.tags, it.pos, edits)
            ]
            left = self.budget - self.case.record["queries"]
            annotated = yield from self._query([it.tokens for _, it in valid[:left]])
            scored = [
                (matches(self.truth, found), number, it)
                for number, it in enumerate(annotated)
                if (found := answers(it, self.task))
            ]
            self.tried += len(scored)
            for score, number, it in sorted(scored):
                edits, tagged_alone = valid[number]
                if score >= matches(self.truth, self.clean):
                    self.harmless.append(edits)
                elif _keeps_tags(self.tags, (yield Ask(TAGGER, "confirm", [tagged_alone]))[0].pos, edits):
                    return Attempt("resisted", edits, it)
            if len(valid) > left:
                return Attempt("budget")
        return None

    def _query(self, sentences: list[list[str]]) -> Search[list[Sentence]]:
        self.case.record["queries"] += len(sentences)
        return (yield Ask(VICTIM, "annotate", sentences)) if sentences else []


def _keeps_tags(before: list[str] | None, after: list[str] | None, edits: list[Edit]) -> bool:
    return bool(before and after and all(before[edit["position"]] == after[edit["position"]] for edit in edits))


def _combinations(fills: dict[int, list[Edit]], most: int, case: Case) -> Iterator[list[Edit]]:
    """Distinct random sets of fills, growing from two words to the most allowed."""
    most, seen = min(most, len(fills)), set()
    for number in range(_COMBINATIONS if most > 1 else 0):
        positions = sorted(case.rng.sample(list(fills), min(2 + number // _GROUP, most)))
        edits = [case.rng.choice(fills[at]) for at in positions]
        if (key := tuple((edit["position"], edit["token"]) for edit in edits)) not in seen:
            seen.add(key)
            yield edits
