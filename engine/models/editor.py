"""The default attacker. It keeps, deletes or replaces each word and may insert one in each gap; a frozen masked LM then
proposes the new words, and a learnt head shifts its preferences.

Copying is built in, so rare words survive. All decisions of a kind are made at once, so a sentence costs two passes.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from structattack.engine.models.batch import IGNORE, pad
from structattack.engine.models.generator import Choices, Generator, Words, draw, uniforms
from structattack.engine.models.layers import BiLSTM, lookup
from structattack.kernels.precision import full_products

KEEP, DELETE, REPLACE = range(3)
_NOISE = 0.05  # the share of words that pretraining drops, adds and swaps, each
_EXPLORATION = 0.12  # label smoothing, which leaves every edit a chance on clean text
_LENGTHS = 48
SHORT = 8  # words
_BIAS_GAIN = 40.0  # a word's own bias must be able to move several nats in a few hundred steps
_BARRED = -1e4


class Cloze(Protocol):
    """A frozen masked LM."""

    words: Words  # what may be written
    vectors: Tensor  # [words, width]: with `biases`, from a mask's state to the words' logits
    biases: Tensor

    def fits(self, words: Words) -> bool: ...

    def read(self, sentences: Sequence[Words]) -> Tensor:
        """[B, longest + 2, width]: the start token, each word, the end token."""

    def guess(self, templates: Sequence[Sequence[str | None]]) -> Tensor:
        """[masks, width]: the states at the Nones, in order."""


class Trace(NamedTuple):
    """B sources of up to T words, N samples and F new words."""

    features: Tensor  # [B, T + 2, width]
    lengths: Tensor  # [B]
    ops: Tensor  # [N, T]
    inserts: Tensor  # [N, T + 1]: 1 to insert before that word
    slots: Tensor  # [F, 3]: the sample, the position, and 1 for a replacement
    states: Tensor  # [F, width]
    barred: Tensor  # [F]: the spelling of the word that is replaced, or -1
    fills: Tensor  # [F]


class _Head(nn.Module):
    """An MLP for short sentences and another for long ones. An edit moves a short sentence's perplexity far more, so
    their best edits differ, and with shared weights the short ones' lessons drown the others'."""

    def __init__(self, inputs: int, size: int, outputs: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(inputs, 2 * size), nn.Linear(2 * size, outputs, bias=False)

    def forward(self, inputs: Tensor, long: Tensor) -> Tensor:
        """`long` is 0 or 1, and broadcasts over the inputs."""
        gates = torch.stack([1 - long, long], -1).repeat_interleave(self.output.in_features // 2, -1)
        return self.output(F.gelu(self.hidden(inputs)) * gates).float()


class Editor(Generator):
    thresholds = (0.5, 0.5)  # in one pass, an edit is made if its chance is above this: in a short sentence, in a long

    def __init__(self, cloze: Cloze, hidden: int, layers: int) -> None:
        super().__init__()
        width, size = cloze.vectors.shape[1], 2 * hidden
        self._cloze = cloze
        self._spelling = {word: number for number, word in enumerate(cloze.words)}
        self._spellings = torch.tensor([self._spelling[word] for word in cloze.words], device=cloze.vectors.device)
        self.narrow = nn.Sequential(nn.LayerNorm(width, elementwise_affine=False), nn.Linear(width, size))
        self.length = nn.Embedding(_LENGTHS, size)
        self.context = BiLSTM(size, hidden, layers, 0.0)
        self.op, self.insert = _Head(size, size, 3), _Head(2 * size, size, 2)
        self.shift = _Head(width + 2 * size + 1, size, width + 1)  # of a mask's state, and of its scale
        self.bias = nn.Parameter(torch.zeros(2, len(cloze.words)))
        for weight in (self.length.weight, self.shift.output.weight):
            nn.init.zeros_(weight)

    def fits(self, words: Words) -> bool:
        return self._cloze.fits(words)

    @torch.no_grad()
    @full_products()
    def sample(
        self, sources: Sequence[Words], seeds: Sequence[int], count: int, first_is_best: bool
    ) -> tuple[list[Words], Trace]:
        features, lengths = self._read(sources)
        context, op_scores, insert_scores = self._plan(features, lengths)
        shapes = [(count, len(words) + 1, 4) for words in sources]
        numbers = uniforms(seeds, shapes, insert_scores.shape[1], first_is_best).to(self.device)
        ops = draw(op_scores.repeat_interleave(count, 0), numbers[:, :-1, 0])
        inserts = draw(insert_scores.repeat_interleave(count, 0), numbers[..., 1])
        if first_is_best:
            ops[::count], inserts[::count] = self._likeliest(op_scores, insert_scores, lengths)

        templates, slots, barred = [], [], []
        for sample, (op, insert) in enumerate(zip(ops.tolist(), inserts.tolist(), strict=True)):
            words = sources[sample // count]
            template: list[str | None] = []
            for at, word in enumerate([*words, None]):
                if insert[at]:
                    template.append(None)
                    slots.append((sample, at, 0))
                    barred.append(-1)
                if word is not None and op[at] == REPLACE:
                    template.append(None)
                    slots.append((sample, at, 1))
                    barred.append(self._spelling.get(word, -1))
                elif word is not None and op[at] == KEEP:
                    template.append(word)
            templates.append(template)
        places = torch.tensor(slots, dtype=torch.long, device=self.device).view(-1, 3)
        states, bars = self._cloze.guess(templates), torch.tensor(barred, dtype=torch.long, device=self.device)
        scores = self._word_scores(context, lengths, count, places, states, bars)
        fills = draw(scores, numbers[places[:, 0], places[:, 1], 2 + places[:, 2]])

        new = (self._cloze.words[fill] for fill in fills.tolist())
        written = [[next(new) if word is None else word for word in template] for template in templates]
        trace = Trace(features, lengths, ops, inserts, places, states, bars, fills)
        return [words or sources[sample // count] for sample, words in enumerate(written)], trace

    def forward(self, trace: Trace) -> list[Choices]:
        count = len(trace.ops) // len(trace.lengths)
        context, op_scores, insert_scores = self._plan(trace.features, trace.lengths)
        choices = []
        for scores, chosen, extra in ((op_scores, trace.ops, 0), (insert_scores, trace.inserts, 1)):
            positions = torch.arange(scores.shape[1], device=self.device)
            sample, at = (positions < trace.lengths.repeat_interleave(count)[:, None] + extra).nonzero(as_tuple=True)
            rows = lookup(scores.flatten(0, 1), sample // count * scores.shape[1] + at)
            choices.append(Choices(rows, chosen[sample, at], sample, at, edits=True))
        scores = self._word_scores(context, trace.lengths, count, trace.slots, trace.states, trace.barred)
        return [*choices, Choices(scores, trace.fills, trace.slots[:, 0], trace.slots[:, 1])]

    def denoising_loss(self, sentences: Sequence[Words]) -> Tensor:
        """It learns where a sentence was damaged. The masked LM already knows what to write there."""
        pool = [word for words in sentences for word in words]
        dice = zip((torch.rand(len(pool)) / _NOISE).long().tolist(), torch.randperm(len(pool)).tolist(), strict=True)
        noisy, ops, inserts = [], [], []
        for words in sentences:
            new: Words = []
            op, insert = [], [0]
            for word, (die, other) in zip(words, dice, strict=False):
                if die == 0 and len(words) > 1 and not insert[-1]:
                    insert[-1] = 1
                    continue
                added = {1: [(pool[other], DELETE), (word, KEEP)], 2: [(pool[other], REPLACE)]}.get(die, [(word, KEEP)])
                new += [text for text, _ in added]
                op += [repair for _, repair in added]
                insert += [0] * len(added)
            if not self.fits(new):
                new, op, insert = words, [KEEP] * len(words), [0] * (len(words) + 1)
            noisy.append(new)
            ops.append(op)
            inserts.append(insert)
        _, *scores = self._plan(*self._read(noisy))
        targets = (pad(rows, it.shape[1], IGNORE, self.device) for rows, it in zip((ops, inserts), scores, strict=True))
        losses = [
            F.cross_entropy(it.flatten(0, 1), target.flatten(), label_smoothing=_EXPLORATION * it.shape[2] / 3)
            for it, target in zip(scores, targets, strict=True)
        ]
        return losses[0] + losses[1]

    def _likeliest(self, op_scores: Tensor, insert_scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        threshold = op_scores.new_tensor(self.thresholds)[(lengths > SHORT).long(), None]
        edits, inserts = (1 - scores[..., KEEP].exp() > threshold for scores in (op_scores, insert_scores))
        return edits * (op_scores[..., 1:].argmax(2) + 1), inserts.long()

    def _read(self, sentences: Sequence[Words]) -> tuple[Tensor, Tensor]:
        return self._cloze.read(sentences), torch.tensor(list(map(len, sentences)), device=self.device)

    def _plan(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The context [B, T + 2, size]; log-probabilities for the words [B, T, 3] and the gaps [B, T + 1, 2]."""
        inputs = self.narrow(features) + self.length(lengths.clamp(max=_LENGTHS - 1))[:, None]
        context = inputs + self.context(inputs, lengths + 2)
        gaps = torch.cat([context[:, :-1], context[:, 1:]], 2)
        long = (lengths > SHORT).long()[:, None]
        return context, self.op(context[:, 1:-1], long).log_softmax(2), self.insert(gaps, long).log_softmax(2)

    def _word_scores(
        self, context: Tensor, lengths: Tensor, count: int, slots: Tensor, states: Tensor, barred: Tensor
    ) -> Tensor:
        """Log-probabilities [F, words]."""
        sample, at, replaces = slots.unbind(1)
        left = sample // count * context.shape[1] + at
        around = lookup(context.flatten(0, 1), torch.stack([left, left + 1], 1)).flatten(1)
        long = (lengths[sample // count] > SHORT).long()
        shift = self.shift(torch.cat([F.layer_norm(states, states.shape[1:]), around, replaces[:, None]], 1), long)
        scale = (shift[:, -1:] / 4).exp()
        logits = (states * scale + shift[:, :-1]) @ self._cloze.vectors.T
        logits = torch.addcmul(logits + lookup(self.bias * _BIAS_GAIN, long), scale, self._cloze.biases)
        return logits.masked_fill(self._spellings == barred[:, None], _BARRED).log_softmax(1)
