"""Gold entities given as character offsets, as doccano, Prodigy and Label Studio write them."""

from bisect import bisect_right
from typing import Any

import regex

from structattack.engine.data.schemes import Span
from structattack.engine.data.sentence import RowError, quote
from structattack.engine.data.words import Offsets

_STARTS = ("start", "start_offset", "start_char", "begin")
_ENDS = ("end", "end_offset", "end_char")
_TYPES = ("label", "labels", "type", "entity_type", "entity_group", "tag")
_QUOTES = ("text", "quote", "word", "mention", "surface", "value")
# In these scripts particles are not joined to names, so a span that cuts a word has wrong offsets.
_INSIDE_WORD = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}][\p{Latin}\p{Cyrillic}\p{Greek}\p{M}]|\d\d")
_UNITS = "offsets must count Unicode characters from 0, end excluded, not UTF-16 units or bytes"


def unpack(item: Any) -> tuple[int, int, str, str | None] | None:
    """Start, end, type and the quoted text if there is one; None for an unknown layout."""
    start = end = kind = quoted = None
    if isinstance(item, dict):
        start, end, kind, quoted = (
            next((item[key] for key in keys if item.get(key) is not None), None)
            for keys in (_STARTS, _ENDS, _TYPES, _QUOTES)
        )
    elif isinstance(item, list | tuple) and len(item) in (3, 4):
        start, end, kind, quoted = (*item, None)[:4]
    if isinstance(kind, list) and len(kind) == 1:
        kind = kind[0]
    if type(start) is int and type(end) is int and isinstance(kind, str) and kind.strip():
        return start, end, kind.strip(), quoted if isinstance(quoted, str) else None
    return None


def word_spans(text: str, offsets: Offsets, items: list[Any], may_split: bool) -> tuple[Offsets, list[Span]]:
    """The words, split where an entity starts or ends inside one, and the entities over them."""
    found: set[Span] = set()
    for item in items:
        start, end, kind, quoted = _checked(text, item)
        for cut in (start, end):
            i = bisect_right(offsets, (cut, -1)) - 1  # the last word that starts before the cut
            if i >= 0 and cut < offsets[i][1]:
                a, b = offsets[i]
                if not may_split or (not quoted and _INSIDE_WORD.match(text, cut - 1)):
                    raise RowError(f"the span {start} to {end} cuts the word {quote(text[a:b])}; {_UNITS}")
                offsets = [*offsets[:i], (a, cut), (cut, b), *offsets[i + 1 :]]
        found.add((start, end, kind))
    starts = {start: i for i, (start, _) in enumerate(offsets)}
    ends = {end: i + 1 for i, (_, end) in enumerate(offsets)}
    entities, previous = [], (0, 0)
    for start, end, kind in sorted(found):
        if start < previous[1]:
            raise RowError(f"the spans {previous[0]} to {previous[1]} and {start} to {end} overlap")
        if start not in starts or end not in ends:
            raise RowError(f"the span {start} to {end} does not start and end at words")
        entities.append((starts[start], ends[end], kind))
        previous = (start, end)
    return offsets, [entity for entity in entities if entity[2] != "O"]


def _checked(text: str, item: Any) -> tuple[int, int, str, bool]:
    """A span without its edge spaces, and whether a quote vouches for it."""
    span = unpack(item)
    if span is None:
        raise RowError(f"unknown span layout {quote(item)}; use [start, end, type], or start, end and label fields")
    start, end, kind, quoted = span
    covered = text[start:end]
    if quoted is not None and covered.strip() != quoted.strip():
        raise RowError(f"the span {start} to {end} is {quote(covered)}, not its quote {quote(quoted)}; {_UNITS}")
    if not 0 <= start < end <= len(text) or not covered.strip():
        raise RowError(f"the span {start} to {end} is empty or outside the text's {len(text)} characters; {_UNITS}")
    start += len(covered) - len(covered.lstrip())
    return start, start + len(covered.strip()), kind, quoted is not None
