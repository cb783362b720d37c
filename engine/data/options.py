"""Options for reading and exporting. Each field is also a command-line option of the same name."""

from dataclasses import dataclass
from typing import Literal

from structattack.engine.option import option

Scheme = Literal["iob1", "iob2", "bioes", "bilou", "bmes"]


@dataclass(frozen=True)
class ReadOptions:
    """What cannot be told, or should not be guessed, from the files themselves."""

    format: Literal["auto", "jsonl", "parquet", "conll", "conllu", "text"] = option(
        "auto", "The input's format; by default it is found from each file's first lines."
    )
    tokens_field: str | None = option(None, "The JSONL or Parquet field that holds the list of words.")
    text_field: str | None = option(None, "The JSONL or Parquet field that holds the untokenized text.")
    tags_field: str | None = option(None, "The field, or the CoNLL-U MISC key, that holds gold tags or spans.")
    id_field: str | None = option(None, "The JSONL or Parquet field that comes back as the result's id.")
    token_column: int | None = option(None, "The CoNLL column of the words, from 1; -1 is the last.")
    tag_column: int | None = option(None, "The CoNLL column of the gold tags, from 1; -1 is the last.")
    tag_names: str | None = option(None, "The names of integer gold tags, in order: O,B-PER,I-PER,...")
    type_map: str | None = option(None, "Rename gold entity types, or drop them with O: person=PER,product=O")
    bare_types: bool = option(False, "Gold tags have no prefix (PER PER O): read each run of a type as an entity.")
    ignore_gold: bool = option(False, "Read the words alone and leave any gold entities aside.")
    # Off is None, which is how the record of a training that began without this field reads.
    characters: bool | None = option(None, "Make each character a word, and keep the entity tags: for Chinese.")


@dataclass(frozen=True)
class ExportOptions:
    """How a run's examples become training data."""

    format: Literal["auto", "jsonl", "parquet", "conll", "conllu"] = option(
        "auto", "The output's format; by default it follows the file's extension."
    )
    scheme: Scheme = option("iob2", "The tag scheme to write.")
    dedupe: bool = option(False, "Write each sequence of words once.")
    with_originals: bool = option(False, "Write every input sentence too, before its examples.")
    allow_predicted: bool = option(False, "Where there is no gold, use the victim's clean prediction as labels.")
    comments: bool = option(False, "In CoNLL columns, put each sentence's id and provenance in comment lines.")
    overwrite: bool = option(False, "Replace the output file if it exists.")
