"""Reading CoNLL-U."""

import re
from dataclasses import dataclass

from structattack.engine.data.characters import NOT_SPLIT
from structattack.engine.data.column_roles import Table
from structattack.engine.data.columns import DOCSTART, check_words, sentence_id, split_table
from structattack.engine.data.gold import GoldReader, is_integer, mostly_tags
from structattack.engine.data.layouts import BLANK, Layout
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.sentence import MAX_WORDS, Row, RowError, Sentence, quote
from structattack.engine.errors import UserError

ID, FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL, DEPS, MISC = range(10)
ENTITY_KEYS = ("NER", "NE", "ner", "ne", "name", "Entity", "NamedEntity", "")  # "" is a tag with no key

_NOT_WORD = re.compile(r"\n(?:#|\d+[-.]\d+\t)[^\n]*")  # comments, multiword tokens and empty nodes
_NUMBERS = [str(number) for number in range(MAX_WORDS + 1)]
_VALUES = {text: number for number, text in enumerate(_NUMBERS)}
_STEP = 11


@dataclass
class TreebankLayout(Layout):
    gold: GoldReader
    key: str | None  # of the entity tags in MISC

    format = "conllu"
    multiline = True
    breaks = BLANK + b"|" + DOCSTART
    comment = b"#"

    def read(self, raw: bytes, file: str, line: int) -> Row:
        text = raw.decode()
        id = sentence_id(text) if text[0] == "#" else None
        try:
            body = _NOT_WORD.sub("", "\n" + text)[1:]
            cells = split_table(body, "\t", 10) or _split_slowly(text)
            tokens = cells[FORM::_STEP]
            check_words(len(tokens))
            if cells[ID::_STEP] != _NUMBERS[1 : len(tokens) + 1]:
                raise RowError(f"the ids of the words are not 1 to {len(tokens)}; is a line, or a blank line, missing?")
            heads = _heads(cells[HEAD::_STEP])
            tags = None
            if self.key is not None:
                tags = self.gold.read([misc_tag(misc, self.key) or "O" for misc in cells[MISC::_STEP]], len(tokens))
        except RowError as error:
            return error.row(file, line, id)
        pos, relations = _annotated(cells[UPOS::_STEP]), _annotated(cells[DEPREL::_STEP])
        return Sentence(tokens, tags, id, None, None, pos, heads, relations, file, line, text)


def misc_tag(misc: str, key: str) -> str | None:
    for item in misc.strip().split("|"):
        name, _, value = item.rpartition("=")
        if name == key and value != "_":
            return value
    return None


def _split_slowly(text: str) -> list[str]:
    cells = []
    for offset, line in enumerate(text.split("\n")):
        if not _NOT_WORD.match("\n" + line):
            row = line.rstrip("\t ").split("\t")
            if len(row) != 10:
                raise RowError(f"{len(row)} tab-separated columns where CoNLL-U has 10: {quote(line)}", offset)
            cells += [*row, "\n"]
    if not cells:
        raise RowError("the sentence has no words")
    return cells


def _annotated(column: list[str]) -> list[str] | None:
    return None if column.count("_") == len(column) else column


def _heads(column: list[str]) -> list[int] | None:
    """The heads, which must make one tree."""
    if _annotated(column) is None:
        return None
    beyond = len(column) + 1
    heads = [_VALUES.get(cell, beyond) for cell in column]
    if max(heads) >= beyond:
        word = heads.index(max(heads))
        raise RowError(f"the head of word {word + 1} is {quote(column[word])}, not 0 to {len(column)}")
    if fault := tree_fault(heads):
        raise RowError(fault)
    return heads


def tree_fault(heads: list[int]) -> str | None:
    """Why heads that are all in range do not make one tree."""
    if heads.count(0) > 1:
        return f"the tree has {heads.count(0)} roots"
    # Each round doubles how far up the tree a word looks; only those under a cycle never see the root.
    above = [0, *heads]
    for _ in range(len(heads).bit_length()):
        above = [above[head] for head in above]
        if not any(above):
            return None
    return f"the heads make a cycle through word {max(above)}"


def looks_like_treebank(table: Table) -> bool:
    if table.separator != "\t" or table.width != 10 or not table.sentences:
        return False
    rows = [row for rows in table.sentences for row in rows]
    return sum(row[ID][:1].isdigit() and (row[HEAD] == "_" or is_integer(row[HEAD])) for row in rows) > len(rows) / 2


def find_treebank(table: Table, options: ReadOptions, file: str) -> tuple[TreebankLayout, str]:
    """The layout and a description of it."""
    if table.separator != "\t" or table.width != 10:
        raise UserError(f"{file}: CoNLL-U has 10 tab-separated columns; for other columns pass --format conll")
    gold = GoldReader(options)
    if options.ignore_gold:
        return TreebankLayout(gold, None), "gold entities ignored"
    for key in ENTITY_KEYS if options.tags_field is None else (options.tags_field,):
        tags = [tag for misc in table.column(MISC) if (tag := misc_tag(misc, key))]
        if options.tags_field is not None or mostly_tags(tags) or (tags and options.bare_types):
            if not tags:
                raise UserError(f"{file}: no {key}= in the MISC column of its first lines; check --tags-field")
            return TreebankLayout(gold, key), "gold entities in MISC" + (f" as {key}=" if key else "")
    if options.characters and (_annotated(table.column(HEAD)) or _annotated(table.column(UPOS))):
        raise UserError(f"{file}: {NOT_SPLIT}")
    trees = "gold trees, " if _annotated(table.column(HEAD)) else ""
    return TreebankLayout(gold, None), f"{trees}no gold entities (name their MISC key with --tags-field)"
