"""The paper's attacker: a BiLSTM encoder and an LSTM decoder with attention, over whole words."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from structattack.engine.models.batch import IGNORE, pad
from structattack.engine.models.generator import Choices, Generator, Words, draw, uniforms
from structattack.engine.models.layers import BiLSTM, Dropout, lookup
from structattack.kernels.precision import full_products

_END, _UNKNOWN, _MASK = range(3)  # the end is also the decoder's first input
_FIRST_WORD = 3
_WORD_DIM = 100
_MASKING, _DROPOUT = 0.1, 0.5
_MOST_WORDS = 500


class Trace(NamedTuple):
    sources: Tensor  # [B, T], each closed by the end and padded with IGNORE
    outputs: Tensor  # [N, T'], likewise


class Seq2Seq(Generator):
    unknown = "UNK"

    def __init__(self, words: Words, hidden: int, layers: int) -> None:
        super().__init__()
        self._words = ["", self.unknown, "", *words]
        self._ids = {word: number for number, word in enumerate(words, _FIRST_WORD)}
        half = -(-hidden // 2)
        self.embedding = nn.Parameter(torch.randn(len(self._words), _WORD_DIM))
        self.encoder = BiLSTM(_WORD_DIM, half, layers, 0.0)
        self.noise = Dropout(_DROPOUT)
        self.decoder = nn.LSTM(_WORD_DIM, hidden, layers, batch_first=True)
        self.keys = nn.Linear(2 * half, hidden, bias=False)
        self.merge = nn.Linear(2 * half + hidden, hidden)
        self.output = nn.Linear(hidden, len(self._words))

    def fits(self, words: Words) -> bool:
        return len(words) <= _MOST_WORDS

    @torch.no_grad()
    @full_products()
    def sample(
        self, sources: Sequence[Words], seeds: Sequence[int], count: int, first_is_best: bool
    ) -> tuple[list[Words], Trace]:
        ids = self._encode(sources)
        memory = self._remember(ids)
        limits = [len(words) * 3 // 2 + 3 for words in sources]
        numbers = uniforms(seeds, [(count, limit) for limit in limits], max(limits), first_is_best).to(self.device)
        last = torch.tensor(limits, device=self.device).repeat_interleave(count) - 1
        outputs = torch.full(numbers.shape, IGNORE, device=self.device)
        live = torch.arange(len(outputs), device=self.device)
        previous, state = torch.full_like(live, _END), None
        for step in range(max(limits)):
            queries, state = self.decoder(lookup(self.embedding, previous[:, None]), state)
            attended = self._attend(queries, *(part[live // count] for part in memory))[:, 0]
            previous = draw(self._scores(attended, torch.full_like(live, step)), numbers[live, step])
            outputs[live, step] = previous
            going = (previous != _END) & (step < last[live])
            live, previous, state = live[going], previous[going], tuple(part[:, going] for part in state)
            if not len(live):
                break
        written = [[self._words[word] for word in row if word > _END] for row in outputs.tolist()]
        return written, Trace(ids, outputs)

    def forward(self, trace: Trace) -> list[Choices]:
        count = len(trace.outputs) // len(trace.sources)
        memory = [part.repeat_interleave(count, 0) for part in self._remember(trace.sources)]
        return [self._follow(trace.outputs, memory)]

    def denoising_loss(self, sentences: Sequence[Words]) -> Tensor:
        ids = self._encode(sentences)
        masked = (torch.rand(ids.shape, device=self.device) < _MASKING) & (ids > _END)
        choices = self._follow(ids, self._remember(ids.masked_fill(masked, _MASK), noisy=True))
        return F.nll_loss(choices.log_probs, choices.chosen)

    def _encode(self, sentences: Sequence[Words]) -> Tensor:
        rows = [[*(self._ids.get(word, _UNKNOWN) for word in words), _END] for words in sentences]
        return pad(rows, max(map(len, rows)), IGNORE, self.device)

    def _remember(self, ids: Tensor, noisy: bool = False) -> list[Tensor]:
        """The encoder's states, their keys, and where the padding is."""
        padding = ids == IGNORE
        states = self.encoder(lookup(self.embedding, ids.clamp(min=0)), (~padding).sum(1))
        return [self.noise(states) if noisy else states, self.keys(states), padding]

    def _attend(self, queries: Tensor, states: Tensor, keys: Tensor, padding: Tensor) -> Tensor:
        weights = (queries @ keys.transpose(1, 2)).masked_fill(padding[:, None], -torch.inf).softmax(2)
        return torch.cat([weights @ states, queries], 2)

    def _scores(self, attended: Tensor, steps: Tensor) -> Tensor:
        logits = self.output(self.merge(attended).tanh()).float()
        logits[:, _MASK] = -1e4
        logits[:, _END] -= 1e4 * (steps == 0)
        return logits.log_softmax(1)

    def _follow(self, outputs: Tensor, memory: list[Tensor]) -> Choices:
        inputs = F.pad(outputs[:, :-1].clamp(min=0), (1, 0), value=_END)
        attended = self._attend(self.decoder(lookup(self.embedding, inputs))[0], *memory)
        sample, step = (outputs != IGNORE).nonzero(as_tuple=True)
        scores = self._scores(lookup(attended.flatten(0, 1), sample * outputs.shape[1] + step), step)
        return Choices(scores, outputs[sample, step], sample, torch.zeros_like(step))
