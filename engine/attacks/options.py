"""Which attack to run, and how far."""

from dataclasses import dataclass, fields
from typing import Literal, get_args

from structattack.engine.errors import UserError
from structattack.engine.option import flag, option, require_at_least, require_one_of

EditKind = Literal["insert", "replace"]
Rules = Literal["paper", "released"]
Level = Literal["entity", "context", "full"]

BUILT_IN = ("viba", "rockner", "clare", "fgsm", "substitute", "seq2seq", "random")
# The roles of the models that stand beside a victim.
REFERENCES = ("reference B", "reference C")
TAGGER, FILLER, FLUENCY, MEANING = "POS tagger", "masked LM", "fluency model", "meaning model"
ATTACKER, GAZETTEER, ENCODER, LIKELIHOOD = "attacker", "gazetteer", "similarity model", "victim's probabilities"
DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_REWRITING = ("seq2seq", "random")
_ON_STRUCTURE = ("fgsm", "substitute", *_REWRITING)
_ONLY_FOR: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("edit", "rules"), ("viba",)),
    **dict.fromkeys(("level", "gazetteer"), ("rockner",)),
    **dict.fromkeys(("references", "fluency_model", "meaning_model", "meaning_layer"), _ON_STRUCTURE),
    **dict.fromkeys(("samples", "max_perplexity_ratio", "min_bertscore", "max_length_change"), _REWRITING),
    "safety_distance": ("viba", "rockner", "clare"),
    "masked_lm": ("rockner", "clare", "substitute"),
    "pos_tagger": ("substitute",),
    "changed_share": ("substitute", "random"),
    "attacker": ("seq2seq",),
    "step": ("fgsm",),
}


@dataclass(frozen=True)
class AttackOptions:
    attack: str = option("viba", f"{', '.join(BUILT_IN)}, or module:object for an attack of your own.")
    edit: EditKind = option("insert", "insert is ViBA; replace is ViBA-rep.")
    rules: Rules = option("paper", "viba: judge as the paper says, or more loosely, as its released code does.")
    per_sentence: int | Literal["all"] = option(1, "How many distinct examples to seek for a sentence, or all.")
    safety_distance: int = option(2, "Words on each side of an entity or an edit that are left out of account.")
    budget: int | None = option(None, "The most queries for a sentence, its clean prediction included.")
    seed: int = option(0, "Varies the order in which candidates are tried.")
    level: Level = option("full", "rockner: replace the entities, words of their context, or both.")
    gazetteer: str | None = option(None, "rockner: the new names, as lines of NAME<tab>TYPE or a labelled corpus.")
    similarity_model: str | None = option(None, "A sentence encoder, to score every example. clare has a default.")
    references: tuple[str, str] | None = option(None, "Two parsers or taggers, B and C, named as victims are.")
    step: float | None = option(None, "fgsm: the length of a sentence's step, in mean word-vector lengths.")
    pos_tagger: str | None = option(None, "substitute: the tagger that checks each new word's part of speech.")
    masked_lm: str = option("distilbert/distilroberta-base", "rockner, clare and substitute: proposes words.")
    changed_share: float = option(0.15, "The share of words to change: substitute's most, random's mean.")
    attacker: str | None = option(None, "seq2seq: a folder that `structattack train-attacker` wrote.")
    samples: int = option(1, "seq2seq and random: write this many sentences for each, and keep the best.")
    max_perplexity_ratio: float = option(1.25, "seq2seq and random: a success's perplexity over its original's.")
    min_bertscore: float = option(0.9, "seq2seq and random: the least BERTScore of a success.")
    max_length_change: float = option(0.25, "seq2seq and random: as a share of the words; one word is always allowed.")
    fluency_model: str = option("openai-community/gpt2", "For parsers and taggers: the model for perplexity, or none.")
    meaning_model: str = option("FacebookAI/roberta-large", "Likewise, the model for BERTScore, or none.")
    meaning_layer: int | None = option(None, "BERTScore's layer; by default its authors' choice for the model.")

    def __post_init__(self) -> None:
        require_one_of(self, "edit", get_args(EditKind))
        require_one_of(self, "rules", get_args(Rules))
        require_one_of(self, "level", get_args(Level))
        require_at_least(self, 0, "safety_distance", "seed", "step", "changed_share")
        require_at_least(self, 0, "max_perplexity_ratio", "min_bertscore", "max_length_change")
        require_at_least(self, 1, "meaning_layer", "samples")
        for field in fields(self):
            attacks = _ONLY_FOR.get(field.name, (self.attack,))
            if self.attack in BUILT_IN and self.attack not in attacks and getattr(self, field.name) != field.default:
                raise UserError(f"{flag(field.name)} is for --attack {' or '.join(attacks)}, not {self.attack}.")
        require_at_least(self, 1, "budget", *([] if self.per_sentence == "all" else ["per_sentence"]))

    @property
    def wanted(self) -> int:
        """Examples for a sentence."""
        return 1 << 40 if self.per_sentence == "all" else self.per_sentence

    @property
    def on_structure(self) -> bool:
        """Whether the victim is a parser or a POS tagger."""
        return self.attack in _ON_STRUCTURE

    @property
    def has_victim(self) -> bool:
        """Without references to judge it by, a generator only writes."""
        return self.attack != "seq2seq" or bool(self.references)

    @property
    def roles(self) -> dict[str, str]:
        """The names of the models beside the victim that the search uses."""
        named = dict(zip(REFERENCES, self.references or (), strict=False))
        if self.attack == "substitute":
            named |= {TAGGER: self.pos_tagger or "none", FILLER: self.masked_lm}
        if self.attack == "clare" or (self.attack == "rockner" and self.level != "entity"):
            named[FILLER] = self.masked_lm
        named[GAZETTEER] = self.gazetteer or "none"
        if self.attack == "clare":
            named[ENCODER] = self.similarity_model or DEFAULT_ENCODER
        if self.attack == "seq2seq":
            named[ATTACKER] = self.attacker or "none"
        if self.on_structure and self.has_victim:
            named |= {FLUENCY: self.fluency_model, MEANING: self.meaning_model}
        return {role: name for role, name in named.items() if name != "none"}

    @property
    def beside(self) -> dict[str, str]:
        """The roles, and the encoder that scores the examples of any attack."""
        name = self.similarity_model or "none"
        return self.roles | ({} if name == "none" else {ENCODER: name})
