"""Try one run's examples on another run's model: in fp32, one at a time, and judged by the attack's own rule."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from structattack.engine.attacks.baseline import Baseline
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.structure import StructureAttack, answers
from structattack.engine.attacks.viba_rules import Candidate, candidates
from structattack.engine.errors import UserError, describe, forbid_exit
from structattack.engine.report.options import CompareOptions
from structattack.engine.report.paired import Difference, Paired
from structattack.engine.report.rows import (
    ATTACKED,
    Row,
    example_score,
    f1_parts,
    paired_rows,
    with_gold_labels,
    with_gold_of,
)
from structattack.engine.runtime.folder import read_manifest
from structattack.engine.runtime.manifest import attack_of
from structattack.engine.victims.sample import BUILT_IN

# From the new run's row and an old example to the new model's answer for it, if any, and whether that is a success.
_Judge = Callable[[Row, Row], tuple[list[Any] | None, bool]]


@dataclass(frozen=True)
class Replay:
    examples: int
    still_break: int
    resisted: int
    lost: int  # the attack could not make these edits for the new model, as when that misses the entity


@forbid_exit()
def replay(
    old: str | Path, new: str | Path, options: CompareOptions, progress: Callable[[int], None] | None
) -> tuple[Replay, Difference | None]:
    """Also the two models' scores on the examples that have gold labels."""
    manifest = read_manifest(new)
    search, attack = attack_of(manifest)
    judge, outcomes, scores = _judge(manifest, attack, options), Counter[str](), Paired()
    for before, after, example in islice(_cases(old, new), options.replay_limit):
        try:
            predicted, breaks = judge(after, example) if "predicted" in after else (None, False)
        except FloatingPointError:
            predicted, breaks = None, False
        except Exception as error:
            raise UserError(f"Row {before['index']} cannot be replayed: {describe(error)}") from error
        lost = predicted is None or not _in_reach(attack, search, after, example)
        outcomes["lost" if lost else "still_break" if breaks else "resisted"] += 1
        was = example_score(before, example)
        if was and predicted is not None and (now := example_score(before, example | {"predicted": predicted})):
            scores.add(*f1_parts(was[None]), *f1_parts(now[None]))
        if progress:
            progress(outcomes.total())
    counts = Replay(outcomes.total(), outcomes["still_break"], outcomes["resisted"], outcomes["lost"])
    return counts, scores.difference()


def _cases(old: str | Path, new: str | Path) -> Iterator[tuple[Row, Row, Row]]:
    """Each old example, after its row in both runs. Gold that either run has labels it."""
    for before, after in paired_rows(old, new):
        judged = with_gold_of(before, after)
        yield from ((judged, after, with_gold_labels(judged, example)) for example in before["examples"])


def _in_reach(attack: object, search: AttackOptions, row: Row, example: Row) -> bool:
    if row["status"] not in ATTACKED:
        return False
    words, clean, edits = row["tokens"], row["predicted"], example["edits"]
    if search.attack == "viba":
        return Candidate(tuple(example["entity"]), edits[0]) in candidates(words, clean, search)
    return not isinstance(attack, Baseline) or attack.allows(words, clean, edits)


def _judge(manifest: dict[str, Any], attack: object, options: CompareOptions) -> _Judge:
    """This is where torch is first imported, so a comparison without a replay never pays for it."""
    from structattack.engine.report.verify import victim_of
    from structattack.engine.victims.annotators import load_annotator
    from structattack.engine.victims.load import load_plain

    location, own = victim_of(manifest, options.victim, options.device, options.trust_model)
    if isinstance(attack, StructureAttack):
        return partial(_judge_structure, attack, load_annotator(location, own, BUILT_IN))
    return partial(_judge_entities, attack, load_plain(location, own))


def _judge_structure(attack: StructureAttack, victim: Any, row: Row, example: Row) -> tuple[list[Any] | None, bool]:
    predicted = answers(victim.annotate([example["tokens"]])[0], row["task"])
    return predicted, predicted is not None and attack.shortfall(row, example | {"predicted": predicted}) is None


def _judge_entities(attack: Any, victim: Any, row: Row, example: Row) -> tuple[list[Any] | None, bool]:
    """An example that met one of ViBA's criteria still breaks the model if it now meets the other."""
    predicted = victim.predict(example["tokens"])
    again = example | {"predicted": predicted}
    forms = [again | {"criterion": criterion} for criterion in (1, 2)] if "criterion" in example else [again]
    return predicted, predicted is not None and any(attack.fault(row, form, victim) is None for form in forms)
