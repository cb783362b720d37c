"""Callable parsers and taggers. The moody ones err by a hash of the whole sentence."""

import zlib

TAGS = {"the": "DET", "a": "DET", ".": "PUNCT"}


def _slips(words, salt):
    whole = zlib.crc32(" ".join([salt, *words]).encode())
    return [(zlib.crc32(str(i).encode(), whole) * 2654435761 >> 16) % 40 == 0 for i in range(len(words))]


def tagger(sentences):
    return [[TAGS.get(word.lower(), "NOUN" if len(word) % 2 else "VERB") for word in words] for words in sentences]


def moody_tagger(sentences):
    pairs = zip(tagger(sentences), (_slips(words, "t") for words in sentences), strict=True)
    return [["X" if slip else tag for tag, slip in zip(tags, slips, strict=True)] for tags, slips in pairs]


def chain(sentences):
    return [{"heads": list(range(len(words))), "relations": ["dep"] * len(words)} for words in sentences]


def other_chain(sentences):
    return [list(range(len(words))) for words in sentences]


def moody_chain(sentences):
    """A slip makes a second root."""
    return [[0 if slip else i for i, slip in enumerate(_slips(words, "p"))] for words in sentences]


def backward_chain(sentences):
    return [[*range(2, len(words) + 1), 0] for words in sentences]


def other_tagger(sentences):
    return tagger(sentences)


def tagger_with_a_weakness(sentences):
    """It loses its way at each "said", and for the word after."""
    return [
        ["X" if "said" in words[max(i - 1, 0) : i + 1] else tag for i, tag in enumerate(tags)]
        for words, tags in zip(sentences, tagger(sentences), strict=True)
    ]
