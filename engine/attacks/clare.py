"""CLARE (Li et al., 2021): replace, insert and merge with a masked LM's fills, the most harmful action first.

The plain algorithm checks every action for similarity and scores it in fp32, though few are ever applied. Here the
screen bounds each action's score, and only those whose bound could make them the next are checked and scored exactly.
"""

import heapq
import math
from collections.abc import Iterator
from types import MappingProxyType
from typing import Literal, NamedTuple

from structattack.engine.attacks.baseline import Baseline, Case, NotFinite, open_words
from structattack.engine.attacks.options import ENCODER, FILLER, LIKELIHOOD
from structattack.engine.attacks.requests import VICTIM, Ask, Search
from structattack.engine.attacks.results import Status, apply_edits, carry_tags
from structattack.engine.data.edits import Edit
from structattack.engine.data.words import cased_like, spell

LEAST_COSINE = 0.955  # the authors' angular similarity of 0.7
_FILLS = 50
_LEAST_PROBABILITY = {"replace": 5e-4, "insert": 0.0, "merge": 5e-3}
_REACH = 7  # words on each side, for a window of 15
_FIRST_GROUP, _LAST_GROUP = 4, 64  # actions checked at a time


class Slot(NamedTuple):
    """The words from `start` to `end`, for one new word to take their place."""

    kind: Literal["replace", "insert", "merge"]
    start: int
    end: int

    @property
    def places(self) -> set[int]:
        """Gap i is 2i, and word i is 2i + 1. Actions that share a place conflict."""
        return set(range(2 * self.start + 1, 2 * self.end)) or {2 * self.start}

    def gap(self, words: list[str]) -> tuple[list[str | None], int]:
        return [*words[: self.start], None, *words[self.end :]], self.start


class Action(NamedTuple):
    slot: Slot
    token: str

    @property
    def edits(self) -> list[Edit]:
        kind, at, _ = self.slot
        first: Edit = {"op": "insert" if kind == "insert" else "replace", "position": at, "token": self.token}
        return [first, {"op": "delete", "position": at + 1, "token": ""}] if kind == "merge" else [first]

    def windows(self, words: list[str]) -> tuple[str, str]:
        """The text around it, before and after."""
        _, start, end = self.slot
        left, right = words[max(start - _REACH, 0) : start], words[end : end + _REACH]
        return spell([*left, *words[start:end], *right]), spell([*left, self.token, *right])


def find_slots(words: list[str], clean: list[str]) -> list[Slot]:
    """None lies in an entity. Two neighbouring content words count as a phrase."""
    content = open_words(words, clean)
    return [
        *(Slot("replace", i, i + 1) for i in content),
        *(Slot("insert", i, i) for i, tag in enumerate([*clean, "O"]) if tag[0] != "I"),
        *(Slot("merge", i, i + 2) for i in content if i + 1 in content),
    ]


def actions_at(words: list[str], slot: Slot, ranked: list[tuple[str, float]]) -> Iterator[Action]:
    old = words[slot.start : slot.end]
    likely = (fill for fill, probability in ranked[:_FILLS] if probability > _LEAST_PROBABILITY[slot.kind])
    new = (cased_like(fill, "".join(old[:1])) for fill in likely if fill.lower() not in map(str.lower, old))
    return (Action(slot, token) for token in dict.fromkeys(new))


class Clare(Baseline):
    needs = MappingProxyType(
        {
            VICTIM: frozenset({"tags"}),
            LIKELIHOOD: frozenset({"labels", "bounds", "surprisals"}),
            FILLER: frozenset({"ranked"}),
            ENCODER: frozenset({"cosines"}),
        }
    )
    dear = True  # a sentence takes about a thousand queries

    def allows(self, words: list[str], clean: list[str], edits: list[Edit]) -> bool:
        merged = {edit["position"] - 1 for edit in edits if edit["op"] == "delete"}
        slots: dict[tuple[str, int], Slot] = {(slot.kind, slot.start): slot for slot in find_slots(words, clean)}
        actions = []
        for edit in (edit for edit in edits if edit["op"] != "delete"):
            kind = "merge" if edit["op"] == "replace" and edit["position"] in merged else edit["op"]
            if (kind, edit["position"]) not in slots:
                return False
            actions.append(Action(slots[kind, edit["position"]], edit["token"]))
        places = [place for action in actions for place in action.slot.places]
        return len(set(places)) == len(places) and edits == [edit for action in actions for edit in action.edits]

    def attempt(self, case: Case) -> Search[Status]:
        words, slots = case.words, find_slots(case.words, case.clean)
        ranked = yield Ask(FILLER, "ranked", [slot.gap(words) for slot in slots])
        actions = [it for slot, fills in zip(slots, ranked, strict=True) for it in actions_at(words, slot, fills)]
        ((labels, floor),) = yield Ask(LIKELIHOOD, "labels", [words])
        ranking = _Ranking(words, labels, floor, actions)
        scored = yield from ranking.bound()
        if not scored:
            return "too_long"
        case.result["queries"] += scored
        edits: list[Edit] = []
        while action := (yield from ranking.next()):
            (answer,) = yield from case.ask([edits + action.edits])
            if answer:
                edits += action.edits
                ranking.taken |= action.slot.places
                if answer.damage:
                    return case.succeed(edits, answer)
        return "resisted"


class _Ranking:
    """The similar actions that make the clean labels less likely, by how much, worked out only as far as needed."""

    def __init__(self, words: list[str], labels: list[str], floor: float, actions: list[Action]) -> None:
        self.taken: set[int] = set()
        self._words, self._floor, self._actions, self._group = words, floor, actions, _FIRST_GROUP
        self._rows = [(apply_edits(words, it.edits), carry_tags(labels, it.edits)) for it in actions]
        self._heap: list[tuple[float, int, bool]] = []  # minus the surprisal or its bound, the action, and if exact

    def bound(self) -> Search[int]:
        """Gives the number of actions that the victim can take."""
        bounds = yield Ask(LIKELIHOOD, "bounds", self._rows)
        for number, bound in enumerate(bounds):
            self._push(bound, number, exact=False)
        return len(bounds) - bounds.count(-math.inf)

    def next(self) -> Search[Action | None]:
        while True:
            group: list[tuple[int, float]] = []
            while self._heap and len(group) < self._group:
                negated, number, exact = self._heap[0]
                free = self.taken.isdisjoint(self._actions[number].slot.places)
                if free and exact and group:  # nothing below it can come before it
                    break
                heapq.heappop(self._heap)
                if free and exact:
                    return self._actions[number]
                if free:
                    group.append((number, -negated))
            if not group:
                return None
            yield from self._settle(group)
            self._group = min(2 * self._group, _LAST_GROUP)

    def _settle(self, group: list[tuple[int, float]]) -> Search[None]:
        cosines = yield Ask(ENCODER, "cosines", [self._actions[number].windows(self._words) for number, _ in group])
        similar = [it for it, cosine in zip(group, cosines, strict=True) if (cosine or 0.0) >= LEAST_COSINE]
        exact = yield Ask(LIKELIHOOD, "surprisals", [(self._rows[number], bound) for number, bound in similar])
        for (number, _), surprisal in zip(similar, exact, strict=True):
            self._push(surprisal, number, exact=True)

    def _push(self, surprisal: float, number: int, exact: bool) -> None:
        if math.isnan(surprisal):
            raise NotFinite
        if surprisal > self._floor:
            heapq.heappush(self._heap, (-surprisal, number, exact))
