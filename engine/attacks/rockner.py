"""RockNER (Lin et al., 2021): other names for the entities, unlikely words in their context, or both."""

import random
from collections.abc import Mapping
from typing import Any

from structattack.engine.attacks.baseline import Baseline, Case, open_words, row_random
from structattack.engine.attacks.options import FILLER, GAZETTEER, AttackOptions
from structattack.engine.attacks.requests import VICTIM, Ask, Search
from structattack.engine.attacks.results import Status, apply_edits, carry_tags
from structattack.engine.data.edits import Edit
from structattack.engine.data.gazetteer import Name
from structattack.engine.data.schemes import Span, from_spans, spans
from structattack.engine.data.words import cased_like
from structattack.engine.errors import UserError

_VARIANTS, _MOST_MASKS = 5, 3
_RANKS = slice(50, 100)

Variant = list[tuple[int, float]]  # left to right, each word to mask and the number that picks its fill


def name_draws(words: list[str], clean: list[str], rng: random.Random) -> list[tuple[str, float, list[str]]]:
    """What to ask the gazetteer for each entity. Mentions of one name get one new name."""
    numbers: dict[Name, float] = {}
    return [(kind, numbers.setdefault(tuple(words[s:e]), rng.random()), words) for s, e, kind in spans(clean)]


def renamed(clean: list[str], names: list[Name | None]) -> list[Edit]:
    return [edit for span, name in zip(spans(clean), names, strict=True) if name for edit in _rename(span, name)]


def _rename(span: Span, name: Name) -> list[Edit]:
    start, end, kind = span
    tags = from_spans([(0, max(len(name), end - start), kind)], max(len(name), end - start))
    return [
        {
            "op": "insert" if start + i >= end else "replace" if i < len(name) else "delete",
            "position": min(start + i, end),
            "token": name[i] if i < len(name) else "",
            "tag": tag,
        }
        for i, tag in enumerate(tags)
    ]


def draw_variants(words: list[str], clean: list[str], rng: random.Random) -> list[Variant]:
    places = open_words(words, clean)
    counts = [rng.randint(1, min(_MOST_MASKS, len(places))) for _ in range(_VARIANTS if places else 0)]
    return [[(at, rng.random()) for at in sorted(rng.sample(places, count))] for count in counts]


def next_gap(
    words: list[str], clean: list[str], names: list[Edit], variant: Variant, filled: list[Edit]
) -> tuple[list[str | None], int]:
    """The sentence as the masked LM sees it, with None for each word yet to fill, and the first of those."""
    outside = ([i for i, tag in enumerate(tags) if tag == "O"] for tags in (clean, carry_tags(clean, names)))
    moved = dict(zip(*outside, strict=True))
    masks = [moved[at] for at, _ in variant[len(filled) :]]
    return [None if i in masks else word for i, word in enumerate(apply_edits(words, names + filled))], masks[0]


def pick_fill(words: list[str], at: int, number: float, ranked: list[tuple[str, float]]) -> Edit:
    fills = [fill for fill, _ in ranked[_RANKS] if fill.lower() != words[at].lower()]
    return {"op": "replace", "position": at, "token": cased_like(fills[int(number * len(fills))], words[at])}


class Rockner(Baseline):
    def __init__(self, options: AttackOptions) -> None:
        super().__init__(options)
        self._renames, self._fills = options.level != "context", options.level != "entity"
        if self._renames and not options.gazetteer:
            raise UserError(f"--level {options.level} needs --gazetteer for the new names. --level context needs none.")
        if options.gazetteer and not self._renames:
            raise UserError("--level context replaces no names; leave out --gazetteer.")

    @property
    def needs(self) -> Mapping[str, frozenset[str]]:
        wanted = {VICTIM: "tags"} | ({GAZETTEER: "names"} if self._renames else {})
        wanted |= {FILLER: "ranked"} if self._fills else {}
        return {role: frozenset({kind}) for role, kind in wanted.items()}

    def prepare(self, models: Mapping[str, Any], sample: list[list[str]]) -> None:
        super().prepare(models, sample)
        ours = models[VICTIM].tagset.types
        if self._renames and ours and not set(ours) & set(theirs := models[GAZETTEER].by_type):
            raise UserError(
                f"{self.options.gazetteer}: none of its types ({', '.join(list(theirs)[:8])}) is among the victim's "
                f"({', '.join(ours)}). Give a gazetteer that names the types as the victim does."
            )

    def allows(self, words: list[str], clean: list[str], edits: list[Edit]) -> bool:
        named = [edit for edit in edits if "tag" in edit]
        fills, places = edits[len(named) :], open_words(words, clean)
        names: list[Name | None] = [
            tuple(it["token"] for it in named if it["token"] and start <= it["position"] - (it["op"] == "insert") < end)
            for start, end, _ in spans(clean)
        ]
        return (
            named == renamed(clean, names if self._renames else [None] * len(names))
            and len(fills) <= _MOST_MASKS * self._fills
            and all(edit["op"] == "replace" and edit["position"] in places for edit in fills)
        )

    def attempt(self, case: Case) -> Search[Status]:
        words, clean, rng = case.words, case.clean, row_random(self.options.seed, case.result["index"])
        names = renamed(clean, (yield Ask(GAZETTEER, "names", name_draws(words, clean, rng)))) if self._renames else []
        variants = draw_variants(words, clean, rng) if self._fills else []
        if not names and not variants:
            return "no_position"
        filled: list[list[Edit]] = [[] for _ in variants]
        while todo := [i for i, variant in enumerate(variants) if len(filled[i]) < len(variant)]:
            ranked = yield Ask(FILLER, "ranked", [next_gap(words, clean, names, variants[i], filled[i]) for i in todo])
            if not all(ranked):
                return "too_long"
            for i, fills in zip(todo, ranked, strict=True):
                filled[i].append(pick_fill(words, *variants[i][len(filled[i])], fills))
        tries = [names + edits for edits in filled] or [names]
        answered = [(it, edits) for it, edits in zip((yield from case.ask(tries)), tries, strict=True) if it]
        if not answered:
            return "too_long"
        worst, edits = max(answered, key=lambda pair: pair[0].damage)
        return case.succeed(edits, worst) if worst.damage else "resisted"
