"""The frozen masked LM inside the default attacker."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from structattack.engine.errors import UserError
from structattack.engine.scoring.encoding import batches
from structattack.engine.victims.filler import piece_texts, whole_words
from structattack.engine.victims.language_models import load_stock, speed_up
from structattack.engine.victims.lexicon import Lexicon
from structattack.engine.victims.locate import Location
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.split_words import for_split_words
from structattack.kernels.precision import full_products

# Beside the given words, it may write those of the vocabulary's first and commonest that are too long to be fragments.
# Words that a victim never saw in training are among its chief weaknesses.
_WORDS, _LETTERS = 14_000, 5
_MARKS = frozenset([*".,;:!?-()\"'/&", "...", "--", "，", "。", "、"])


class MaskedLM:
    def __init__(self, location: Location, words: list[str], options: VictimOptions, dtype: torch.dtype) -> None:
        self._model, tokenizer, self._limit = load_stock("AutoModelForMaskedLM", location, options)
        tokenizer = for_split_words(tokenizer)
        self._lexicon, self._mask = Lexicon(tokenizer), tokenizer.mask_token
        head = self._model.get_output_embeddings()
        if head is None or head.in_features != self._model.config.hidden_size:
            raise UserError(f"The head of {location.name} is not as wide as its layers. Choose another --masked-lm.")
        allowed = {word.lower() if getattr(tokenizer, "do_lower_case", False) else word for word in words}
        whole = enumerate(whole_words(tokenizer, self._lexicon).items())
        written = {n: word for rank, (n, word) in whole if word in allowed or (rank < _WORDS and len(word) >= _LETTERS)}
        written |= {number: text for number, text in enumerate(piece_texts(tokenizer)) if text in _MARKS}
        self.words, rows = list(written.values()), list(written)
        self.vectors = head.weight[rows] - head.weight[rows].mean(0)
        self.biases = head.weight.new_zeros(len(rows)) if head.bias is None else head.bias[rows].detach()
        name = next(name for name, module in self._model.named_modules() if module is head)
        self._model.set_submodule(name, nn.Identity())  # so its "logits" are the states that the head would read
        speed_up(self._model, tokenizer, dtype)

    def fits(self, words: list[str]) -> bool:
        """Even with a mask in every gap."""
        return len(self._lexicon.encode(words)[1]) + len(words) < self._limit

    def read(self, sentences: Sequence[list[str]]) -> Tensor:
        rows, starts = zip(*map(self._encode, sentences), strict=True)
        places = [[0, *first, len(row) - 1] for row, first in zip(rows, starts, strict=True)]
        return nn.utils.rnn.pad_sequence(self._states(list(rows), places, inner=True), batch_first=True)

    def guess(self, templates: Sequence[Sequence[str | None]]) -> Tensor:
        distinct = {tuple(template): None for template in templates if None in template}
        rows, places = [], []
        for template in distinct:
            row, first = self._encode([self._mask if word is None else word for word in template])
            rows.append(row)
            places.append([start for start, word in zip(first, template, strict=True) if word is None])
        states = dict(zip(distinct, self._states(rows, places, inner=False), strict=True))
        return torch.cat([self.vectors[:0], *(states[tuple(template)] for template in templates if None in template)])

    def _encode(self, words: list[str]) -> tuple[list[int], list[int]]:
        """The ids, and where each word starts."""
        lexicon = self._lexicon
        _, pieces, first = lexicon.encode(words)
        ids = [*lexicon.opening, *pieces[: first[-1]].tolist(), *lexicon.closing]
        return ids, np.add(first[:-1], len(lexicon.opening)).tolist()

    @torch.no_grad()
    @full_products()
    def _states(self, rows: list[list[int]], places: list[list[int]], inner: bool) -> list[Tensor]:
        """A layer two thirds of the way up knows more of the syntax than the last."""
        found: dict[int, Any] = {}
        with torch.autocast(self.vectors.device.type, enabled=False):
            for bucket, ids, mask in batches(self._model, rows):
                output = self._model(input_ids=ids, attention_mask=mask, output_hidden_states=inner)
                states = output.hidden_states[len(output.hidden_states) * 2 // 3] if inner else output.logits
                found |= {row: state[places[row]] for row, state in zip(bucket, states, strict=True)}
        return [found[row] for row in range(len(rows))]
