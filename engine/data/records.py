"""Rows with named fields: JSONL, Parquet and the Python API's dicts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from structattack.engine.data.annotations import word_spans
from structattack.engine.data.characters import as_asked
from structattack.engine.data.gold import GoldReader
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.sentence import MAX_ROW_BYTES, Row, RowError, Sentence, check_length, quote
from structattack.engine.data.words import Offsets, align, word_offsets

# The usual names of each field, best first. Case does not matter.
TOKENS = ("tokens", "words", "token", "word")
TEXT = ("text", "sentence", "content", "data")
TAGS = ("ner_tags", "ner", "ner_labels", "bio_tags", "tags", "labels", "label", "tag", "entities", "spans")
POS = ("upos", "pos_tags", "pos")
ID = ("id", "sent_id", "sentence_id", "_id", "uid", "idx")

UNDERSTOOD = (
    f"a row needs a list of words in {' or '.join(TOKENS[:2])}, or a string in {' or '.join(TEXT[:2])}, and may have "
    "gold in ner_tags, tags, labels, label, entities or spans; name other fields with --tokens-field, --text-field "
    "and --tags-field"
)


class Fields(NamedTuple):
    """The keys of a row that serve each purpose."""

    words: tuple[str, ...]  # lists of words before text
    text: tuple[str, ...]
    tags: tuple[str, ...]
    pos: str | None
    id: str | None


class RecordReader:
    """Makes rows of dicts. Fields are looked up in each row, so rows of one file may differ in shape."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.gold = GoldReader(options)
        # The fields with a usual name that hold something else in this file; None for rows that come from no file.
        self.not_gold: set[str] | None = None
        self.names: dict[str, list[str]] = {}  # the file's own names for integer labels, by field
        self._fields: dict[tuple[str, ...], Fields] = {}

    def fields(self, keys: tuple[str, ...]) -> Fields:
        """The keys that go by a usual or a given name. A given name rules out the usual ones."""
        options = self.options
        plain = {key.strip().lower().replace(" ", "_"): key for key in reversed(keys) if isinstance(key, str)}

        def find(given: str | None, usual: Iterable[str]) -> tuple[str, ...]:
            if given is not None:
                return (given,) if given in keys else ()
            return tuple(name if name in keys else plain[name] for name in usual if name in plain)

        tokens = find(options.tokens_field, () if options.text_field else TOKENS)
        text = find(options.text_field, TEXT)
        tags = () if options.ignore_gold else find(options.tags_field, TAGS)
        return Fields(
            words=tokens if options.tokens_field else tokens + text,
            text=text,
            tags=tuple(key for key in tags if key not in (self.not_gold or ())),
            pos=next(iter(find(None, POS)), None),
            id=next(iter(find(options.id_field, ID)), None),
        )

    def read(self, record: Any, file: str, line: int) -> Row:
        id = None
        try:
            if type(record) is not dict:
                raise RowError(f"the row is {quote(orjson.dumps(record, str).decode())}, not an object with fields")
            keys = tuple(record)
            fields = self._fields.get(keys)
            if fields is None:
                if len(self._fields) > 256:
                    self._fields.clear()
                fields = self._fields[keys] = self.fields(keys)
            if fields.id is not None:
                id = record[fields.id]
                if type(id) is not str and type(id) is not int:
                    id = json_value(id)
            sentence = self._words(record, fields)
            sentence.id, sentence.file, sentence.line = id, file, line
            if record.get("answer") not in ("reject", "ignore"):  # Prodigy's marks for a wrong annotation
                self._add_gold(sentence, record, fields)
            if fields.pos is not None:
                sentence.pos = self._pos(record[fields.pos], self.names.get(fields.pos), len(sentence.tokens))
        except RowError as error:
            return error.row(file, line, id)
        except orjson.JSONEncodeError:
            return RowError("the row is not an object with fields").row(file, line)
        return sentence

    def _words(self, record: dict[str, Any], fields: Fields) -> Sentence:
        for key in fields.words:
            value = record[key]
            if type(value) is list:
                try:
                    "".join(value)  # the quickest check that all are strings
                except TypeError:
                    return _token_objects(key, value, _text(record, fields))
                check_length(len(value))
                return Sentence(value)
            if isinstance(value, str) and key in fields.text:
                return from_text(value)
        if not fields.words:
            raise RowError(f"no known field among {quote(list(record))}; {UNDERSTOOD}")
        key = fields.words[0]
        wanted = "a string" if key in fields.text else "a list of words"
        raise RowError(f"{key} is {quote(record[key])}, not {wanted}")

    def _add_gold(self, sentence: Sentence, record: dict[str, Any], fields: Fields) -> None:
        empty = False
        for key in fields.tags:
            values = record[key]
            if type(values) is not list:
                if values is None or (self.not_gold is None and not key.endswith("tags")):
                    continue
                raise RowError(f"{key} is {quote(values)}, not a list of tags or spans")
            if not values and lists_spans(key, _text(record, fields) is not None):
                empty = True  # no spans is an annotation too, unless another field has more to say
                continue
            first = type(values[0]) if values else str
            if first is dict or first is list or first is tuple:
                return self._add_spans(sentence, values, _text(record, fields))
            if first is int and not self.gold.names and key not in self.names:
                continue
            if sentence.text is not None and not any(type(record[words]) is list for words in fields.words):
                _split_like_tags(sentence, sentence.text, len(values))
            sentence.tags = self.gold.read(values, len(sentence.tokens), self.names.get(key))
            return None
        if empty:
            sentence.tags = ["O"] * len(sentence.tokens)
        return None

    def _add_spans(self, sentence: Sentence, items: list[Any], text: str | None) -> None:
        if text is None:
            raise RowError("spans need the row's text, since their offsets count its characters")
        offsets = sentence.offsets or align(sentence.tokens, text)
        if offsets is None:
            raise RowError("the tokens do not spell the text that the spans refer to")
        offsets, entities = word_spans(text, offsets, items, may_split=sentence.offsets is not None)
        _set_words(sentence, text, offsets)
        sentence.tags = self.gold.tags(entities, len(offsets))

    @staticmethod
    def _pos(values: Any, names: list[str] | None, words: int) -> list[str] | None:
        if type(values) is not list or len(values) != words:
            return None
        kinds = set(map(type, values))
        if names and kinds == {int} and min(values) >= 0 and max(values) < len(names):
            return [names[value] for value in values]
        return values if kinds == {str} else None


def lists_spans(key: str, has_text: bool) -> bool:
    """Whether an empty list in this field means "no entities", as opposed to missing tags."""
    return has_text and not key.lower().endswith("tags")


def from_text(text: str) -> Sentence:
    if len(text) > MAX_ROW_BYTES:
        raise RowError(f"the text is over the limit of {MAX_ROW_BYTES:,} characters; split it into sentences")
    sentence = Sentence([])
    _set_words(sentence, text, word_offsets(text))
    return sentence


def _set_words(sentence: Sentence, text: str, offsets: Offsets) -> None:
    check_length(len(offsets))
    sentence.tokens, sentence.text, sentence.offsets = [text[a:b] for a, b in offsets], text, offsets


def _text(record: dict[str, Any], fields: Fields) -> str | None:
    return next((record[key] for key in fields.text if isinstance(record[key], str)), None)


def _split_like_tags(sentence: Sentence, text: str, tags: int) -> None:
    """Tags beside a text count its space-separated words, or else its characters."""
    for tokens in (text.split(), list(text), list("".join(text.split()))):
        if len(tokens) == tags and (offsets := align(tokens, text)):
            return _set_words(sentence, text, offsets)
    raise RowError(f"{tags} tags for a text of {len(text.split())} space-separated words; give its tokens too")


def _token_objects(key: str, items: list[Any], text: str | None) -> Sentence:
    """Prodigy's tokens, which are objects."""
    tokens = [item.get("text") if isinstance(item, dict) else item for item in items]
    for i, token in enumerate(tokens):
        if not isinstance(token, str):
            raise RowError(f"word {i + 1} of {key} is {quote(items[i])}, not a string")
    check_length(len(tokens))
    words = [str(token) for token in tokens]
    offsets = None if text is None else align(words, text)
    return Sentence(words, text=text if offsets else None, offsets=offsets)


def json_value(value: Any) -> Any:
    """The nearest value that JSON can hold: bytes, dates and decimals become strings, and NaN null."""
    try:
        # The brackets leave room for the levels that a result row puts around it.
        return orjson.loads(orjson.dumps([[[value]]], _stringify, orjson.OPT_SERIALIZE_NUMPY))[0][0][0]
    except orjson.JSONEncodeError:
        return str(value) if type(value) is int else quote(value).encode(errors="backslashreplace").decode()


def _stringify(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def writable(row: Row, file: str, line: int) -> Row:
    """For rows that orjson did not parse, which may hold what it cannot write."""
    try:
        orjson.dumps([[[row]]])
    except orjson.JSONEncodeError:
        row.id = json_value(row.id)
        try:
            orjson.dumps(row)
        except orjson.JSONEncodeError:
            return RowError("the row holds half of a surrogate pair, which is not Unicode text").row(file, line, row.id)
    return row


_reader = lru_cache(maxsize=8)(RecordReader)
_DEFAULTS = ReadOptions()


def as_row(item: Any, number: int, options: ReadOptions = _DEFAULTS) -> Row:
    """A row from a text, a sequence of words, a dict shaped like a JSONL row, or a Sentence. `item` is not changed."""
    file = "<input>"
    if isinstance(item, Mapping):
        row = _reader(options).read({key: _plain(value) for key, value in item.items()}, file, number)
    elif isinstance(item, Sentence):
        row = _reader(_DEFAULTS).read(
            {"tokens": _plain(item.tokens), "tags": _plain(item.tags), "id": item.id}, file, number
        )
        if isinstance(row, Sentence):
            place = (item.file, item.line) if item.file else (file, number)
            row = replace(item, tokens=row.tokens, tags=row.tags, id=row.id, file=place[0], line=place[1])
    elif isinstance(item, str):
        row = _reader(_DEFAULTS).read({"text": item}, file, number)
    elif isinstance(words := _plain(item), list):
        row = _reader(_DEFAULTS).read({"tokens": words}, file, number)
    else:
        row = RowError(f"{quote(item)} is not a text, a list of words or a dict").row(file, number)
    return writable(as_asked(row, options), file, number)


def _plain(value: Any) -> Any:
    """Tuples, arrays and tensors as lists."""
    if value is None or isinstance(value, str | bytes | int):
        return value
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, Sequence) else value
