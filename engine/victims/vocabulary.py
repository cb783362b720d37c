"""How a neural victim reads words and names its outputs: tokenizer, labels, length limit and mask."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from structattack.engine.data.schemes import is_entity_tag
from structattack.engine.errors import UserError
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.protocol import Plain
from structattack.engine.victims.split_words import for_split_words

_PLACEHOLDER = 100_000  # a tokenizer that states a longer limit has none
_USUAL_LIMIT = 512

Forward = Callable[[dict[str, list[int]]], Tensor]  # one sentence's inputs to its logits [tokens, labels]


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: Any
    labels: list[str]
    max_length: int  # in tokens, the special ones included
    mask_word: str

    def tokenize(self, words: list[str]) -> tuple[dict[str, list[int]], list[int]]:
        """The stock tokenizer's inputs for one sentence, and each word's first piece."""
        return self.tokenize_many([words])[0]

    def tokenize_many(self, sentences: list[list[str]]) -> list[tuple[dict[str, list[int]], list[int]]]:
        if not sentences:
            return []
        batch = self.tokenizer(sentences, is_split_into_words=True, verbose=False)
        encoded = []
        for row, words in enumerate(sentences):
            owners = batch.word_ids(row)
            firsts = [i for i, word in enumerate(owners) if word is not None and (i == 0 or owners[i - 1] != word)]
            if len(firsts) < len(words):
                present = set(owners)
                unknown = self.tokenizer.special_tokens_map["unk_token"]
                encoded.append(self.tokenize([word if i in present else unknown for i, word in enumerate(words)]))
            else:
                encoded.append(({name: values[row] for name, values in batch.items()}, firsts))
        return encoded

    def plain(self, forward: Forward) -> Plain:
        def labels(words: list[str]) -> list[str] | None:
            inputs, firsts = self.tokenize(words)
            if len(inputs["input_ids"]) > self.max_length:
                return None
            logits = forward(inputs)[firsts].cpu()
            if not logits.amax(1).isfinite().all():
                raise FloatingPointError("the victim's output is not finite")
            return [self.labels[label] for label in logits.argmax(1).tolist()]

        return Plain(labels, self.mask_word)


def read_vocabulary(tokenizer: Any, labels: list[str] | None, limit: int | None, options: VictimOptions) -> Vocabulary:
    """`labels` and `limit` are what the model states. The tokenizer becomes ours to change."""
    tokenizer = for_split_words(tokenizer)
    if limit is None:
        limit = tokenizer.model_max_length if tokenizer.model_max_length < _PLACEHOLDER else None
    elif options.max_length and options.max_length > limit:
        raise UserError(f"--max-length {options.max_length} is more than the {limit} tokens that the victim takes.")
    max_length = options.max_length or limit or _USUAL_LIMIT
    return Vocabulary(tokenizer, _labels(labels, options), max_length, _mask_word(tokenizer, options))


def _labels(stated: list[str] | None, options: VictimOptions) -> list[str]:
    how = "Name them in output order with --labels O,B-PER,I-PER,..."
    labels = [label.strip() for label in options.labels.split(",")] if options.labels else stated
    if labels is None:
        raise UserError(f"{options.victim} has no config.json with id2label beside it. {how}")
    if stated and len(labels) != len(stated):
        raise UserError(f"--labels names {len(labels)} labels, and {options.victim} has {len(stated)}.")
    strange = [label for label in labels if not is_entity_tag(label)]
    if options.task != "pos" and (strange or "O" not in labels):
        fault = f"{', '.join(strange[:4])} are not entity tags" if strange else "O is not among them"
        raise UserError(f"The labels of {options.victim} do not describe entities: {fault}. {how}")
    return labels


def _mask_word(tokenizer: Any, options: VictimOptions) -> str:
    specials = tokenizer.special_tokens_map
    word = options.mask_token or specials.get("mask_token") or specials.get("unk_token")
    if word is None:
        raise UserError(f"{options.victim} has neither a mask nor an unknown token. Name one with --mask-token.")
    pieces = tokenizer.backend_tokenizer.encode([word], is_pretokenized=True, add_special_tokens=False).tokens
    if len(pieces) != 1:
        raise UserError(f"The mask must be one token, and {word!r} is {pieces}. Name another with --mask-token.")
    return word
