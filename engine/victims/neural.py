"""A victim that reads token ids: the packed encoder, a stock transformers module or an ONNX graph."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from structattack.engine.errors import is_out_of_memory
from structattack.engine.victims.answering import Table, download, scheme_of, upload, verdicts
from structattack.engine.victims.lexicon import Lexicon, pool_words
from structattack.engine.victims.protocol import TIE, Divisible, Launch, Pool, Reply, Splices, offsets
from structattack.engine.victims.screen import Screen
from structattack.engine.victims.tagset import TagSet
from structattack.engine.victims.vocabulary import Vocabulary
from structattack.kernels.judge import best_labels
from structattack.kernels.precision import true_fp32
from structattack.kernels.splice import Batch, Pieces, Words, pack, select_words

_CPU_BATCH = 640  # tokens; the widest activations then stay in the cache
_CPU_LEAST = 64  # tokens; a smaller batch is not worth reading the weights again
_GPU_BYTES_A_TOKEN = 640_000  # of the card's memory: 131,072 tokens on 80 GB, and far more than they need


@dataclass(frozen=True)
class Runner:
    name: str
    logits: Callable[[Batch], Tensor]  # fp32 [words, labels]
    most_rows: int | None = None  # in a batch
    stretch: float | None = None  # for a model that pads: a batch's longest row over its shortest, at most
    lanes: bool = False  # several threads may call it at once, and its screen too


class _Rows(NamedTuple):
    """Splices, shortest first."""

    splices: Splices
    order: np.ndarray
    lengths: np.ndarray  # in tokens
    ends: np.ndarray  # their running sum, from 0
    wanted: np.ndarray  # how many words are tagged


class NeuralVictim:
    gives = frozenset({"tags"})

    def __init__(self, vocabulary: Vocabulary, exact: Runner, device: torch.device, batch_tokens: int | None) -> None:
        self.tagset = TagSet(vocabulary.labels)
        self.mask_word = vocabulary.mask_word
        self.exact, self.fast, self.device = exact, exact, device
        self.screen: Screen | None = None
        self.tie = TIE
        self.tokens: dict[str, int] = Counter()
        self._lexicon = Lexicon(vocabulary.tokenizer)
        self._specials = len(self._lexicon.opening) + len(self._lexicon.closing)
        self._limit = vocabulary.max_length - self._specials
        self._scheme = scheme_of(self.tagset, device)
        self.divisible = device.type == "cpu" and exact.lanes and torch.get_num_threads() > 1
        if device.type == "cuda":
            self.appetite, self.depth = 8192, 3
            room = torch.cuda.get_device_properties(device).total_memory // _GPU_BYTES_A_TOKEN
            self.batch_tokens = batch_tokens or min(room, 1 << 17)
        else:
            self.appetite, self.depth, self.batch_tokens = 96, 1, batch_tokens or _CPU_BATCH

    def describe(self) -> dict[str, Any]:
        gpu = torch.cuda.get_device_properties(self.device) if self.device.type == "cuda" else None
        return {
            "device": f"{gpu.name} ({gpu.uuid})" if gpu else f"cpu ({torch.get_num_threads()} threads)",
            "path": self.exact.name,
            "batch_tokens": self.batch_tokens,
        }

    def encode(self, sentences: list[list[str]]) -> Pool:
        words, bounds = pool_words(sentences, self.mask_word)
        numbers, ids, first = self._lexicon.encode(words)
        specials = len(self._lexicon.opening), len(self._lexicon.closing)
        pieces = Pieces(upload(ids, self.device).long(), upload(first, self.device), *specials)
        return Pool(bounds, numbers, first, self._limit, pieces)

    def launch(self, splices: Splices, exact: bool) -> Launch | Divisible:
        runner, rows = self.exact if exact else self.fast, self._sorted(splices)
        expected = upload(splices.expected, self.device)
        self.tokens["exact" if exact else "screen"] += int(rows.ends[-1])

        def step(table: Table, words: Words, batch: Batch) -> tuple[Tensor, ...]:
            labels, margins = best_labels(runner.logits(batch))
            return verdicts(labels, margins, words, table, expected, self._scheme)

        if not self.divisible:
            return download(self._map(step, rows, runner, 0, len(splices)), splices, rows.order, exact)
        done: dict[int, list[tuple[Tensor, ...]]] = {}

        def part(low: int, high: int) -> None:
            done[low] = self._map(step, rows, runner, low, high)

        def parts(ways: int) -> list[Callable[[], None]]:
            tokens = int(rows.ends[-1])
            size = self.batch_tokens - min(int(rows.lengths[-1]), self.batch_tokens // 2)  # a cut moves to a row's end
            count = -(-tokens // (size * ways)) * ways
            cuts = np.linspace(0, tokens, min(count, -(-tokens // _CPU_LEAST)) + 1)
            bounds = np.unique(np.searchsorted((rows.ends[:-1] + rows.ends[1:]) / 2, cuts)).tolist()
            return [partial(part, low, high) for low, high in pairwise(bounds)]

        def collect() -> Reply:
            return download([it for low in sorted(done) for it in done[low]], splices, rows.order, exact).collect()

        return Divisible(parts, collect)

    def logits(self, sentences: list[list[str]], runner: Runner) -> Tensor:
        """[words, labels] on the host, in the sentences' order. For checks and calibration."""
        rows = self._sorted(Splices.whole("check", self.encode(sentences), np.arange(len(sentences)), judged=False))
        results = self._map(lambda table, words, batch: runner.logits(batch), rows, runner, 0, len(sentences))
        by_row = torch.cat(results).cpu().split(rows.wanted.tolist())
        return torch.cat([by_row[row] for row in np.argsort(rows.order)])

    def _sorted(self, splices: Splices) -> _Rows:
        lengths = splices.pool.pieces(splices.starts, splices.counts).sum(1) + self._specials
        order = np.argsort(lengths.astype(np.int32), kind="stable")
        lengths = lengths[order]
        return _Rows(splices, order, lengths, offsets(lengths), splices.words[order])

    @true_fp32()
    def _map[T](
        self, step: Callable[[Table, Words, Batch], T], rows: _Rows, runner: Runner, low: int, end: int
    ) -> list[T]:
        """Run `step` on the rows from `low` to `end`, in batches filled to the token budget."""
        results = []
        while low < end:
            high = self._batch_end(rows, runner, low, end)
            try:
                table = Table.of(rows.splices, rows.order[low:high], self.device)
                words = select_words(table.starts, table.counts, table.window, int(rows.wanted[low:high].sum()))
                batch = pack(rows.splices.pool.encoded, table.starts, table.counts, words, rows.lengths[low:high])
                results.append(step(table, words, batch))
                low = high
            except Exception as error:
                if high - low == 1 or not is_out_of_memory(error):
                    raise
                self.batch_tokens = int(rows.ends[high] - rows.ends[low]) // 2
        return results

    def _batch_end(self, rows: _Rows, runner: Runner, low: int, end: int) -> int:
        lengths, ends, budget = rows.lengths[:end], rows.ends[: end + 1], self.batch_tokens
        left = int(ends[-1] - ends[low])
        even = -(-left // -(-left // budget))  # equal batches, so that the last is not a sliver
        high = int(np.searchsorted(ends, ends[low] + min(even + lengths[-1], budget), "right")) - 1
        if runner.stretch:
            high = min(high, int(np.searchsorted(lengths, lengths[low] * runner.stretch, "right")))
        if runner.most_rows:
            high = min(high, low + runner.most_rows)
        return max(high, low + 1)
