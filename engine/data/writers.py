"""Writing labelled sentences as training data."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, get_args

import orjson

from structattack.engine.data.edits import Edit
from structattack.engine.data.files import COLUMN_SUFFIXES, COMPRESSED, JSON_SUFFIXES, display, suffix
from structattack.engine.data.options import ExportOptions, Scheme
from structattack.engine.data.output import new_file
from structattack.engine.data.schemes import convert
from structattack.engine.data.sentence import Sentence, quote
from structattack.engine.data.treebank_edits import Tree
from structattack.engine.errors import UserError

_FORMATS = {
    **dict.fromkeys(JSON_SUFFIXES, "jsonl"),
    **dict.fromkeys((*COLUMN_SUFFIXES, ".tsv", ".txt"), "conll"),
    ".conllu": "conllu",
    ".parquet": "parquet",
}
# Words that a reader of columns would split, trim, or take for something else.
_NO_CELL = re.compile(r"\A\Z|[\x00-\x1f\x85\u2028\u2029]|\A[\s\ufeff]|\s\Z")
_NO_FIRST_CELL = re.compile(rf"{_NO_CELL.pattern}|\A(?:-DOCSTART-(?: |\Z)|#+ |#(?:begin|end) document)")
_NO_FORM = re.compile(rf"{_NO_CELL.pattern}|\s\s")
_NO_MISC = re.compile(rf"{_NO_CELL.pattern}|[|=]")
# Records become Arrow arrays early, since many live lists slow the garbage collector; row groups stay large.
_BATCH_ROWS, _GROUP_BATCHES, _GROUP_BYTES = 256, 64, 128 << 20


@dataclass(slots=True)
class Provenance:
    """Where a written sentence came from. Each field has one type in every row, as `datasets` requires."""

    source_index: int
    source_id: str = ""
    label_source: str = "gold"
    attack: str = ""  # empty for an original
    victim: str = ""
    edits: list[Edit] = field(default_factory=list)
    entity: list[int] = field(default_factory=list)  # the attacked span of the source's words
    criterion: int = 0

    def fields(self) -> dict[str, Any]:
        edits = [{"op": it["op"], "position": it["position"], "token": it["token"]} for it in self.edits]
        return {name: getattr(self, name) for name in _PROVENANCE} | {"edits": edits}


_PROVENANCE = tuple(Provenance.__annotations__)
_OUR_COMMENT = re.compile(rf"# ?(?:sent_id|{'|'.join(_PROVENANCE)}) *=")


class Writer(ABC):
    def __init__(self, out: IO[bytes], options: ExportOptions) -> None:
        self.out, self.options = out, options

    def write(self, sentence: Sentence, provenance: Provenance) -> None:
        """`sentence` needs tags and a string id."""
        if sentence.tags is None or len(sentence.tags) != len(sentence.tokens):
            raise UserError(f"row {provenance.source_index}: its words and labels differ in number")
        try:
            tags = convert(sentence.tags, self.options.scheme)
        except ValueError as error:
            raise UserError(f"row {provenance.source_index}: {error}") from None
        self._write(sentence, tags, provenance)

    @abstractmethod
    def _write(self, sentence: Sentence, tags: list[str], provenance: Provenance) -> None: ...

    def close(self) -> None:
        self.out.flush()


def _record(sentence: Sentence, tags: list[str], provenance: Provenance) -> dict[str, Any]:
    words = {"id": sentence.id, "tokens": sentence.tokens, "ner_tags": tags, "text": sentence.text or ""}
    return words | provenance.fields()


class JsonWriter(Writer):
    def _write(self, sentence: Sentence, tags: list[str], provenance: Provenance) -> None:
        self.out.write(orjson.dumps(_record(sentence, tags, provenance), option=orjson.OPT_APPEND_NEWLINE))


class ParquetWriter(Writer):
    def __init__(self, out: IO[bytes], options: ExportOptions) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        super().__init__(out, options)
        text, number = pa.string(), pa.int64()
        edit = pa.struct({"op": text, "position": number, "token": text})
        kinds = {"tokens": pa.list_(text), "ner_tags": pa.list_(text), "source_index": number, "criterion": number}
        kinds |= {"edits": pa.list_(edit), "entity": pa.list_(number)}
        schema = pa.schema({name: kinds.get(name, text) for name in _record(Sentence([]), [], Provenance(0))})
        self._file = pq.ParquetWriter(out, schema)
        self._batch = lambda records: pa.RecordBatch.from_pylist(records, schema)
        self._table = pa.Table.from_batches
        self._batches: list[Any] = []
        self._records: list[dict[str, Any]] = []

    def _write(self, sentence: Sentence, tags: list[str], provenance: Provenance) -> None:
        self._records.append(_record(sentence, tags, provenance))
        if len(self._records) == _BATCH_ROWS:
            self._flush(_GROUP_BATCHES)

    def _flush(self, least: int) -> None:
        records, self._records = self._records, []
        if records:
            self._batches.append(self._batch(records))
        if len(self._batches) >= least or sum(batch.nbytes for batch in self._batches) > _GROUP_BYTES:
            batches, self._batches = self._batches, []
            self._file.write_table(self._table(batches))

    def close(self) -> None:
        with self._file:
            self._flush(1)


class ColumnWriter(Writer):
    def _write(self, sentence: Sentence, tags: list[str], provenance: Provenance) -> None:
        tokens = sentence.tokens
        joined = "".join(tokens + tags)
        if not joined.isprintable() or " " in joined or "" in tokens or "-DOCSTART-" in tokens:
            _refuse(_NO_FIRST_CELL, tokens, provenance, "CoNLL columns")
            _refuse(_NO_CELL, tags, provenance, "CoNLL columns")
        lines = _comments(sentence, provenance) if self.options.comments else []
        lines += map("\t".join, zip(tokens, tags, strict=True))
        self.out.write(("\n".join(lines) + "\n\n").encode())


class TreebankWriter(Writer):
    def write(self, sentence: Sentence, provenance: Provenance) -> None:
        """A tree or parts of speech will do in place of entity tags."""
        if sentence.tags is None and (sentence.heads or sentence.pos):
            self._write(sentence, [], provenance)
        else:
            super().write(sentence, provenance)

    def _write(self, sentence: Sentence, tags: list[str], provenance: Provenance) -> None:
        _refuse(_NO_FORM, sentence.tokens, provenance, "CoNLL-U")
        _refuse(_NO_MISC, tags, provenance, "CoNLL-U")
        tree = Tree.of(sentence)
        if tags:
            tree.set_entities(tags)
        kept = [comment for comment in tree.comments if not _OUR_COMMENT.match(comment)]
        self.out.write(("\n".join([*kept, *_comments(sentence, provenance), tree.dump()]) + "\n\n").encode())


def _refuse(unwritable: re.Pattern[str], cells: list[str], provenance: Provenance, format: str) -> None:
    for cell in filter(unwritable.search, cells):
        raise UserError(
            f"row {provenance.source_index}: {quote(cell)} cannot be written in {format}, where it would be read as "
            "something else; export to .jsonl or .parquet"
        )


def _comments(sentence: Sentence, provenance: Provenance) -> list[str]:
    lines = [f"# sent_id = {sentence.id}"]
    for name, value in provenance.fields().items():
        if value or name == "source_index":
            plain = isinstance(value, str) and value.isprintable()
            lines.append(f"# {name} = {value if plain else orjson.dumps(value).decode()}")
    return lines


_WRITERS: dict[str, type[Writer]] = {
    "jsonl": JsonWriter,
    "parquet": ParquetWriter,
    "conll": ColumnWriter,
    "conllu": TreebankWriter,
}


def output_format(path: Path, options: ExportOptions) -> str:
    format = _FORMATS.get(suffix(path)) if options.format == "auto" else options.format
    if format is None or format not in _WRITERS:
        raise UserError(f"{display(path)}: end the name in .jsonl, .parquet, .conll or .conllu, or pass --format")
    if format == "parquet" and path.suffix.lower() in COMPRESSED:
        raise UserError(f"{display(path)}: Parquet is compressed already; leave out {path.suffix}")
    if options.scheme not in get_args(Scheme):
        raise UserError(f"--scheme {options.scheme!r} is not one of {', '.join(get_args(Scheme))}")
    return format


@contextmanager
def open_writer(path: Path, options: ExportOptions) -> Iterator[Writer]:
    """The file appears under its name only when the block ends without an error."""
    kind = _WRITERS[output_format(path, options)]
    with new_file(path, options.overwrite) as out, closing(kind(out, options)) as writer:
        yield writer
