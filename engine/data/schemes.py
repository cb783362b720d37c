"""Entity tags in IOB1, IOB2, BIOES, BILOU and BMES, and the spans that they stand for."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from structattack.engine.data.options import Scheme

Span = tuple[int, int, str]  # half-open words, and the type

_PREFIXES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}
# The prefixes of a one-word entity, and of the first, a middle and the last word of a longer one.
_LETTERS = {"iob1": "IIII", "iob2": "BBII", "bioes": "SBIE", "bilou": "UBIL", "bmes": "SBME"}


@lru_cache(maxsize=4096)
def split_label(label: str) -> tuple[str, str]:
    """The prefix as one of O, B, I, E, S, and the type, empty when untyped. ValueError if it is no entity tag."""
    if label == "O":
        return "O", ""
    if isinstance(label, str) and label[:1] in _PREFIXES:
        kind = label[2:]
        if len(label) == 1 or (label[1] in "-_" and kind and kind == kind.strip()):
            return _PREFIXES[label[0]], kind
    raise ValueError(f"{label!r} is not an entity tag such as O, B-PER or I-PER")


def is_entity_tag(label: str) -> bool:
    try:
        split_label(label)
    except ValueError:
        return False
    return True


def spans(tags: Sequence[str]) -> list[Span]:
    """The entities, read leniently as conlleval does: a tag that cannot continue an entity starts one."""
    found: list[Span] = []
    open_end = -1  # the word at which the last entity may go on
    for i, tag in enumerate(tags):
        if tag != "O":
            prefix, kind = split_label(tag)
            if i == open_end and prefix in "IE" and kind == found[-1][2]:
                found[-1] = (found[-1][0], i + 1, kind)
            else:
                found.append((i, i + 1, kind))
            open_end = i + 1 if prefix in "BI" else -1
    return found


@lru_cache(maxsize=4096)
def _labels(kind: str, scheme: str) -> tuple[str, ...]:
    return tuple(f"{letter}-{kind}" if kind else letter for letter in _LETTERS[scheme])


def from_spans(entities: Iterable[Span], length: int, scheme: Scheme = "iob2") -> list[str]:
    """The tags of `length` words. The entities are in order and do not overlap."""
    tags = ["O"] * length
    previous = None
    for start, end, kind in entities:
        single, first, middle, last = _labels(kind, scheme)
        if scheme == "iob1":
            if previous == (start, kind):
                single = first = "B" + first[1:]
            previous = (end, kind)
        if end - start == 1:
            tags[start] = single
        else:
            tags[start:end] = [first, *[middle] * (end - start - 2), last]
    return tags


def convert(tags: Sequence[str], scheme: Scheme) -> list[str]:
    """The same entities in another scheme."""
    return from_spans(spans(tags), len(tags), scheme)


def to_iob2(tags: Sequence[str]) -> list[str]:
    return from_spans(spans(tags), len(tags))
