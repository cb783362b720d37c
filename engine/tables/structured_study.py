"""The models, attackers and runs that the tables on parsing and tagging share."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.structure import answers, output_of
from structattack.engine.data.durable import read_json
from structattack.engine.errors import UserError
from structattack.engine.models.checkpoint import DESCRIPTION
from structattack.engine.tables.corpora import Corpora
from structattack.engine.tables.options import StructuredOptions
from structattack.engine.tables.steps import Outcome, Splits, Steps
from structattack.engine.training.attacker.options import AttackerOptions
from structattack.engine.training.attacker.train import train_attacker
from structattack.engine.victims.annotators import Annotator, load_annotator
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import VictimOptions

Ensemble = tuple[str, str, str]  # the steps of the victim and its two references

STANDARD, SWAPPED = ("a", "b", "c"), ("b", "a", "c")
_ARCHITECTURES = {"parse": ("biaffine", "stackptr", "bist"), "pos": ("bilstm-crf", "loglinear", "window")}
_SCORERS = ("fluency_model", "meaning_model")
_TWINS = {"a-seed1": ("a", 1), "a-seed2": ("a", 2), "b-seed1": ("b", 1)}
_ATTACKERS: dict[str, Ensemble] = {
    "default": STANDARD,
    "paper": STANDARD,
    "swapped": SWAPPED,
    "allsame": ("a", "a-seed1", "a-seed2"),
    "evalsame": ("a", "b", "b-seed1"),
}


class Study:
    """Nothing is trained or run before a table asks for it."""

    def __init__(self, steps: Steps, files: Splits, options: StructuredOptions) -> None:
        self.steps, self.options, self.task = steps, options, options.task
        victim, *more = steps.options.victim or [""]
        if more:
            raise UserError("These tables have one victim; give --victim once.")
        b, c = options.references or ("", "")
        names = [*STANDARD, *_TWINS, *_ATTACKERS]
        steps.hand_in(names, a=victim, b=b, c=c, default=options.attacker, paper=options.paper_attacker)
        taken = [locate(given).fingerprint for name, given in steps.given.items() if name not in _ATTACKERS]
        for name, given in steps.given.items():
            if name in _ATTACKERS and not Path(given).expanduser().is_dir():
                raise UserError(f"There is no attacker in {given}.")
        if options.judge and locate(options.judge).fingerprint in taken:
            raise UserError(f"--judge {options.judge} is the victim or a reference. Name a fourth model.")
        self.judge = self.annotator(options.judge) if options.judge else None
        self.data = Corpora(steps, files, self.task)

    def model(self, name: str) -> str:
        if name in self.steps.given:
            return self.steps.given[name]
        like, seed = _TWINS.get(name, (name, 0))
        training = replace(self.steps.options.training(seed), task="pos" if self.task == "pos" else None)
        return self.steps.model(name, self.architecture(like), self.data.files, lambda: training)

    def architecture(self, name: str) -> str:
        if name not in self.steps.given:
            return _ARCHITECTURES[self.task][STANDARD.index(name)]
        location = locate(self.steps.given[name])
        if location.kind != "own":
            raise UserError(
                f"This table trains models like {location.name}, which `structattack train` did not make. "
                "Choose other tables with --only."
            )
        return read_json(Path(location.name, DESCRIPTION))["config"]["arch"]

    def annotator(self, model: str) -> Annotator:
        annotator = load_annotator(locate(model), VictimOptions(model, task=self.task), [])
        if annotator.task != self.task:
            raise UserError(f"The task is {self.task}, and that of {model} is {annotator.task}. See --task.")
        return annotator

    def answers(self, annotator: Annotator, sentences: list[list[str]]) -> list[Any]:
        return [answers(sentence, self.task) for sentence in annotator.annotate(sentences)]

    def attacker(self, name: str, victim: str | None = None, steps: int | None = None) -> str:
        """`victim` and `steps` are for an attacker against a retrained model."""
        own, shared = self.options, self.steps.options

        def fit(folder: Path) -> None:
            a, b, c = map(self.model, _ATTACKERS.get(name, STANDARD))
            options = AttackerOptions(
                preset="paper" if name == "paper" else "default",
                steps=steps or own.steps,
                pretrain_steps=own.pretrain_steps,
                seed=shared.seed,
                workers=shared.workers,
                gpus=shared.gpus,
                task=self.task,
                hidden=own.attacker_hidden,
                masked_lm=None if name == "paper" else shared.masked_lm,
                fluency_model=own.reward_fluency_model,
                meaning_model=own.reward_meaning_model,
            )
            train_attacker(
                self.data.sources_file, victim or a, (b, c), folder, options, self.steps.show_phase, self.steps.say
            )

        return self.steps.trained("attackers", name, fit)

    def attack(self, name: str, data: Path, size: int | None, models: Ensemble, scored: bool, **attack: Any) -> Outcome:
        """`models` are the victim and references themselves."""
        scorers: dict[str, Any] = {it: getattr(self.options, it) if scored else "none" for it in _SCORERS}
        options = AttackOptions(references=models[1:], seed=self.steps.options.seed, **scorers, **attack)
        return self.steps.attack(name, data, VictimOptions(models[0], task=self.task), options, size)

    def models(self, ensemble: Ensemble = STANDARD) -> Ensemble:
        a, b, c = map(self.model, ensemble)
        return a, b, c

    def tested(self, name: str, ensemble: Ensemble = STANDARD, **attack: Any) -> Outcome:
        size = self.steps.options.limit
        return self.attack(name, self.data.test_file, size, self.models(ensemble), scored=True, **attack)

    def fgsm(self, ensemble: Ensemble = STANDARD) -> Outcome:
        return self.tested("fgsm" if ensemble == STANDARD else "swapped-fgsm", ensemble, attack="fgsm")

    def rewritten(self, attacker: str, ensemble: Ensemble = STANDARD, samples: int = 1) -> Outcome:
        name = _best_of(attacker, samples)
        return self.tested(name, ensemble, attack="seq2seq", attacker=self.attacker(attacker), samples=samples)

    def random(self, like: Outcome, samples: int = 1) -> Outcome:
        """Random edits, as many as in the other run."""
        percent = min(max(round(100 * like.summary["structure"]["changed_share"]), 1), 100)
        name = _best_of(f"random-{percent}-percent", samples)
        return self.tested(name, attack="random", changed_share=percent / 100, samples=samples)


def _best_of(name: str, samples: int) -> str:
    return name if samples == 1 else f"{name}-best-of-{samples}"


def outputs(outcome: Outcome, side: str = "after") -> list[dict[str, Any] | None]:
    """For each row, the attack's output or the original; None if the models could not annotate it."""
    return [None if "predicted" not in row else row if side == "before" else output_of(row) for row in outcome.rows]
