"""The tables that compare attacks on a parser or a tagger: the paper's Tables 1, 4, 6 and 7."""

from pathlib import Path

from structattack.engine.data.durable import read_json
from structattack.engine.runtime.folder import read_manifest
from structattack.engine.scoring.spans import share
from structattack.engine.tables import structured_paper as paper
from structattack.engine.tables.columns import AGAINST
from structattack.engine.tables.steps import Outcome, digest
from structattack.engine.tables.structured_study import STANDARD, SWAPPED, Ensemble, Study, outputs
from structattack.engine.tables.table import Figures, Table
from structattack.engine.training.folder import RECORD
from structattack.engine.victims.locate import locate

_QUALITY = ["perplexity", "perplexity_ratio", "bertscore", "changed_share", "length_ratio"]
_COLUMNS = [
    [*(f"words_{key}" for key in AGAINST), *_QUALITY],
    ["sentences", *(f"sentences_{key}" for key in AGAINST), "disputed_words", "judge_agrees", "attacker_steps"],
]
_MEANINGS = (
    "Figures are over all outputs; a sentence that was left alone is its own output. Union: A, B and C do not all "
    "agree, which is the paper's B&C. Consensus: the victim's error where B and C agree; coverage is the share of such "
    "places, and the disputed words are those errors."
)


def main(study: Study) -> Table:
    samples = study.options.samples
    ours = study.rewritten("default")
    runs = {
        "FGSM": study.fgsm(),
        "Random edits at our rate": study.random(ours),
        "The paper's method": study.rewritten("paper"),
        "Our default": ours,
        f"Our default, best of {samples}": study.rewritten("default", samples=samples),
        f"Random edits, best of {samples}": study.random(ours, samples),
    }
    title = f"Attacks (Table {1 if study.task == 'parse' else 4})"
    return Table(title, _COLUMNS, _rows(study, runs), paper.MAIN[study.task], _notes(study, STANDARD))


def swapped(study: Study) -> Table:
    runs = {"FGSM": study.fgsm(SWAPPED), "Our default": study.rewritten("swapped", SWAPPED)}
    rows, notes = _rows(study, runs), _notes(study, SWAPPED)
    return Table("The victim and B swapped (Table 6)", _COLUMNS, rows, paper.SWAPPED[study.task], notes)


def ensembles(study: Study) -> Table:
    names = {"AllSame": "allsame", "EvalSame": "evalsame", "B and C": "default"}
    rows = _rows(study, {name: study.rewritten(attacker) for name, attacker in names.items()})
    note = (
        "A row names the references that its attacker was trained with: AllSame has two more models like the victim, "
        "and EvalSame has B and one more like B. All are judged by B and C, which favours the last row. The paper's "
        "figures come from people; ours are automatic."
    )
    columns = [*_COLUMNS, ["human_fluency", "human_words", "human_sentences"]]
    notes = [note, *_notes(study, STANDARD)]
    return Table("Other references (Table 7)", columns, rows, paper.ENSEMBLES[study.task], notes)


def _notes(study: Study, ensemble: Ensemble) -> list[str]:
    a, b, c = (Path(model).name for model in study.models(ensemble))
    judge = f" The judge is {Path(study.options.judge).name}." if study.options.judge else ""
    return [f"The victim is {a}, B is {b} and C is {c}.{judge}", _MEANINGS, paper.CREDIT]


def _rows(study: Study, runs: dict[str, Outcome]) -> list[Figures]:
    originals = _row(study, "Original sentences", next(iter(runs.values())), "before")
    return [originals, *(_row(study, name, outcome, "after") for name, outcome in runs.items())]


def _row(study: Study, name: str, outcome: Outcome, side: str) -> Figures:
    structure, counts = outcome.summary["structure"], outcome.summary["counts"]
    perplexity, against = structure[side]["perplexity"], structure[side]["against_references"]
    row = {"name": name, "run": outcome.run.folder.name, "sentences": counts[f"{side}:sentences"]}
    row |= {f"{unit}_{key}": rate for unit, rates in against.items() for key, rate in rates.items()}
    row |= {"perplexity": perplexity, "disputed_words": counts.get(f"{side}:consensus_words", 0)}
    if side == "after":
        row["perplexity_ratio"] = perplexity and perplexity / structure["before"]["perplexity"]
        row |= {key: structure[key] for key in ("bertscore", "changed_share", "length_ratio")}
        attacker = read_manifest(outcome.run.folder)["options"]["search"]["attacker"]
        if attacker and (record := Path(attacker, RECORD)).is_file():
            row["attacker_steps"] = read_json(record)["identity"]["steps"]
    return row | {"judge_agrees": _judged(study, outcome, side)}


def _judged(study: Study, outcome: Outcome, side: str) -> float | None:
    """Of the words where B and C agree against the victim, the share on which the judge sides with them."""
    if not (study.options.judge and (judge := study.judge)):
        return None
    disputes = []
    for output in filter(None, outputs(outcome, side)):
        triples = enumerate(zip(output["predicted"], *output["references"], strict=True))
        if disputed := [(at, b) for at, (a, b, c) in triples if b == c != a]:
            disputes.append((output["tokens"], disputed))

    def ask(_: Path) -> float | None:
        found = study.answers(judge, [words for words, _ in disputes])
        sides = [it[at] == b for it, (_, disputed) in zip(found, disputes, strict=True) if it for at, b in disputed]
        return share(sum(sides), len(sides))

    question = digest([locate(study.options.judge).fingerprint, disputes])
    name = outcome.run.folder.name if side == "after" else "originals"
    return study.steps.saved(f"judged/{name}-{question}", {}, ask)
