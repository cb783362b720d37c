"""Which attack to run, and how far."""

from dataclasses import dataclass
from typing import Literal, get_args

from structattack.engine.option import option, require_at_least, require_one_of

EditKind = Literal["insert", "replace"]


@dataclass(frozen=True)
class AttackOptions:
    attack: str = option("viba", "viba, or module:object for an attack of your own.")
    edit: EditKind = option("insert", "insert is ViBA; replace is ViBA-rep.")
    per_sentence: int | Literal["all"] = option(1, "How many distinct examples to seek for a sentence, or all.")
    safety_distance: int = option(2, "Words on each side of an entity or an edit that are left out of account.")
    budget: int | None = option(None, "The most queries for a sentence, its clean prediction included.")
    seed: int = option(0, "Varies the order in which candidates are tried.")

    def __post_init__(self) -> None:
        require_one_of(self, "edit", get_args(EditKind))
        require_at_least(self, 0, "safety_distance", "seed")
        require_at_least(self, 1, "budget", *([] if self.per_sentence == "all" else ["per_sentence"]))

    @property
    def wanted(self) -> int:
        """Examples for a sentence."""
        return 1 << 40 if self.per_sentence == "all" else self.per_sentence
