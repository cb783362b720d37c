"""The ViBA paper's Tables 5 and 6, and our own defence over seeds."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from structattack.engine.api import predict
from structattack.engine.report.measures import paired_rates
from structattack.engine.scoring.significance import t_test
from structattack.engine.scoring.spans import span_f1
from structattack.engine.tables import viba_paper as paper
from structattack.engine.tables.steps import Outcome
from structattack.engine.tables.table import Figures, Table
from structattack.engine.tables.viba_attacks import RATES
from structattack.engine.tables.viba_study import Recipe, Study, label
from structattack.engine.victims.locate import locate

_NAMES = {
    "none": "No defence",
    "cut-input": "Boundary Cut, input",
    "cut-hidden": "Boundary Cut, hidden",
    "freelb": "FreeLB",
    "asa": "ASA",
    "flipout": "Flipout (WP)",
    "mixed": "Mixed",
    "reattack": "Ours (reattack)",
}
_RATES = ["asr", "paper_asr", "strict_asr"]
_SHARED = ["shared", "shared_undefended", "shared_asr"]


def defences(study: Study) -> Table:
    recipes = [Recipe(study.encoder), *study.defended]
    rows = [{"name": _name(recipe)} | _figures(study, recipe, study.viba) for recipe in recipes]
    columns = [["sentences", "f1", "recall", "asr", "paper_asr", *_SHARED]]
    notes = [
        *_notes(study),
        "Each row is one training. The paper's are of BERT-base on OntoNotes, and its code scores F1 by token.",
        paper.CREDIT,
    ]
    return Table("Defences (Tables 5 and 6)", columns, rows, paper.DEFENCES[study.language], notes)


def ours(study: Study) -> Table:
    attacks: dict[str, Callable[[str], Outcome]] = {
        "ViBA": study.viba,
        "ViBA-rep": partial(study.viba, edit="replace"),
        f"RockNER, {study.options.level}": study.rockner,
    }
    rows: list[Figures] = []
    for name, attack in attacks.items():
        for defence, recipes in study.seeded.items():
            seeds = [_figures(study, recipe, attack) for recipe in recipes]
            rows.append({"name": f"{name}: {_NAMES[defence]}"} | {key: [it[key] for it in seeds] for key in seeds[0]})
        rates = [row["asr"] for row in rows[-2:]]
        if None not in rates[0] + rates[1] and (student := t_test(*rates)):
            rows[-1]["asr_t_p"] = student.p
    columns = [["sentences", "f1", "recall", *_RATES, *_SHARED, "asr_t_p"]]
    note = (
        f"Each row has {study.steps.options.seeds} seeds, and a model is paired with the undefended one of its seed. "
        "The t-test is Student's, two-tailed, against the row above."
    )
    return Table("Our defence, over seeds and under other attacks", columns, rows, notes=[*_notes(study), note])


def _name(recipe: Recipe) -> str:
    return _NAMES[recipe.defence] + ("" if recipe.probability is None else f", p = {recipe.probability:g}")


def _figures(study: Study, recipe: Recipe, attack: Callable[[str], Outcome]) -> Figures:
    outcome = attack(recipe.name)
    row = {"sentences": outcome.size, **_clean(study, recipe.name)} | {key: outcome.summary.get(key) for key in _RATES}
    found = None
    if recipe.defence != "none":
        undefended = attack(Recipe(recipe.encoder, seed=recipe.seed).name)
        found = paired_rates(zip(undefended.rows, outcome.rows, strict=True))
    return row | dict(zip(_SHARED, (found.sentences, found.old, found.new) if found else [None] * 3, strict=True))


def _clean(study: Study, name: str) -> dict[str, float]:
    """Over the whole test set, since a sample is too small to show a point of F1."""
    test, model = study.data.test, study.model(name)

    def score(_: Path) -> dict[str, float]:
        found = [row.get("predicted") for row in study.viba(name).rows]
        if rest := test[len(found) :]:
            found += predict([sentence.tokens for sentence in rest], model)
        return span_f1((sentence.tags or [] for sentence in test), (tags or [] for tags in found))

    return study.steps.saved(f"f1/{name}", {"model": locate(model).fingerprint}, score)


def _notes(study: Study) -> list[str]:
    return [
        f"The encoder is {label(study.encoder)}. F1 and recall are by span, over all {len(study.data.test):,} test "
        "sentences. Each model is attacked afresh. Ours trains the undefended model further, at two thirds of the "
        "learning rate, for a quarter of the epochs, rounded down, or for one.",
        f"{RATES} A model that finds fewer entities can be attacked on fewer sentences, so it is also set beside the "
        "undefended model on the sentences where both can be.",
    ]
