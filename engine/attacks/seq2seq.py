"""The attack of "Adversarial Attack and Defense of Structured Prediction Models": a trained generator rewrites."""

from collections.abc import Mapping
from typing import Any

from structattack.engine.attacks.options import ATTACKER, AttackOptions
from structattack.engine.attacks.requests import Ask, Search
from structattack.engine.attacks.rewriting import RewritingAttack
from structattack.engine.attacks.structure import Record, edited
from structattack.engine.data.edits import edits_between
from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError


class Seq2Seq(RewritingAttack):
    def __init__(self, options: AttackOptions) -> None:
        super().__init__(options)
        if not options.attacker:
            raise UserError("--attack seq2seq needs --attacker, a folder that `structattack train-attacker` wrote.")

    def prepare(self, models: Mapping[str, Any], sample: list[list[str]]) -> None:
        if self.options.has_victim:
            super().prepare(models, sample)

    def write(self, words: list[str], seed: int) -> Search[list[list[str]]]:
        (written,) = yield Ask(ATTACKER, "rewrites", [(words, seed, self.options.samples)])
        return written

    def _sentence(self, sentence: Sentence, record: Record, seed: int) -> Search[None]:
        if self.options.has_victim:
            yield from super()._sentence(sentence, record, seed)
            return
        record.pop("gold", None)
        distinct = yield from self.rewrites(sentence, record, seed)
        examples = [edited(record, edits_between(sentence.tokens, new)) | {"labels": None} for new in distinct or ()]
        record |= {"status": "too_long" if distinct is None else "generated", "queries": 0, "examples": examples}
