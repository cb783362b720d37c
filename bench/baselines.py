"""ViBA without the engine: the authors' loop, and the obvious way to batch it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import torch

from structattack.engine.attacks import viba_rules as rules
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.victims.checkpoint import Checkpoint
from structattack.engine.victims.protocol import Plain

Words = list[str]
_GROUP = 64  # sentences whose candidates are sorted into batches together


class Verdict(NamedTuple):
    status: str
    examples: int


def sequential(words: Words, victim: Plain, options: AttackOptions) -> Verdict:
    """The paper's Algorithm 1 as its authors run it: one sentence a call, and both passes for each candidate."""
    tag = rules.tagger(victim, options)
    clean = tag(words)
    if clean is None:
        return Verdict("too_long", 0)
    status = "no_position" if set(clean) != {"O"} else "no_entity"
    tried, found = set(), set()
    for candidate in rules.candidates(words, clean, options):
        edited, masked, j = (
            candidate.tokens(words),
            candidate.masked(words, victim.mask_word),
            candidate.edit["position"],
        )
        if (key := (j, *edited, *masked)) in tried:
            continue
        tried.add(key)
        tags, masked_tags = tag(edited), tag(masked)
        if tags is None or masked_tags is None:
            status = "resisted" if status == "resisted" else "too_long"
            continue
        status = "resisted"
        far = rules.changes_far_word(clean, tags, candidate.edit, options.safety_distance, options.rules == "released")
        if far or tags[j] != masked_tags[j]:
            found.add(tuple(edited))
            if len(found) == options.wanted:
                break
    return Verdict("success" if found else status, len(found))


def exhaustive(
    sentences: Iterable[Words], tag: Callable[[list[Words]], list[Words | None]], mask: str, options: AttackOptions
) -> Iterator[Verdict]:
    """Tag every distinct candidate and mask variant in batches, then read the verdicts off the answers."""
    rest = iter(sentences)
    while group := list(islice(rest, _GROUP)):
        answers = dict(zip(map(tuple, group), tag(group), strict=True))
        lookup = Plain(lambda words, answers=answers: answers[tuple(words)], mask)  # type: ignore[misc]
        wanted = {
            tuple(variant): None
            for words in group
            for candidate in rules.candidates(words, rules.tagger(lookup, options)(words) or [], options)
            for variant in (candidate.tokens(words), candidate.masked(words, mask))
        }
        answers |= zip(wanted, tag([list(words) for words in wanted]), strict=True)
        yield from (sequential(words, lookup, options) for words in group)


class PaddedTagger:
    """Stock tokenizer and model, in batches of like length."""

    def __init__(self, checkpoint: Checkpoint, batch_tokens: int) -> None:
        self._model, self._vocabulary, self._batch_tokens = checkpoint.model, checkpoint.vocabulary, batch_tokens
        self.queries = self.tokens = 0

    @torch.inference_mode()
    def __call__(self, sentences: list[Words]) -> list[Words | None]:
        vocabulary = self._vocabulary
        encoded = vocabulary.tokenize_many(sentences)
        lengths = [len(inputs["input_ids"]) for inputs, _ in encoded]
        order = sorted((i for i, n in enumerate(lengths) if n <= vocabulary.max_length), key=lengths.__getitem__)
        tags: list[Words | None] = [None] * len(sentences)
        while order:
            width = lengths[order[-1]]
            rows = max(1, self._batch_tokens // width)
            batch, order = order[-rows:], order[:-rows]
            padding = [vocabulary.tokenizer.pad_token_id or 0]
            ids = torch.tensor([encoded[i][0]["input_ids"] + padding * (width - lengths[i]) for i in batch])
            mask = torch.arange(width) < torch.tensor([lengths[i] for i in batch])[:, None]
            logits = self._model(
                input_ids=ids.to(self._model.device), attention_mask=mask.to(self._model.device)
            ).logits
            for i, labels in zip(batch, logits.argmax(2).tolist(), strict=True):
                tags[i] = [vocabulary.labels[labels[first]] for first in encoded[i][1]]
                self.queries, self.tokens = self.queries + 1, self.tokens + lengths[i]
        return tags
