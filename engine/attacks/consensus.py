"""Attacks that change words freely, so that gold no longer holds and two references must judge the victim."""

from typing import Any

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.structure import Record, StructureAttack
from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError
from structattack.engine.scoring.agreement import disagreements


def outvoted(a: list[Any], b: list[Any], c: list[Any]) -> int:
    """The words on which B and C agree against A."""
    return disagreements(a, b, c)["consensus_words"]


class ConsensusAttack(StructureAttack):
    def __init__(self, options: AttackOptions) -> None:
        super().__init__(options)
        if options.has_victim and not options.references:
            raise UserError(
                f"--attack {options.attack} changes words freely, so it needs --references B C to judge the victim by."
            )

    def shortfall(self, record: Record, example: Record) -> str | None:
        before, after = (outvoted(it["predicted"], *it["references"]) for it in (record, example))
        return None if after > before else "the references agree against the victim on no more words than before"

    def label(self, record: Record, example: Record, references: list[Sentence]) -> Record:
        b, c = example["references"]
        relations = references[0].relations if b == c else None
        return {"labels": b if b == c else None, "label_relations": relations, "label_source": "references"}
