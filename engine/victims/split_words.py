"""Make a tokenizer read split words as it reads them in running text, or refuse it.

Each word is read as if a space came before it, the first word too, so its pieces do not depend on its position.
"""

import copy
from collections.abc import Iterator
from typing import Any

import orjson
from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import ByteLevel

from structattack.engine.errors import UserError
from structattack.engine.victims.sample import BUILT_IN

# Tokenizers differ most on digits, on punctuation within a word, and on other scripts.
_PROBES = [*BUILT_IN, ["1987", "O'Neill", "'s", "e-mail", "(x2)", "$3.50", "Zürich", "Москва", "北京", "."]]


def for_split_words(tokenizer: Any) -> Any:
    """The tokenizer itself if it reads split words rightly, or else a copy that does."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        raise UserError(f"{type(tokenizer).__name__} cannot align pieces to words. Pass a fast one with --tokenizer.")
    backend.no_truncation()
    backend.no_padding()
    misread = _first_misread(backend, backend)
    if misread is None:
        return tokenizer
    for spaced in _with_leading_space(backend):
        if _first_misread(spaced, backend) is None:
            tokenizer = copy.copy(tokenizer)
            tokenizer._tokenizer = spaced
            return tokenizer
    raise UserError(
        f"The tokenizer of {tokenizer.name_or_path or 'the model'} cannot be given words one by one: it would split "
        f"{misread!r} into other pieces than in running text. To attack a model with such a tokenizer, wrap it in a "
        "function and pass --victim module:object."
    )


def has_prefix_space_option(backend: Tokenizer) -> bool:
    """RoBERTa's has. Where a byte-level step follows another, as in Qwen2's, it would space out a word's fragments."""
    return isinstance(backend.pre_tokenizer, ByteLevel)


def _first_misread(candidate: Tokenizer, original: Tokenizer) -> str | None:
    """A text whose words get other pieces from `candidate` than the whole text gets from `original`."""
    for words in _PROBES:
        text, pieces = " ".join(words), candidate.encode(words, is_pretokenized=True, add_special_tokens=False).ids
        # A tokenizer that marks the first word by itself must not be given a space before it as well.
        if all(original.encode(running, add_special_tokens=False).ids != pieces for running in (text, f" {text}")):
            return text
    return None


def _with_leading_space(backend: Tokenizer) -> Iterator[Tokenizer]:
    """Copies that put a space before each word, in each of the ways that there are."""
    state = orjson.loads(backend.to_str())

    def changed(**parts: Any) -> Tokenizer:
        return Tokenizer.from_str(orjson.dumps(state | parts).decode())

    if has_prefix_space_option(backend):
        yield changed(pre_tokenizer=state["pre_tokenizer"] | {"add_prefix_space": True})
    steps = [{"type": "Prepend", "prepend": " "}, *filter(None, [state["normalizer"]])]
    yield changed(normalizer={"type": "Sequence", "normalizers": steps})
