"""Replay a run's examples on the stock model: fp32, one sentence at a time, none of the fast code."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from structattack.engine.attacks.baseline import Baseline
from structattack.engine.attacks.block import Attack
from structattack.engine.attacks.options import REFERENCES, TAGGER
from structattack.engine.attacks.results import Result, new_example
from structattack.engine.attacks.structure import StructureAttack
from structattack.engine.errors import UserError, describe, forbid_exit
from structattack.engine.runtime.folder import pick_results, read_run
from structattack.engine.runtime.job import Job
from structattack.engine.runtime.manifest import attack_of, locations
from structattack.engine.victims.load import load_plain
from structattack.engine.victims.locate import Location, locate, recheck
from structattack.engine.victims.options import Device, VictimOptions
from structattack.engine.victims.protocol import Plain

_JUDGES = (*REFERENCES, TAGGER)


@dataclass
class Verification:
    examples: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what a pass does not show

    @property
    def passed(self) -> bool:
        return not self.failures


@forbid_exit()
def verify(
    run: str | Path,
    *,
    victim: str | None = None,
    device: Device = "auto",
    trust_model: bool = False,
    rows: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> Verification:
    """Replay the first `rows` rows, or all.

    `victim` says where the run's victim is now, if it has moved. `progress` gets the examples done so far.
    """
    manifest, summary = read_run(run)
    if manifest["location"] is None:
        raise UserError(f"{run} was generated with no victim, so it claims no success to replay.")
    location, options = victim_of(manifest, victim, device, trust_model)
    search, attack = attack_of(manifest)
    replay: Callable[[Any], Iterator[str]]
    if isinstance(attack, StructureAttack):
        judges = {role: other for role, other in locations(manifest).items() if role in _JUDGES}
        for other in judges.values():
            recheck(other)
        replay = partial(_structure_faults, attack=attack, models=Job(location, judges, options, search, [], "").load())
    else:
        replay = partial(faults, attack=attack, victim=load_plain(location, options))
    outcome = Verification()
    for row in islice(pick_results(run, summary, [True]), rows):
        try:
            outcome.failures += list(replay(row))
        except FloatingPointError as error:
            outcome.failures += [f"row {row['index']}: {error}"] * len(row["examples"])
        except Exception as error:
            raise UserError(f"Row {row['index']} cannot be replayed: {describe(error)}") from error
        outcome.examples += len(row["examples"])
        if progress and row["examples"]:
            progress(outcome.examples)
    if not outcome.examples:
        outcome.notes.append("Nothing was verified, since there is no example. That says nothing of the model.")
    if not summary["complete"]:
        outcome.notes.append(f"The run stopped after {summary['rows']:,} rows, before the end of its input.")
    return outcome


def victim_of(
    manifest: dict[str, Any], moved_to: str | None, device: Device, trust_model: bool
) -> tuple[Location, VictimOptions]:
    """A run's victim, checked to be the same model."""
    recorded = locations(manifest)["victim"]
    location = locate(moved_to) if moved_to else recorded
    recheck(location, recorded)
    return location, replace(VictimOptions(**manifest["options"]["victim"]), device=device, trust_model=trust_model)


def faults(result: Result, attack: Attack, victim: Plain) -> Iterator[str]:
    """One line for each example of the row that is not real."""
    if not result["examples"]:
        return
    clean_replays = victim.predict(result["tokens"]) == result["predicted"]
    for number, example in enumerate(result["examples"]):
        rebuilt = new_example(result, example["edits"], example["predicted"])
        if not clean_replays:
            fault: str | None = "the clean prediction does not replay"
        elif (rebuilt["tokens"], rebuilt["labels"]) != (example["tokens"], example["labels"]):
            fault = "its words or labels are not what its edits give"
        elif victim.predict(example["tokens"]) != example["predicted"]:
            fault = "its prediction does not replay"
        elif isinstance(attack, Baseline) and result["strict"] != attack.strict(result):
            fault = f"it is {'not ' if result['strict'] else ''}a strict success"
        else:
            fault = attack.fault(result, example, victim)
        if fault:
            yield f"row {result['index']}, example {number}: {fault}"


def _structure_faults(result: dict[str, Any], attack: StructureAttack, models: dict[str, Any]) -> Iterator[str]:
    for example in result["examples"]:
        if fault := attack.replay_fault(result, example, models):
            yield f"row {result['index']}: {fault}"
