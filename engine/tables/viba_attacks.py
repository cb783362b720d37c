"""The ViBA paper's Tables 1 to 4, and its Figures 5 and 6."""

from functools import partial
from pathlib import Path
from typing import Any

from structattack.engine.data.schemes import spans
from structattack.engine.report.probe import PLOTS, probe_rows
from structattack.engine.scoring.spans import share
from structattack.engine.tables import viba_paper as paper
from structattack.engine.tables.steps import Outcome
from structattack.engine.tables.table import Figures, Table
from structattack.engine.tables.viba_study import Study, label
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import VictimOptions

RATES = (
    "Success is over the sentences that could be attacked. The paper counts over all sentences with a gold entity and "
    "an O."
)
_RULES = {"paper": "the paper's rules", "released": "the released code's rules"}


def data(study: Study) -> Table:
    test = study.data.test
    kept = [(len(found), len(it.tokens)) for it in test if it.tags and "O" in it.tags and (found := spans(it.tags))]
    row = {
        "name": study.steps.root.name,
        "sentences": len(test),
        "with_entity": len(kept),
        "entities_each": share(sum(entities for entities, _ in kept), len(kept)),
        "words_each": share(sum(words for _, words in kept), len(kept)),
    }
    return Table("The test set (Table 1)", [list(row)[1:]], [row], paper.DATA[study.language], [paper.CREDIT])


def success(study: Study) -> Table:
    keys, rows = ["asr", "paper_asr", "similarity"], []
    for victim in study.victims:
        for rules, name in _RULES.items():
            inserted, replaced = (study.viba(victim, rules, edit) for edit in ("insert", "replace"))
            row = _row(f"{victim}, {name}", inserted, keys) | {"f1": (inserted.summary["clean"] or {}).get("f1")}
            rows.append(row | {f"rep_{key}": replaced.summary.get(key) for key in keys})
    columns = [["sentences", "f1", *keys, *(f"rep_{key}" for key in keys)]]
    notes = [RATES, *_similarity(study), paper.CREDIT]
    return Table("ViBA and ViBA-rep (Table 2)", columns, rows, paper.SUCCESS[study.language], notes)


def easr(study: Study) -> Table:
    keys = ["easr1", "easr2"]
    rows = [
        _row(f"{victim}, {name}", study.exhaustive(victim, rules), keys)
        for victim in study.victims
        for rules, name in _RULES.items()
    ]
    notes = ["The shares of predicted entities with a candidate that meets Criterion 1, and Criterion 2.", paper.CREDIT]
    return Table("Entities broken (Table 3)", [["sentences", *keys]], rows, paper.EASR[study.language], notes)


def baselines(study: Study) -> Table:
    victim, keys = study.victims[0], ["asr", "paper_asr", "strict_asr", "similarity", "edit_distance"]
    runs = {"ViBA": study.viba(victim), f"RockNER, {study.options.level}": study.rockner(victim)}
    clare = study.clare(victim)
    rows = [_row(name, it, [*keys, "rows_per_second"]) for name, it in (runs | {"CLARE": clare}).items()]
    rows += [
        _row(f"{name}, CLARE's sample", it.first(clare.size), keys) for name, it in runs.items() if it.size > clare.size
    ]
    gazetteer = Path(study.options.gazetteer).name if study.options.gazetteer else "the dev set"
    notes = [
        f"The victim is {victim}; the paper's is RoBERTa-large. {RATES}",
        "RockNER and CLARE succeed on any change of tags, as in the paper. Strict leaves out possible label shift.",
        *([] if study.options.level == "context" else [f"RockNER's names come from {gazetteer}, not from Wikidata."]),
        "Speed is by the wall clock over a whole run, with similarity scoring and without start-up. The paper has ViBA "
        "over 90 times as fast as CLARE, and 1.3 to 3.5 times as fast as RockNER.",
        *_similarity(study),
        paper.CREDIT,
    ]
    columns = [["sentences", *keys, "rows_per_second"]]
    return Table("Other attacks (Table 4, Figure 4)", columns, rows, paper.BASELINES[study.language], notes)


def probe(study: Study) -> Table:
    def measure(outcome: Outcome, model: str, folder: Path) -> dict[str, Any]:
        return probe_rows(outcome.rows, VictimOptions(model), folder)

    rows, images = [], []
    for victim in study.victims:
        outcome, model = study.viba(victim), study.model(victim)
        name = f"probes/{victim}-{outcome.size}"
        found = study.steps.saved(name, {"victim": locate(model).fingerprint}, partial(measure, outcome, model))
        row = {"name": victim, "sentences": found["rows"]}
        for prefix, figure in (("fall", "probability_fall"), ("cosine", "hidden_similarity")):
            row |= {f"{prefix}_{kind}": it["mean"] for kind, it in found[figure].items()}
        rows.append(row)
        images += [f"{study.steps.root.name}/{name}/{image}" for image in PLOTS.values()]
    notes = ["The fall is in an entity's probability when one of its words is masked.", paper.PROBE]
    return Table("Probes (Figures 5 and 6)", [list(rows[0])[1:]], rows, notes=notes, images=images)


def _row(name: str, outcome: Outcome, keys: list[str]) -> Figures:
    return {"name": name, "sentences": outcome.size} | {key: outcome.summary.get(key) for key in keys}


def _similarity(study: Study) -> list[str]:
    model = study.options.similarity_model
    return [] if model == "none" else [f"Similarity is by {label(model)}; the paper's is by text2vec."]
