"""From words and labels to ids. Any string is a word: no spelling is reserved."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np
import torch

from structattack.engine.data.schemes import to_iob2
from structattack.engine.data.sentence import Sentence
from structattack.engine.models.batch import IGNORE, Batch, pad
from structattack.engine.models.config import Task

UNKNOWN = 0  # in the tables of words and of spelling features
NO_CHAR, UNKNOWN_CHAR, EDGE_CHAR, FIRST_CHAR = range(4)
MAX_CHARS = 12  # a longer word keeps its two ends
_CACHED_WORDS = 200_000
_DIGITS = str.maketrans("123456789", "0" * 9)


def normal_form(word: str) -> str:
    return word.lower().translate(_DIGITS)


def spelling_features(word: str) -> list[str]:
    """The same number of features for every word: its case, its shape, and its prefixes and suffixes."""
    normal = normal_form(word)
    kinds = ("X" if c.isupper() else "x" if c.isalpha() else "9" if c.isdigit() else c for c in _ends(word, 40))
    shape = "".join(kind for kind, _ in groupby(kinds))
    return [
        f"cased={'' if word == word.lower() else word}",
        f"shape={_ends(shape, 6)}",
        *(f"p{size}={normal[:size]}" for size in (1, 2, 3, 4)),
        *(f"s{size}={normal[-size:]}" for size in (1, 2, 3, 4)),
    ]


def _ends(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit // 2] + text[-limit // 2 :]


def tags_of(sentence: Sentence, task: Task) -> list[str] | None:
    """A tagger's targets. For a parser these are the parts of speech, which it learns on the side."""
    return sentence.tags if task == "ner" else sentence.pos


def set_tags(sentence: Sentence, task: Task, names: Sequence[str], ids: Sequence[int]) -> None:
    """`ids` may run on into the padding."""
    tags = [names[tag] for tag in ids[: len(sentence.tokens)]]
    if task == "ner":
        sentence.tags = to_iob2(tags)
    else:
        sentence.pos = tags


def _common(words: Counter[str], parts: Callable[[str], Iterable[str]]) -> list[str]:
    """The parts found in several words, or often. The rest share the unknown id, which is how that id gets trained."""
    uses: Counter[str] = Counter()
    spread: Counter[str] = Counter()
    for word, count in words.items():
        for part in dict.fromkeys(parts(word)):
            uses[part] += count
            spread[part] += 1
    return [part for part, count in uses.most_common() if count >= 8 or spread[part] >= 3]


@dataclass
class Vocabulary:
    words: list[str]  # normal forms, with ids from 1: those of the training data, then those with only a vector
    counts: list[int]  # of the words of the training data
    spelling: list[str]  # ids from 1
    chars: list[str]  # ids from FIRST_CHAR
    tags: list[str]
    relations: list[str]
    root_relations: list[str]  # those seen under the root
    word_relations: list[str]  # those seen under a word
    pretrained: bool = False  # whether the words have fixed vectors beside their learned ones

    def __post_init__(self) -> None:
        def ids(items: list[str], first: int) -> dict[str, int]:
            return {item: number for number, item in enumerate(items, first)}

        self._words, self._spelling = ids(self.words, 1), ids(self.spelling, 1)
        self._chars = ids(self.chars, FIRST_CHAR)
        self._tags, self._relations = ids(self.tags, 0), ids(self.relations, 0)
        self._rows: dict[str, np.ndarray] = {}

    @classmethod
    def build(cls, sentences: Sequence[Sentence], task: Task, pretrained: Iterable[str] | None = None) -> Self:
        """`pretrained` holds the normal forms that have a vector."""
        tokens = [word for sentence in sentences for word in sentence.tokens]
        counts = dict(Counter(map(normal_form, tokens)).most_common())
        arcs = {
            (head == 0, relation)
            for sentence in sentences
            if task == "parse" and sentence.heads and sentence.relations
            for head, relation in zip(sentence.heads, sentence.relations, strict=True)
        }
        return cls(
            words=[*counts, *(word for word in pretrained or () if word not in counts)],
            counts=list(counts.values()),
            spelling=_common(Counter(tokens), spelling_features),
            chars=_common(Counter(tokens), list),
            tags=sorted({tag for sentence in sentences for tag in tags_of(sentence, task) or ()}),
            relations=sorted({relation for _, relation in arcs}),
            root_relations=sorted(relation for under_root, relation in arcs if under_root),
            word_relations=sorted(relation for under_root, relation in arcs if not under_root),
            pretrained=pretrained is not None,
        )

    def word_id(self, word: str) -> int:
        return self._words.get(normal_form(word), UNKNOWN)

    def encode(self, sentences: Sequence[Sentence], task: Task, device: torch.device) -> Batch:
        """No sentence may be empty."""
        lengths = torch.tensor([len(sentence.tokens) for sentence in sentences], device=device)
        width = max(len(sentence.tokens) for sentence in sentences)
        distinct: dict[str, int] = {}
        index = pad([[distinct.setdefault(w, len(distinct)) for w in s.tokens] for s in sentences], width, 0, device)
        table = torch.from_numpy(np.array([self._row(word) for word in distinct], dtype=np.int64)).to(device)
        tags = [[self._tags.get(tag, IGNORE) for tag in tags_of(s, task) or ()] for s in sentences]
        relations = [[self._relations.get(name, IGNORE) for name in s.relations or ()] for s in sentences]
        return Batch(
            lengths=lengths,
            mask=torch.arange(width, device=device) < lengths[:, None],
            index=index,
            words=table[:, 0][index],
            spelling=table[:, 1 : -MAX_CHARS - 2],
            chars=table[:, -MAX_CHARS - 2 :],
            tags=pad(tags, width, IGNORE, device),
            heads=pad([sentence.heads or () for sentence in sentences], width, IGNORE, device),
            relations=pad(relations, width, IGNORE, device),
        )

    def _row(self, word: str) -> np.ndarray:
        """The word's id, its spelling features and its characters between two edge marks."""
        row = self._rows.get(word)
        if row is None:
            if len(self._rows) >= _CACHED_WORDS:
                self._rows.clear()
            features = [self._spelling.get(feature, UNKNOWN) for feature in spelling_features(word)]
            chars = [self._chars.get(char, UNKNOWN_CHAR) for char in _ends(word, MAX_CHARS)]
            ids = [self.word_id(word), *features, EDGE_CHAR, *chars, EDGE_CHAR, *[NO_CHAR] * (MAX_CHARS - len(chars))]
            row = self._rows[word] = np.array(ids, dtype=np.int32)
        return row
