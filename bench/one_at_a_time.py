"""RockNER and CLARE without the engine: stock transformers, fp32, one sentence a call, and nothing left unasked."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from structattack.engine.attacks import clare, rockner
from structattack.engine.attacks.baseline import row_random
from structattack.engine.attacks.options import ENCODER, FILLER, AttackOptions
from structattack.engine.attacks.results import apply_edits, carry_tags
from structattack.engine.data.edits import Edit
from structattack.engine.data.gazetteer import Gazetteer
from structattack.engine.victims.checkpoint import load_checkpoint, load_pretrained, load_tokenizer
from structattack.engine.victims.filler import CONTEXT, RANKED, whole_words
from structattack.engine.victims.lexicon import Lexicon
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.vocabulary import Vocabulary, for_split_words


class Verdict(NamedTuple):
    status: str
    tokens: list[str] | None = None  # of the example


def _stock(kind: str, name: str) -> tuple[Any, Any]:
    location, options = locate(name), VictimOptions()
    return load_pretrained(kind, location, options)[0].eval(), load_tokenizer(location.name, location.revision, options)


class OneAtATime:
    def __init__(self, victim: VictimOptions, options: AttackOptions) -> None:
        self._options, roles = options, options.roles
        self._victim = load_checkpoint(locate(victim.victim), victim)
        self._predict = self._victim.vocabulary.plain(self._victim.forward).predict
        if options.gazetteer:
            self._gazetteer = Gazetteer(Path(options.gazetteer))
        if FILLER in roles:
            self._filler, tokenizer = _stock("AutoModelForMaskedLM", roles[FILLER])
            self._pieces = Vocabulary(for_split_words(tokenizer), [], 0, tokenizer.mask_token)
            whole = whole_words(self._pieces.tokenizer, Lexicon(self._pieces.tokenizer))
            self._whole, self._words = torch.tensor(list(whole)), list(whole.values())
        if options.attack == "clare":
            self._encoder, self._tokenizer = _stock("AutoModel", roles[ENCODER])

    @torch.inference_mode()
    def __call__(self, index: int, words: list[str]) -> Verdict:
        clean = self._predict(words)
        if clean is None or set(clean) == {"O"}:
            return Verdict("no_entity" if clean else "too_long")
        return self._clare(words, clean) if self._options.attack == "clare" else self._rockner(index, words, clean)

    def _rockner(self, index: int, words: list[str], clean: list[str]) -> Verdict:
        rng, level = row_random(self._options.seed, index), self._options.level
        names: list[Edit] = []
        if level != "context":
            names = rockner.renamed(clean, self._gazetteer.names(rockner.name_draws(words, clean, rng)))
        tries = []
        for variant in rockner.draw_variants(words, clean, rng) if level != "entity" else []:
            filled: list[Edit] = []
            for at, number in variant:
                ranked = self._ranked(*rockner.next_gap(words, clean, names, variant, filled))
                filled.append(rockner.pick_fill(words, at, number, ranked))
            tries.append(names + filled)
        verdict, most = Verdict("too_long" if tries or names else "no_position"), -1
        for edits in tries or [names] * bool(names):
            damage = self._damage(words, clean, edits)
            if damage is not None and damage > most:
                verdict, most = Verdict("success", apply_edits(words, edits)) if damage else Verdict("resisted"), damage
        return verdict

    def _clare(self, words: list[str], clean: list[str]) -> Verdict:
        scores = self._scores(words)
        assert scores is not None
        labels = [self._victim.vocabulary.labels[label] for label in scores.argmax(1).tolist()]
        floor, harmful, fits = -float(scores.amax(1).sum()), [], False
        for slot in clare.find_slots(words, clean):
            actions = list(clare.actions_at(words, slot, self._ranked(*slot.gap(words))))
            before = self._vector(actions[0].windows(words)[0]) if actions else torch.empty(0)
            for action in actions:
                edited = apply_edits(words, action.edits)
                fits = fits or self._fits(edited)
                similar = before @ self._vector(action.windows(words)[1]) >= clare.LEAST_COSINE
                if similar and (scores := self._scores(edited)) is not None:
                    wanted = list(map(self._victim.vocabulary.labels.index, carry_tags(labels, action.edits)))
                    harmful.append((-float(scores[range(len(edited)), wanted].sum()), action))
        edits: list[Edit] = []
        taken: set[int] = set()
        for surprisal, action in sorted(harmful, key=lambda pair: -pair[0]):
            if surprisal > floor and not taken & action.slot.places:
                damage = self._damage(words, clean, edits + action.edits)
                if damage is not None:
                    edits, taken = edits + action.edits, taken | action.slot.places
                if damage:
                    return Verdict("success", apply_edits(words, edits))
        return Verdict("resisted" if fits else "too_long")

    def _damage(self, words: list[str], clean: list[str], edits: list[Edit]) -> int | None:
        tags = self._predict(apply_edits(words, edits))
        return None if tags is None else sum(a != b for a, b in zip(tags, carry_tags(clean, edits), strict=True))

    def _fits(self, words: list[str]) -> bool:
        vocabulary = self._victim.vocabulary
        return len(vocabulary.tokenize(words)[0]["input_ids"]) <= vocabulary.max_length

    def _scores(self, words: list[str]) -> Tensor | None:
        """The victim's log probabilities [words, labels]."""
        inputs, firsts = self._victim.vocabulary.tokenize(words)
        fits = len(inputs["input_ids"]) <= self._victim.vocabulary.max_length
        return self._victim.forward(inputs)[firsts].double().log_softmax(1) if fits else None

    def _ranked(self, words: list[str | None], at: int) -> list[tuple[str, float]]:
        low, mask = max(at - CONTEXT, 0), self._pieces.mask_word
        inputs, firsts = self._pieces.tokenize([mask if it is None else it for it in words[low : at + 1 + CONTEXT]])
        logits = self._filler(input_ids=torch.tensor([inputs["input_ids"]])).logits[0, firsts[at - low]]
        best = logits[self._whole].topk(RANKED).indices
        probabilities = logits.softmax(0)[self._whole][best]
        return list(zip([self._words[i] for i in best.tolist()], probabilities.tolist(), strict=True))

    def _vector(self, text: str) -> Tensor:
        states = self._encoder(**self._tokenizer(text, return_tensors="pt")).last_hidden_state
        return F.normalize(states[0].mean(0), dim=0)
