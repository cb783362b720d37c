"""A masked language model that proposes words."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from structattack.engine.scoring.encoding import batches
from structattack.engine.victims.language_models import load_language_model
from structattack.engine.victims.lexicon import Lexicon
from structattack.engine.victims.locate import Location
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.split_words import for_split_words
from structattack.kernels.precision import true_fp32

_FILLS, RANKED = 50, 100
CONTEXT = 24  # words on each side of a mask
_CPU_STRETCH = 1.1  # a batch's longest row over its shortest: on a CPU, padding costs more than small batches do

Gap = tuple[Sequence[str | None], int]  # a sentence, with None for any other masked word, and the word to fill


def piece_texts(tokenizer: Any) -> list[str]:
    return [text.strip() for text in tokenizer.backend_tokenizer.decode_batch([[i] for i in range(len(tokenizer))])]


def whole_words(tokenizer: Any, lexicon: Lexicon) -> dict[int, str]:
    """The pieces that, as words by themselves, are encoded as those very pieces."""
    words = {number: text for number, text in enumerate(piece_texts(tokenizer)) if text.isalpha()}
    _, pieces, first = lexicon.encode(list(words.values()))
    return {n: words[n] for i, n in enumerate(words) if first[i + 1] - first[i] == 1 and pieces[first[i]] == n}


class Filler:
    gives = frozenset({"fills", "ranked"})

    def __init__(self, model: Any, tokenizer: Any, limit: int) -> None:
        self._model, self._limit = model, limit
        tokenizer = for_split_words(tokenizer)
        self._lexicon, self._mask = Lexicon(tokenizer), tokenizer.mask_token
        whole = whole_words(tokenizer, self._lexicon)
        self._whole, self.words = torch.tensor(list(whole), device=model.device), list(whole.values())

    def fills(self, gaps: Sequence[Gap]) -> list[list[str]]:
        return [[word for word, _ in ranked[:_FILLS]] for ranked in self.ranked(gaps)]

    @true_fp32()
    def ranked(self, gaps: Sequence[Gap]) -> list[list[tuple[str, float]]]:
        """For each gap, the likeliest whole words to stand there, best first, with their probabilities."""
        distinct: dict[Gap, int] = {}  # RockNER's variants of a short sentence often start alike
        places = [distinct.setdefault((tuple(words), at), len(distinct)) for words, at in gaps]
        rows, masks = zip(*(self._masked(words, at) for words, at in distinct), strict=True)
        found: list[list[tuple[str, float]]] = [[] for _ in distinct]
        for bucket, ids, mask in self._batches(rows):
            wanted = torch.arange(len(bucket)), torch.tensor([masks[row] for row in bucket])

            def keep_masks(module: nn.Module, inputs: Any, output: Any, wanted: Any = wanted) -> None:
                """The vocabulary's projection is a third of the work, and only the mask needs it."""
                output.last_hidden_state = output.last_hidden_state[wanted][:, None]

            with self._model.base_model.register_forward_hook(keep_masks):
                logits = self._model(input_ids=ids, attention_mask=mask).logits[:, 0]
            best = logits[:, self._whole].topk(min(RANKED, len(self.words)))
            probabilities = (best.values - logits.logsumexp(1, keepdim=True)).exp().tolist()
            for row, numbers, shares in zip(bucket, best.indices.tolist(), probabilities, strict=True):
                found[row] = [(self.words[number], share) for number, share in zip(numbers, shares, strict=True)]
        return [found[place] for place in places]

    def _batches(self, rows: Sequence[list[int]]) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        stretch = _CPU_STRETCH if self._model.device.type == "cpu" else self._limit
        left = sorted((row for row, ids in enumerate(rows) if ids), key=lambda row: len(rows[row]))
        while left:
            count = bisect_right(left, stretch * len(rows[left[0]]), key=lambda row: len(rows[row]))
            for bucket, ids, mask in batches(self._model, [rows[row] for row in left[:count]]):
                yield [left[i] for i in bucket], ids, mask
            del left[:count]

    def _masked(self, words: Sequence[str | None], at: int) -> tuple[list[int], int]:
        """The ids, or none if even the nearest words are too long, and where the mask is."""
        before, lexicon = words[max(at - CONTEXT, 0) : at], self._lexicon
        near = [*before, None, *words[at + 1 : at + 1 + CONTEXT]]
        _, pieces, first = lexicon.encode([self._mask if word is None else word for word in near])
        ids = [*lexicon.opening, *pieces[: first[-1]].tolist(), *lexicon.closing]
        return ids if len(ids) <= self._limit else [], len(lexicon.opening) + int(first[len(before)])


def load_filler(location: Location, options: VictimOptions) -> Filler:
    return Filler(*load_language_model("AutoModelForMaskedLM", location, options))
