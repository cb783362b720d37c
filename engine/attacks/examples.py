"""Keep a row's examples in bounded memory. One long sentence can have gigabytes of them, and they are nearly alike."""

import io
import operator
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, cast

import orjson

from structattack.engine.attacks.results import Example, Result

MAX_LIST_BYTES = 32 << 20  # of JSON: a row with no more than this is given to its reader with a plain list
_MAX_LOOSE_BYTES = 128 << 20  # of memory, for the examples of one shard that are not yet compressed
_WORD_BYTES = {False: 48, True: 192}  # of memory for each word of an example, by whether it has offsets
_WINDOW_LOG = 23  # zstd looks back 8 MB, which is past the longest example


class PackedExamples(Sequence[Example]):
    """Stands in for a list of examples, and holds them as compressed JSON. Reading one gives a new dict each time."""

    def __init__(self, examples: Iterable[Example] = ()) -> None:
        self._frames: list[bytes] = []
        self._loose = list(examples)  # those after the frames
        self._packed = self._bytes = 0

    def __len__(self) -> int:
        return self._packed + len(self._loose)

    def __iter__(self) -> Iterator[Example]:
        return map(orjson.loads, self.encoded())

    def __getitem__(self, index: Any) -> Any:
        wanted = range(len(self))[index]
        if isinstance(wanted, int):
            return orjson.loads(next(islice(self.encoded(), wanted, None)))
        lines = enumerate(islice(self.encoded(), max(wanted, default=-1) + 1))
        found = {number: orjson.loads(line) for number, line in lines if number in wanted}
        return [found[number] for number in wanted]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(operator.eq, self, other))

    @property
    def size(self) -> int:
        """The bytes of JSON that `encoded` gives."""
        self.pack()
        return self._bytes

    def append(self, example: Example) -> None:
        self._loose.append(example)

    def pack(self) -> None:
        loose, self._loose = self._loose, []
        if loose:
            self.add_encoded(map(orjson.dumps, loose))

    def add_encoded(self, examples: Iterable[bytes]) -> None:
        """No example may be waiting for `pack`."""
        from compression import zstd  # here, since ordinary rows must also work on Python 3.12

        compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: _WINDOW_LOG})
        frame = bytearray()
        for example in examples:
            frame += compressor.compress(example + b"\n")
            self._packed, self._bytes = self._packed + 1, self._bytes + len(example)
        self._frames.append(bytes(frame + compressor.flush()))

    def encoded(self) -> Iterator[bytes]:
        from compression import zstd

        self.pack()
        for frame in self._frames:
            with zstd.open(io.BytesIO(frame)) as lines:
                yield from (line[:-1] for line in lines)


class ExampleStore:
    """Adds examples to the results of one shard, and packs them whenever they take too much memory."""

    def __init__(self, results: list[Result]) -> None:
        self._results, self._loose_bytes = results, 0

    def add(self, result: Result, example: Example) -> None:
        result["examples"].append(example)
        words = example["tokens"]
        self._loose_bytes += _WORD_BYTES["offsets" in example] * len(words) + 3 * len("".join(words))
        self._loose_bytes += 3 * len(example.get("text", ""))
        if self._loose_bytes > _MAX_LOOSE_BYTES:
            self._loose_bytes = 0
            for it in self._results:
                if len(it["examples"]) > 1:  # a single example is no larger than its row
                    _packed(it).pack()


def _packed(result: Any) -> PackedExamples:
    if isinstance(result["examples"], list):
        result["examples"] = PackedExamples(result["examples"])
    return cast(PackedExamples, result["examples"])


def with_list(result: Any) -> Result:
    """The result with its examples in a list, unless they are too many for one."""
    if isinstance(examples := result["examples"], PackedExamples) and examples.size <= MAX_LIST_BYTES:
        return result | {"examples": list(examples)}
    return result
