"""Reading a word-level corpus by characters, as Chinese NER models do."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import regex

from structattack.engine.data.options import ReadOptions
from structattack.engine.data.schemes import from_spans, spans
from structattack.engine.data.sentence import Invalid, Row, RowError, Sentence, check_length, check_size
from structattack.engine.data.words import CHARACTER

NOT_SPLIT = (
    "--characters keeps entity tags only, and this has trees or parts of speech, which belong to whole words; "
    "leave it out, or add --ignore-gold to read the characters alone"
)
_CHARACTER = regex.compile(CHARACTER)


def as_asked(row: Row, options: ReadOptions) -> Row:
    """The row itself, or with `characters` a copy in which each character that is not a space is a word.

    Every reader's rows pass through here, so this is also where one that is too large becomes invalid.
    """
    if isinstance(row, Invalid):
        return row
    try:
        check_size(row.tokens)
        if not options.characters:
            return row
        if (row.heads or row.pos) and row.tags is None and not options.ignore_gold:
            raise RowError(NOT_SPLIT)
        return _split(row)
    except RowError as error:
        return error.row(row.file, row.line, row.id)


def _split(sentence: Sentence) -> Sentence:
    words = [list(_CHARACTER.finditer(word)) for word in sentence.tokens]
    starts = [0, *accumulate(map(len, words))]
    check_length(starts[-1])
    split = Sentence([match[0] for word in words for match in word], id=sentence.id, text=sentence.text)
    split.file, split.line, split.word_starts = sentence.file, sentence.line, starts
    if sentence.tags is not None:
        entities = [(starts[a], starts[b], kind) for a, b, kind in spans(sentence.tags) if starts[a] < starts[b]]
        split.tags = from_spans(entities, starts[-1])
    if sentence.offsets is not None:
        placed = zip(sentence.offsets, words, strict=True)
        split.offsets = [(at + match.start(), at + match.end()) for (at, _), word in placed for match in word]
    return split


def by_words(tags: Sequence[str], word_starts: Sequence[int]) -> Iterator[str]:
    """One cell for each word of the file, with the tags of its characters."""
    return (",".join(tags[a:b]) or "_" for a, b in pairwise(word_starts))
