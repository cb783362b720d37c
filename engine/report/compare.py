"""Two runs on the same rows, side by side, and whether the new one may be released."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from structattack.engine.attacks.options import BUILT_IN, ENCODER, FLUENCY, MEANING, AttackOptions
from structattack.engine.data.durable import DRAFT
from structattack.engine.data.files import user_path
from structattack.engine.errors import UserError
from structattack.engine.option import flag
from structattack.engine.report.gate import require_true_summary, why_not_gateable
from structattack.engine.report.measures import RATES, Measures
from structattack.engine.report.options import CompareOptions
from structattack.engine.report.paired import Difference
from structattack.engine.report.replay import Replay, replay
from structattack.engine.report.rows import SCORE_NAMES, Row, gold_applies, paired_rows, task_of
from structattack.engine.report.wording import clip
from structattack.engine.runtime.folder import read_run
from structattack.engine.runtime.manifest import flat_options, locations
from structattack.engine.runtime.tally import group
from structattack.engine.scoring.spans import wilson_interval

_LEAST_KEPT = 0.5  # of the old run's attackable sentences and, without gold, of its answers
_LEAST_KEPT_OF_TYPE = 0.25  # likewise; sound models disagree more on a single type
_MOST_LOST = 0.1  # of the entities that the old model found, however few the sentences
_MOST_LOST_OF_TYPE = 0.5  # of its recall, whatever other types gain
_NAMED = 5  # types, in the failures
_OWN_MASKS = {None, "[MASK]", "<mask>", "[UNK]", "<unk>"}  # what each family of models calls the same thing
# The options, and the roles of models, that decide no status: in any attack, and in some.
_HARMLESS = {"seed", "per_sentence", "similarity_model", ENCODER, "tokenizer"}
_SCORING = {FLUENCY, MEANING, "fluency_model", "meaning_model", "meaning_layer"}
_HARMLESS_IN = {"fgsm": _HARMLESS | _SCORING, "substitute": _HARMLESS | _SCORING, "clare": _HARMLESS - {ENCODER}}
_NAMES = {
    "success_rate": "Success rate",
    "success_rate_upper": "Success rate at most",
    "entities": "Entities found",
    "recall": "Recall before attack",
    "clean": "{} before attack",
    "labelled": "LAS before attack",
    "attacked": "{} under attack",
    "agreement": "Agreement with the references",
    "replayed": "{} on the old examples",
}


@dataclass
class Comparison:
    task: str
    rows: int
    sentences: dict[str, int]  # attackable in `both` runs, `only_old` or `only_new`; `newly_broken`, `newly_resisting`
    figures: dict[str, Difference]
    by_type: dict[str, dict[str, Difference]]
    newly_broken: list[Row]  # the first of them: the new run's rows, each with one example
    replay: Replay | None
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what a reader must know, though it fails nothing

    @property
    def passed(self) -> bool:
        return not self.failures

    def title(self, figure: str) -> str:
        return _NAMES[figure].format(SCORE_NAMES[self.task])


def compare(
    old: str | Path,
    new: str | Path,
    options: CompareOptions | None = None,
    *,
    progress: Callable[[int], None] | None = None,
) -> Comparison:
    """Pair two runs on the same rows, as `structattack compare` does. `progress` gets the examples replayed so far."""
    options = options or CompareOptions()
    manifests, summaries = zip(read_run(old), read_run(new), strict=True)
    tasks = list(map(task_of, manifests, summaries))
    if tasks[0] != tasks[1] and None not in tasks:
        raise UserError(f"The task of {old} is {tasks[0]}, and that of {new} is {tasks[1]}.")
    task = tasks[0] or tasks[1] or "ner"
    changes = list(_attack_changes(*manifests))
    if options.replay and (changes or None in tasks):
        raise UserError(f"--replay needs two runs of one attack on victims, but {[*changes, 'one has none'][0]}.")
    for run in (old, new):
        require_true_summary(run)
    use_gold = gold_applies(task, summaries[0]) or _has_gold_for(*summaries)  # NEW cannot escape by giving other types
    measures = Measures(use_gold)
    broken: list[Row] = []
    for before, after in paired_rows(old, new):
        measures.add(before, after)
        if len(broken) < min(options.sentences, measures.counts["newly_broken"]):
            broken.append(after | {"examples": after["examples"][:1]})

    figures = measures.figures()
    if not any(summary["statuses"]["budget"] for summary in summaries) and not measures.counts["newly_untested"]:
        figures.pop("success_rate_upper", None)
    replayed = None
    if options.replay:
        replayed, score = replay(old, new, options, progress)
        figures |= {"replayed": score} if score and use_gold else {}
    names = "both", "only_old", "only_new", "newly_broken", "newly_resisting"
    sentences = {name: int(measures.counts[name]) for name in names}
    found = Comparison(task, summaries[0]["rows"], sentences, figures, measures.by_type(), broken, replayed)
    for side, run, summary in zip(("old", "new"), (old, new), summaries, strict=True):
        if (user_path(run) / DRAFT).exists():
            found.failures.append(f"The {side} run is being overwritten: finish that, or remove {Path(run, DRAFT)}.")
        if why := why_not_gateable(summary):
            found.failures.append(f"The {side} run {why}.")
    if changes:
        found.failures.append(f"The runs are not of the same attack: {'; '.join(changes)}.")
    found.failures += [*_too_unlike(measures), *_regressions(found, options.tolerance)]
    found.notes += _notes(measures, *manifests)
    return found


def _has_gold_for(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether the new run has gold entities of the types that the old run's model gives."""
    types = {name for worker in old["workers"] for name in worker.get("types", ())}
    return not types.isdisjoint(group(new["counts"], "gold"))


def _notes(measures: Measures, old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for side in ("old", "new"):
        if rows := measures.counts[f"gold_in_{side}"]:
            yield f"Only the {side} run has gold for {rows:,} rows, so both models are scored against that."
    if rows := measures.counts["newly_untested"]:
        yield f"The new run could not test {rows:,} rows that the old one did, and they count against it."
    if new["options"]["attack"] not in BUILT_IN and not all("attack" in locations(it) for it in (old, new)):
        yield "A run from version 0.1.0 does not record its attack's source, so the attacks may differ."


def change(figure: str, found: Difference, tolerance: float = 0.0) -> str | None:
    """`worse` or `better` if the whole interval lies beyond the tolerance."""
    low, high = found.interval
    if high < -tolerance:
        return "better" if figure in RATES else "worse"
    if low > tolerance and figure != "entities":  # without gold, more is only more
        return "worse" if figure in RATES else "better"
    return None


def _attack_changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    """A model beside the victim may have moved, so it is known by its fingerprint and not by its option."""
    before, after = flat_options(old["options"]), flat_options(new["options"])
    if before["attack"] != after["attack"]:
        yield f"--attack was {before['attack']} and is now {after['attack']}"
        return
    was, now = locations(old), locations(new)
    if "attack" in was and "attack" in now and now["attack"].differs_from(was["attack"]):
        yield f"the source of {after['attack']} has changed"
    masks = before["mask_token"], after["mask_token"]
    if after["attack"] == "viba" and masks[0] != masks[1] and not _OWN_MASKS.issuperset(masks):  # for Criterion 2
        yield f"--mask-token was {masks[0]} and is now {masks[1]}"
    harmless = _HARMLESS_IN.get(after["attack"], _HARMLESS)
    for role in sorted({*old["beside"], *new["beside"]} - harmless):
        if role not in was or role not in now or now[role].differs_from(was[role]):
            yield f"the {role} is another"
    models = [AttackOptions(**manifest["options"]["search"]).roles.values() for manifest in (old, new)]
    for name in sorted({*old["options"]["search"], *new["options"]["search"]} - harmless - {"references"}):
        if before.get(name) != after.get(name) and not (before.get(name) in models[0] and after.get(name) in models[1]):
            yield f"{flag(name)} was {before.get(name)} and is now {after.get(name)}"


def _too_unlike(measures: Measures) -> Iterator[str]:
    """A model that gives one answer to everything cannot be broken."""
    counts = measures.counts
    if counts["both"] < _LEAST_KEPT * (attackable := counts["both"] + counts["only_old"]):
        yield f"Only {counts['both']:,} of the old run's {attackable:,} attackable sentences are so in the new one."
    answers, kept = measures.answers, measures.kept
    if kept[None] < _LEAST_KEPT * answers[None]:
        lost: list[str | None] = [None]
    else:
        lost = [
            kind
            for kind, of in answers.most_common()
            if of and wilson_interval(kept[kind], of)[1] < _LEAST_KEPT_OF_TYPE
        ]
    for kind in lost[:_NAMED]:
        what = "clean answers" if kind is None else f"{clip(kind)} entities"
        yield (
            f"The new model keeps only {kept[kind] / answers[kind]:.0%} of the old one's {what}, and there is no "
            "gold in the old one's terms to say which is right."
        )


def _regressions(comparison: Comparison, tolerance: float) -> Iterator[str]:
    for figure, found in comparison.figures.items():
        fewer = figure in ("entities", "recall") and found.new < (1 - _MOST_LOST) * found.old - tolerance
        if (worse := change(figure, found, tolerance) == "worse") or fewer:
            rule = "" if worse else ", by over a tenth, which fails whatever the interval"
            verb = "rose" if found.difference > 0 else "fell"
            yield f"{comparison.title(figure)} {verb} from {found.old:.1%} to {found.new:.1%}{rule}."
    lost = [
        f"Recall of {clip(kind)} before attack fell from {recall.old:.1%} to {recall.new:.1%}."
        for kind, figures in comparison.by_type.items()
        if (recall := figures.get("recall"))
        and recall.new < (1 - _MOST_LOST_OF_TYPE) * recall.old
        and change("recall", recall, tolerance) == "worse"
    ]
    yield from lost[:_NAMED]
