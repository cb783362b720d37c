"""Splitting text into words, in any script."""

import re
from itertools import pairwise

import regex

Offsets = list[tuple[int, int]]

_SINGLES = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰ"  # each of these characters is a word
CHARACTER = r"(?=[^\s\x1c-\x1f])\X"  # no space; \X keeps an emoji, or a character and its marks, together
_TEMPLATE = r"""
      (?:https?://|www\.)[!#-;=?-~]*[A-Za-z0-9/=_#-]    # a URL, less the punctuation after it
    | (?:[A-Z]\.){2,}(?!WORD)                           # U.S.
    | WORD+(?:(?:(?<=\d)[.,:](?=\d)|['’](?![sS](?!WORD))|&)WORD+)*    # 3.5, O'Brien, AT&T
    | ['’][sS](?!WORD)
    | \.{2,}
    | OTHER
"""


def _pattern(word: str, other: str) -> str:
    return _TEMPLATE.replace("WORD", word).replace("OTHER", other)


_ANY = regex.compile(_pattern(rf"[\w--[{_SINGLES}]]", CHARACTER), regex.VERBOSE | regex.V1)
# The same rules, several times as fast, for text of only the commonest Latin, Cyrillic, Han and kana characters.
_LETTERS = "A-Za-z0-9_À-ÖØ-öø-ɏЀ-ҁ"
_ALONE = "\u4e00-\u9fffぁ-ゖァ-ヺー、。〈-】！（），：；？"
_COMMON = re.compile(f"[{_ALONE}]|" + _pattern(f"[{_LETTERS}]", r"\S"), re.VERBOSE)
_RARE = re.compile(f"[^\0-\x7f{_LETTERS}{_ALONE}–—‘’“”„«»…·£€]")
_UNSPACED = regex.compile(rf"[{_SINGLES}\u3001-\u303f\uff01-\uff0f\uff1a-\uff20]")


def word_offsets(text: str) -> Offsets:
    """Each word's half-open span: Han and kana one by one, other runs of letters whole, punctuation apart."""
    pattern = _COMMON if text.isascii() or not _RARE.search(text) else _ANY
    return [match.span() for match in pattern.finditer(text)]


def is_unspaced(character: str) -> bool:
    """Whether this character's script is written without spaces around it."""
    return _UNSPACED.match(character) is not None


def spell(tokens: list[str]) -> str:
    """A text for words that came without one: a space between each two, except beside Han."""
    gaps = ["" if is_unspaced(a[-1:]) or is_unspaced(b[:1]) else " " for a, b in pairwise(tokens)]
    return "".join(token + gap for token, gap in zip(tokens, [*gaps, ""], strict=True))


def align(tokens: list[str], text: str) -> Offsets | None:
    """Where given words lie in their text; None unless they spell it, spaces aside."""
    offsets, end = [], 0
    for token in tokens:
        start = text.find(token, end)
        if start < 0 or text[end:start].strip():
            return None
        end = start + len(token)
        offsets.append((start, end))
    return None if text[end:].strip() else offsets


def cased_like(word: str, model: str) -> str:
    """A new word with the capitals of the one that it replaces."""
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if model[:1].isupper() else word
