"""Adversarial training of a parser or a tagger: the paper's Table 3 and Figure 4."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from structattack.engine.attacks.structure import answers, matches
from structattack.engine.data.durable import read_json
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.treebank import tree_fault
from structattack.engine.report.plots import plot
from structattack.engine.scoring.agreement import disagreements
from structattack.engine.scoring.significance import RESAMPLES, bootstrap_sign_test, t_test
from structattack.engine.scoring.spans import share
from structattack.engine.tables import structured_paper as paper
from structattack.engine.tables.corpora import write_sentences
from structattack.engine.tables.structured_study import Study, outputs
from structattack.engine.tables.table import Figures, Table
from structattack.engine.training.corpus import Corpus, read_corpus
from structattack.engine.training.folder import RECORD
from structattack.engine.training.options import TrainOptions
from structattack.engine.victims.locate import locate

_CONDITIONS = {
    "nothing": "Nothing added",
    "fgsm": "FGSM's examples",
    "unseen-bc": "Unseen text, B = C",
    "unseen-abc": "Unseen text, B = C and not A",
    "ours": "Our examples",
}
_HIGHER_IS_BETTER = {"accuracy": True, "error": False}
_COLUMNS = [
    ["added", "accuracy", "error"],
    [f"{measure}_{test}" for measure in _HIGHER_IS_BETTER for test in ("t_p", "wins", "sign_p")],
]


@dataclass(frozen=True)
class _Scores:
    """Of one condition. Each measure is [seeds, sentences, 2]: a part and its whole."""

    added: list[int]
    counts: dict[str, np.ndarray]

    def rates(self, measure: str) -> list[Any]:
        return [share(part, whole) for part, whole in self.counts[measure].sum(1).tolist()]


def training(study: Study) -> Table:
    own, arch = study.options, study.architecture("a")
    mixes: dict[str, Path | None] = _unseen(study, own.unseen) if own.unseen else {}
    mixes["fgsm"] = _examples(study, "fgsm", attack="fgsm")
    attack = {"attack": "seq2seq", "attacker": study.attacker("default"), "samples": own.mix_samples}
    mixes["ours"] = _examples(study, "ours", **attack)

    scores = {"No retraining": _scores(study, {"a": study.model("a")}, [0])}
    for condition, name in _CONDITIONS.items():
        if condition == "nothing" or mixes.get(condition):
            scores[name] = _retrained(study, arch, condition, mixes.get(condition))
    ours = scores.get(_CONDITIONS["ours"])
    rows = [_row(name, found, None if found is ours else ours) for name, found in scores.items()]

    image = study.steps.root / "figure4.png"
    panels = {"Clean accuracy": "accuracy", "Error under a fresh attack": "error"}
    shown = {label: {row["name"]: row[key] for row in rows} for label, key in panels.items()}
    plot(image, shown, bars=False, form=".2%")
    notes = _notes(study, [_CONDITIONS[condition] for condition, mix in mixes.items() if mix is None])
    title, images = "Adversarial training (Table 3, Figure 4)", [f"{study.steps.root.name}/{image.name}"]
    return Table(title, _COLUMNS, rows, paper.TRAINING[study.task], notes, images)


def _examples(study: Study, name: str, **attack: Any) -> Path | None:
    """A run on training sentences, if B and C label any of its examples."""
    size = study.steps.options.mix_sources
    outcome = study.attack(f"mix-{name}", study.data.sources_file, size, study.models(), scored=False, **attack)
    return outcome.run.folder if outcome.summary["examples"] > outcome.summary["unlabelled_examples"] else None


def read_unseen(path: str) -> Corpus:
    return read_corpus(path, ReadOptions(ignore_gold=True))


def _unseen(study: Study, path: str) -> dict[str, Path | None]:
    """The files of the paper's two controls, labelled by B and C."""
    corpus, models = read_unseen(path), study.models()

    def annotate(folder: Path) -> dict[str, int]:
        words = [list(it) for it in dict.fromkeys(tuple(it.tokens) for it in corpus.sentences) if it not in seen]
        labels = partial(answers, task=study.task)
        by_b, by_c = study.annotator(models[1]).annotate(words), study.answers(study.annotator(models[2]), words)
        agreed: list[Sentence] = [
            replace(b, id=number)
            for number, (b, c) in enumerate(zip(by_b, by_c, strict=True))
            if c and labels(b) == c and not (b.heads and tree_fault(b.heads))
        ]
        by_a = study.answers(study.annotator(models[0]), [it.tokens for it in agreed])
        pools = {"unseen-bc": agreed, "unseen-abc": [b for a, b in zip(by_a, agreed, strict=True) if a != labels(b)]}
        for name, pool in pools.items():
            write_sentences(folder / f"{name}.conllu", pool)
        return {name: len(pool) for name, pool in pools.items()}

    seen = study.data.held_out | study.data.trained_on
    identity = {"--unseen": corpus.fingerprint, "victim or reference": [locate(it).fingerprint for it in models]}
    sizes = study.steps.saved("unseen", identity, annotate)
    return {name: study.steps.root / "unseen" / f"{name}.conllu" if size else None for name, size in sizes.items()}


def _retrained(study: Study, arch: str, condition: str, mix: Path | None) -> _Scores:
    own, shared = study.options, study.steps.options
    options = TrainOptions(init=study.model("a"), epochs=own.retrain_epochs, learning_rate=own.retrain_rate)
    if mix:
        options = replace(options, mix=[str(mix)], max_mixed=shared.max_mixed or paper.MIXED[study.task])
    models = {}
    for seed in range(shared.seeds):
        name = f"retrained-{condition}-seed{seed}"
        models[name] = study.steps.model(name, arch, study.data.files, partial(replace, options, seed=seed))
    added = [read_json(Path(model, RECORD))["mixed"]["examples"] if mix else 0 for model in models.values()]
    return _scores(study, models, added)


def _scores(study: Study, models: dict[str, str], added: list[int]) -> _Scores:
    measures = {"accuracy": _clean, "error": _attacked}
    counts = {key: np.array([score(study, *named) for named in models.items()]) for key, score in measures.items()}
    return _Scores(added, counts)


def _clean(study: Study, name: str, model: str) -> list[tuple[int, int]]:
    test = study.data.test

    def score(_: Path) -> list[tuple[int, int]]:
        found = study.answers(study.annotator(model), [it.tokens for it in test])
        return [
            (matches(answers(gold, study.task), it), len(gold.tokens)) for gold, it in zip(test, found, strict=True)
        ]

    return study.steps.saved(f"accuracy/{name}-{locate(model).fingerprint[:8]}", {}, score)


def _attacked(study: Study, name: str, model: str) -> list[tuple[int, int]]:
    own, step = study.options, f"fresh-{name}"
    attacker = study.attacker(step, model, own.fresh_steps) if own.fresh_steps else study.attacker("default")
    size, models = own.fresh_limit or study.steps.options.limit, (model, *study.models()[1:])
    attack = {"attack": "seq2seq", "attacker": attacker, "samples": own.fresh_samples}
    outcome = study.attack(step, study.data.test_file, size, models, scored=False, **attack)
    counts = [disagreements(it["predicted"], *it["references"]) if it else Counter() for it in outputs(outcome)]
    return [(it["consensus_words"], it["agreed_words"]) for it in counts]


def _row(name: str, scores: _Scores, ours: _Scores | None) -> Figures:
    row: Figures = {"name": name, "added": scores.added}
    for measure, higher in _HIGHER_IS_BETTER.items():
        row[measure] = scores.rates(measure)
        if ours and None not in row[measure] + ours.rates(measure):
            if student := t_test(ours.rates(measure), row[measure]):
                row |= {f"{measure}_t": student.t, f"{measure}_t_p": student.p}
            sides = [it.counts[measure].sum(0).tolist() for it in ((ours, scores) if higher else (scores, ours))]
            sign = bootstrap_sign_test(sides[0], sides[1])
            row |= {f"{measure}_wins": sign.wins / RESAMPLES, f"{measure}_sign_p": sign.p}
    return row


def _notes(study: Study, empty: list[str]) -> list[str]:
    own, total = study.options, len(study.data.test)
    size = min(own.fresh_limit or study.steps.options.limit or total, total)
    attacker = f"an attacker trained for {own.fresh_steps:,} steps against it" if own.fresh_steps else "our attacker"
    return [
        f"Each condition goes on from the victim's weights, with {study.steps.options.seeds} seeds. Accuracy is "
        f"{'UAS' if study.task == 'parse' else 'of tags'}, over all {total:,} test sentences.",
        f"The error is over the words where B and C agree, on {size:,} test sentences. For each model, {attacker} "
        f"writes {own.fresh_samples} outputs a sentence and the most damaging is kept, with no limit on perplexity or "
        "BERTScore.",
        "Tests compare our examples with the row. The t-test is Student's, two-tailed, over seeds. The sign test is "
        f"the paper's: one-tailed, for ours being better, over {RESAMPLES} bootstrap resamples of the sentences with "
        "seeds pooled. It takes resamples for independent trials, so its p is far too small; read the share won too.",
        *([] if own.unseen else ["The two controls on unseen text need --unseen."]),
        *(f"Left out, since there was no sentence to add: {name}." for name in empty),
        paper.CREDIT,
    ]
