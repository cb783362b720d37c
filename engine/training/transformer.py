"""A Hugging Face encoder as a tagger to fine-tune. It reads words exactly as the victims do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError
from structattack.engine.models.base import BATCH_WORDS, evaluating
from structattack.engine.models.batch import IGNORE, length_buckets, pad
from structattack.engine.models.config import Task
from structattack.engine.models.layers import Dropout, summed_cross_entropy
from structattack.engine.models.vocabulary import set_tags, tags_of
from structattack.engine.victims.checkpoint import (
    load_config,
    load_pretrained,
    load_tokenizer,
    position_limit,
    quiet_transformers,
)
from structattack.engine.victims.locate import Location
from structattack.engine.victims.split_words import for_split_words, has_prefix_space_option
from structattack.engine.victims.vocabulary import Vocabulary
from structattack.kernels.precision import true_fp32


@dataclass(slots=True)
class Pieces:
    sentences: Sequence[Sentence]
    ids: Tensor  # [B, pieces]
    mask: Tensor  # [B, pieces]
    firsts: Tensor  # [B, words]: where each word's first piece is, 0 in the padding
    tags: Tensor  # [B, words], IGNORE in the padding


class TransformerTagger(nn.Module):
    """Has `check`, `batch`, `loss` and `predict` as the project's own models have them."""

    def __init__(self, model: Any, tokenizer: Any, task: Task) -> None:
        super().__init__()
        self.model, self.task = model, task
        labels = [model.config.id2label[index] for index in range(model.config.num_labels)]
        self.vocabulary = Vocabulary(tokenizer, labels, position_limit(model) or tokenizer.model_max_length, "")
        self._ids = {label: index for index, label in enumerate(labels)}
        for name, layer in list(model.named_modules()):
            if type(layer) is nn.Dropout:
                model.set_submodule(name, Dropout(layer.p).train(layer.training))

    def check(self, sentence: Sentence) -> None:
        self._tokenize([sentence])

    def lengths(self, sentences: list[list[str]]) -> list[int]:
        """In pieces, the special ones included."""
        return [len(inputs["input_ids"]) for inputs, _ in self.vocabulary.tokenize_many(sentences)]

    def mask_word(self) -> str:
        if (word := self.vocabulary.tokenizer.special_tokens_map.get("mask_token")) is None:
            raise UserError(f"the encoder {self.model.name_or_path} has no mask token, which this defence needs")
        return word

    def batch(self, sentences: Sequence[Sentence]) -> Pieces:
        ids, firsts = self._tokenize(sentences)
        tags = [[self._ids.get(tag, IGNORE) for tag in tags_of(sentence, self.task) or ()] for sentence in sentences]
        pieces, words, device = max(map(len, ids)), max(map(len, firsts)), self.model.device
        return Pieces(
            sentences=sentences,
            ids=pad(ids, pieces, self.vocabulary.tokenizer.pad_token_id or 0, device),
            mask=pad([[1] * len(row) for row in ids], pieces, 0, device),
            firsts=pad(firsts, words, 0, device),
            tags=pad(tags, words, IGNORE, device),
        )

    def forward(self, batch: Pieces) -> Tensor:
        """-> [B, words, labels]"""
        logits = self.model(input_ids=batch.ids, attention_mask=batch.mask).logits
        return logits.take_along_dim(batch.firsts[..., None], 1)

    def loss(self, batch: Pieces) -> Tensor:
        return summed_cross_entropy(self(batch), batch.tags)

    def predict(self, sentences: Sequence[Sequence[str]]) -> list[Sentence]:
        results = [Sentence(list(words)) for words in sentences]
        labels: dict[int, list[int]] = {}
        with true_fp32(), evaluating(self):
            lengths = self.lengths([result.tokens for result in results])
            for bucket in length_buckets(lengths, BATCH_WORDS, order=(i for i, it in enumerate(sentences) if it)):
                best = self(self.batch([results[index] for index in bucket])).argmax(2)
                labels.update(zip(bucket, best.tolist(), strict=True))
        for index, result in enumerate(results):
            set_tags(result, self.task, self.vocabulary.labels, labels.get(index, []))
        return results

    def save(self, folder: Path) -> None:
        with quiet_transformers():
            self.model.save_pretrained(folder)
            self.vocabulary.tokenizer.save_pretrained(folder)

    def _tokenize(self, sentences: Sequence[Sentence]) -> tuple[list[list[int]], list[list[int]]]:
        encoded = self.vocabulary.tokenize_many([sentence.tokens for sentence in sentences])
        ids, limit = [inputs["input_ids"] for inputs, _ in encoded], self.vocabulary.max_length
        for sentence, size in zip(sentences, map(len, ids), strict=True):
            if size > limit:
                raise UserError(f"{sentence.place}: {size} pieces, but the encoder takes {limit}; split the sentence")
        return ids, [firsts for _, firsts in encoded]


def load_encoder(location: Location, task: Task, sentences: Sequence[Sentence]) -> TransformerTagger:
    """A head that the checkpoint already has is kept if it knows every tag of `sentences`; otherwise it starts anew."""
    tags = {tag for sentence in sentences for tag in tags_of(sentence, task) or ()}
    if task == "ner":  # even if the data happens to lack one of them
        tags |= {"O", *(prefix + tag[1:] for tag in tags - {"O"} for prefix in "BI")}
    config = load_config(location)
    if new_head := not tags <= set(config.id2label.values()):
        config.id2label = dict(enumerate(sorted(tags, key=lambda tag: (tag != "O", tag))))
        config.label2id = {tag: index for index, tag in config.id2label.items()}
    kind = "AutoModelForTokenClassification"
    model, report = load_pretrained(kind, location, None, config=config, ignore_mismatched_sizes=True)
    tokenizer = load_tokenizer(location.name, location.revision, None)
    if for_split_words(tokenizer) is not tokenizer and has_prefix_space_option(tokenizer.backend_tokenizer):
        # Given this way, the option is saved with the tokenizer.
        tokenizer = load_tokenizer(location.name, location.revision, None, add_prefix_space=True)
    random = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    if lacking := sorted(name for name in random if name.startswith(f"{model.base_model_prefix}.")):
        raise UserError(f"the encoder {location.name} lacks {len(lacking)} of its weights, such as {lacking[0]}")
    if new_head and isinstance(head := getattr(model, "classifier", None), nn.Linear):
        nn.init.normal_(head.weight, std=getattr(config, "initializer_range", 0.02))
        nn.init.zeros_(head.bias)
    return TransformerTagger(model, for_split_words(tokenizer), task)
