"""Applying an attack's edits to words and to text."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from rapidfuzz.distance import Levenshtein

from structattack.engine.data.words import Offsets, is_unspaced, word_offsets


class Edit(TypedDict):
    """`position` counts the words of the original sentence; an insertion goes before that word.

    A deletion's `token` is empty. The edits that replace a name have the `tag` of their place in it.
    """

    op: Literal["insert", "replace", "delete"]
    position: int
    token: str
    tag: NotRequired[str]


def last_first(edits: Sequence[Edit]) -> list[Edit]:
    """The edits in an order in which none moves the position of a later one."""
    return sorted(edits, key=lambda edit: (edit["position"], edit["op"] != "insert"))[::-1]


def edits_between(old: list[str], new: list[str]) -> list[Edit]:
    """The fewest edits that turn one sentence into the other."""
    numbers = {word: number for number, word in enumerate({*old, *new})}  # rapidfuzz would compare only hashes
    return [
        {"op": it.tag, "position": it.src_pos, "token": "" if it.tag == "delete" else new[it.dest_pos]}  # type: ignore[typeddict-item]
        for it in Levenshtein.editops(*([numbers[word] for word in words] for words in (old, new)))
    ]


def edit_text(text: str, offsets: Sequence[Sequence[int]], edits: Sequence[Edit]) -> tuple[str, Offsets]:
    """The edited text and its words' offsets. Spaces are added only beside a new word, and never next to Han."""
    places = [(start, end) for start, end in offsets]
    for edit in last_first(edits):
        position, token, inserted = edit["position"], edit["token"], edit["op"] == "insert"
        if edit["op"] == "delete":
            text = _delete(text, places, position)
            continue
        start, end = places[position] if position < len(places) else (places[-1][1],) * 2
        head, tail = text[:start], text[start if inserted else end :]
        left, right = _spaces(head, token, tail, inserted)
        edited = head + left + token + right + tail
        shift, start = len(edited) - len(text), start + len(left)
        after = places[position if inserted else position + 1 :]
        places[position:] = [(start, start + len(token)), *[(a + shift, b + shift) for a, b in after]]
        text = edited
    return text, places


def _delete(text: str, places: Offsets, position: int) -> str:
    """The text without a word, and with one of the two gaps beside it. `places` is brought up to date."""
    start, end = places.pop(position)
    head, tail = text[:start].rstrip(), text[end:].lstrip()
    left, right = text[len(head) : start], text[end : len(text) - len(tail)]
    gap = (left or right if tail[:1].isalnum() else right) if head and tail else ""
    if not gap and _may_space(head[-1:], tail[:1]):
        before = head[-64:].rsplit(None, 1)[-1]
        gap = "" if len(before) in {cut for _, cut in word_offsets(before + tail[:64])} else " "
    shift = len(head + gap + tail) - len(text)
    places[position:] = [(a + shift, b + shift) for a, b in places[position:]]
    return head + gap + tail


def _spaces(head: str, token: str, tail: str, inserted: bool) -> tuple[str, str]:
    """What goes on each side of `token` for it to stay a word of its own between `head` and `tail`."""
    left_open, right_open = _may_space(head[-1:], token[:1]), _may_space(token[-1:], tail[:1])
    if not left_open and not right_open:
        return "", ""
    if inserted and not head[-1:].strip():
        return "", " "  # the word that followed a space still does
    # The word touches punctuation, as in "(Ana)" or "left.": it may go on doing so if the two do not fuse.
    before = head[-64:].rsplit(None, 1)[-1] if head[-64:].strip() and head[-1].strip() else ""
    after = tail[:64].split(None, 1)[0] if tail[:1].strip() else ""
    choices = [(" " * left_open, ""), ("", " " * right_open)]
    if not inserted:
        choices.insert(0, ("", ""))
    elif tail[:1].isalnum():
        choices.reverse()
    for left, right in choices:
        start = len(before + left)
        cuts = {cut for span in word_offsets(before + left + token + right + after) for cut in span}
        if {0, len(before), start, start + len(token), start + len(token + right)} <= cuts:
            return left, right
    return " " * left_open, " " * right_open


def _may_space(left: str, right: str) -> bool:
    """Whether a space could go between two characters that would otherwise touch."""
    return bool(left.strip() and right.strip()) and not is_unspaced(left) and not is_unspaced(right)
