"""The models and runs that the tables on named entities share."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from structattack.engine.attacks.options import DEFAULT_ENCODER, AttackOptions
from structattack.engine.data.files import user_path
from structattack.engine.data.words import is_unspaced
from structattack.engine.errors import UserError
from structattack.engine.tables.corpora import Corpora
from structattack.engine.tables.options import DEFENCES, VibaOptions
from structattack.engine.tables.steps import Outcome, Splits, Steps
from structattack.engine.training.options import DEFENCE_OPTIONS, TrainOptions
from structattack.engine.training.presets import FINE_TUNING
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import VictimOptions

_MASKED_LMS = {"en": AttackOptions.masked_lm, "zh": "google-bert/bert-base-chinese"}


class Recipe(NamedTuple):
    """How a model is fine-tuned."""

    encoder: str
    defence: str = "none"
    probability: float | None = None
    seed: int = 0

    @property
    def name(self) -> str:
        cut = "" if self.probability is None else f"-{self.probability:g}"
        return f"{label(self.encoder)}-{self.defence}{cut}-seed{self.seed}"


def label(name: str) -> str:
    """The last part of a path or a Hub name, fit to name a folder."""
    return re.sub(r"[^\w.]+", "-", Path(os.path.abspath(name)).name).strip("-.")


class Study:
    """Nothing is trained or run before a table asks for it. A model is known by the name of its step."""

    def __init__(self, steps: Steps, files: Splits, options: VibaOptions) -> None:
        self.steps, self.options = steps, options
        self._outcomes: dict[str, Outcome] = {}
        given, encoders = steps.options.victim or [], options.encoder or []
        self.victims = [*map(label, given), *(Recipe(encoder).name for encoder in encoders)]
        if len(set(self.victims)) < len(self.victims):
            raise UserError("Each --victim and each --encoder must end in a name of its own, which names its steps.")
        self.encoder = options.defence_encoder or next(iter(encoders), "")
        cuts = options.cut_probability or [TrainOptions.cut_probability]
        self.defended = [
            Recipe(self.encoder, defence, probability)
            for defence in DEFENCES
            if defence in (options.defence or DEFENCES)
            for probability in (cuts if defence.startswith("cut") else [None])
        ]
        seeds = range(steps.options.seeds)
        self.seeded = {it: [Recipe(self.encoder, it, seed=seed) for seed in seeds] for it in ("none", "reattack")}
        others = [*self.seeded["none"], *self.defended, *self.seeded["reattack"]] if self.encoder else []
        self._recipes = {recipe.name: recipe for recipe in [*map(Recipe, encoders), *others]}
        steps.hand_in(self._recipes, **{label(victim): victim for victim in given})
        for model in steps.given.values():
            locate(model)
        if options.gazetteer and not user_path(options.gazetteer).exists():
            raise UserError(f"There is no gazetteer {options.gazetteer}.")
        self.data = Corpora(steps, files, "ner")
        words = [word for sentence in self.data.test for word in sentence.tokens]
        self.language = "zh" if 2 * sum(is_unspaced(word[:1]) for word in words) > len(words) else "en"
        self.masked_lm = steps.options.masked_lm or _MASKED_LMS[self.language]

    def model(self, name: str) -> str:
        return self.steps.model(name, "transformer", self.data.files, lambda: self._training(self._recipes[name]))

    def _training(self, recipe: Recipe) -> TrainOptions:
        shared = self.steps.options
        options = replace(shared.training(recipe.seed), preset="paper", task="ner", encoder=recipe.encoder)
        if recipe.defence == "mixed":
            victim = Recipe(recipe.encoder).name
            examples = self._run(victim, "mix", self.data.sources_file, shared.mix_sources)
            return replace(options, mix=[str(examples.run.folder)], max_mixed=shared.max_mixed)
        if recipe.defence == "reattack":  # a second, shorter and gentler stage
            epochs = options.epochs or FINE_TUNING["epochs"]
            rate = options.learning_rate or FINE_TUNING["learning_rate"]
            first = self.model(Recipe(recipe.encoder, seed=recipe.seed).name)
            options = replace(options, encoder=first, epochs=max(epochs // 4, 1), learning_rate=rate * 2 / 3)
            return replace(options, defence=["reattack"], reattack_after=0)
        if recipe.defence in DEFENCE_OPTIONS:
            options = replace(options, defence=[recipe.defence])
        return options if recipe.probability is None else replace(options, cut_probability=recipe.probability)

    def viba(self, model: str, rules: str = "paper", edit: str = "insert") -> Outcome:
        name = "viba" + "-rep" * (edit == "replace") + "-released" * (rules == "released")
        return self._tested(model, name, None, rules=rules, edit=edit)

    def exhaustive(self, model: str, rules: str) -> Outcome:
        size = self.options.easr_limit or self.steps.options.limit
        name = "viba-all" + "-released" * (rules == "released")
        return self._run(model, name, self.data.test_file, size, rules=rules, per_sentence="all")

    def rockner(self, model: str) -> Outcome:
        own, attack = self.options, {}
        if own.level != "context":
            attack["gazetteer"] = own.gazetteer or str(self.data.dev_file)
        if own.level != "entity":
            attack["masked_lm"] = self.masked_lm
        return self._tested(model, f"rockner-{own.level}", None, attack="rockner", level=own.level, **attack)

    def clare(self, model: str) -> Outcome:
        return self._tested(model, "clare", self.options.clare_limit, attack="clare", masked_lm=self.masked_lm)

    def _tested(self, model: str, name: str, size: int | None, **attack: Any) -> Outcome:
        """Only the victims' tables show similarity. A victim's runs serve the defences' tables too."""
        similarity = self.options.similarity_model if model in self.victims else "none"
        if similarity == "none" and name == "clare":  # it filters its fills by similarity
            similarity = DEFAULT_ENCODER
        size = size or self.steps.options.limit
        return self._run(model, name, self.data.test_file, size, similarity_model=similarity, **attack)

    def _run(self, model: str, name: str, data: Path, size: int | None, **attack: Any) -> Outcome:
        if (step := f"{model}/{name}") not in self._outcomes:
            options = AttackOptions(seed=self.steps.options.seed, **attack)
            self._outcomes[step] = self.steps.attack(step, data, VictimOptions(self.model(model)), options, size)
        return self._outcomes[step]
