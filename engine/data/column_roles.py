"""Finding, from a file's first lines, whether it has columns and which holds what."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from structattack.engine.data.columns import COMMENT, DOCSTART, ColumnLayout, split_line
from structattack.engine.data.gold import GoldReader, is_integer, mostly_tags, why_not_tags
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.records import TOKENS
from structattack.engine.data.schemes import is_entity_tag
from structattack.engine.errors import UserError

_PHRASES = {"NP", "VP", "PP", "ADVP", "ADJP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}
_POS = re.compile(r"-?[A-Z][A-Z$|+-]*")
_NOT_WORDS = re.compile(rf"{COMMENT}|{DOCSTART.decode()}$")
_PHRASE = re.compile(r" |.[，。！？]")
_HEADINGS = {*TOKENS, "form", "text"}


@dataclass
class Table:
    """The head of a file, split into cells. Lines with an unusual number of cells are left out."""

    separator: str
    width: int
    sentences: list[list[list[str]]]
    regular: float  # the share of lines that were kept
    header: str | None

    @classmethod
    def of(cls, lines: list[str]) -> "Table":
        words = [line for line in lines if line.strip() and not _NOT_WORDS.match(line)]
        separator = "\t" if 2 * sum("\t" in line.strip() for line in words) >= len(words) else " "
        cells = {line: split_line(line, separator) for line in words}
        widths = Counter(len(cells[line]) for line in words)
        width = max(widths, key=lambda width: (widths[width], width > 1), default=1)
        first = [cell.lower() for cell in cells[words[0]]] if words else []
        named = len(first) > 1 and _HEADINGS.intersection(first) and any(map(_names_labels, first))
        header = words[0] if named and not any(map(is_entity_tag, cells[words[0]])) else None
        sentences: list[list[list[str]]] = [[]]
        for line in lines:
            if not line.strip():
                sentences.append([])
            elif len(cells.get(line, ())) == width and line != header:
                sentences[-1].append(cells[line])
        return cls(separator, width, [rows for rows in sentences if rows], widths[width] / (len(words) or 1), header)

    def column(self, index: int) -> list[str]:
        return [row[index] for rows in self.sentences for row in rows]

    def counts_words(self, index: int) -> bool:
        steps = [(a[index], b[index]) for rows in self.sentences for a, b in pairwise(rows)]
        if not steps:
            return set(self.column(index)) == {"1"}
        return sum(is_integer(a) and is_integer(b) and int(b) == int(a) + 1 for a, b in steps) > 0.7 * len(steps)

    def names_sentences(self, index: int) -> bool:
        steps = [a[index] == b[index] for rows in self.sentences for a, b in pairwise(rows)]
        return len(steps) > 3 and sum(steps) > 0.8 * len(steps)

    def holds_pos(self, index: int) -> bool:
        labels = [cell for cell in self.column(index) if any(map(str.isalnum, cell))]
        return sum(_POS.fullmatch(label) is not None for label in labels) > 0.9 * len(labels) > 0

    def looks_like_columns(self) -> bool:
        """As opposed to plain text, a sentence a line."""
        if self.regular < 0.5 or not self.sentences:
            return False
        if self.width == 1:
            words = self.column(0)
            short = (
                sum(map(len, words)) < 8 * len(words) and sum(word[-1] in "。！？" for word in words) < len(words) / 3
            )
            return self.regular > 0.95 and short and 1 < len(self.sentences) <= len(words) / 2
        if self.separator == "\t":
            return True
        if any(map(self._surely_tags, range(self.width))):
            return self.width <= 12
        last = self.column(self.width - 1)
        labelled = self.holds_pos(self.width - 1) or all(map(is_integer, last)) or 2 * last.count("O") > len(last)
        blocks = 1 < len(self.sentences) <= len(last) / 2
        return self.regular > 0.9 and self.width <= 5 and labelled and (blocks or "O" in last)

    def _surely_tags(self, index: int) -> bool:
        """Lines of prose, too, may start with "I" or "O", or end in "B"."""
        cells = self.column(index)
        sure = any(cell[:2] in ("B-", "I-", "S-") for cell in cells) or (index > 0 and "O" in cells)
        return sure and mostly_tags(cells)


def _names_labels(heading: str) -> bool:
    return re.search(r"tag|label|^ner?\b|^u?pos|bio|iob|entity", heading) is not None


def find_columns(table: Table, options: ReadOptions, file: str) -> tuple[ColumnLayout, str]:
    """The layout and a description of it."""
    gold = GoldReader(options)
    token = _given(options.token_column, "--token-column", table, file)
    tag = _given(options.tag_column, "--tag-column", table, file)
    if token is not None and token == tag:
        raise UserError(f"{file}: --token-column and --tag-column name the same column")
    free = [column for column in range(table.width) if column not in (token, tag)]
    tagged = [c for c in free if table.width > 1 and mostly_tags(table.column(c))]
    if token is None:
        others = [c for c in free if c not in tagged] or free
        if not others:
            raise UserError(f"{file}: its only column cannot hold both words and tags; leave out --tag-column")
        token = next((c for c in others if not table.counts_words(c) and not table.names_sentences(c)), others[0])
        words = table.column(token)
        if (
            sum(_PHRASE.search(word.strip()) is not None for word in words) > len(words) / 2
            and options.format == "auto"
        ):
            raise UserError(
                f"{file}: column {token + 1} holds phrases, not a word a line; keep only the sentences, a line "
                "each, or convert to JSONL; --format text or --format conll reads the file as it is"
            )
        if table.width == 1 and mostly_tags(words) and len(set(words)) > 1:
            raise UserError(f"{file}: it holds tags but no words; each line needs a word, then its tag")
    free = [column for column in free if column != token]
    numbered = 0 in free and table.counts_words(0)
    why = "no gold (name its column with --tag-column)"
    if options.ignore_gold:
        why = "gold ignored"
    if tag is None:
        tagged = [c for c in tagged if c != token and not _holds_phrases(table.column(c))]
        if len(tagged) > 1 and not options.ignore_gold:
            listed = " and ".join(str(column + 1) for column in tagged)
            raise UserError(f"{file}: columns {listed} each hold entity tags; choose one with --tag-column")
        if tagged:
            tag = tagged[0]
        elif free and free[-1] > token:
            labels = table.column(free[-1])
            if options.bare_types or (gold.names and all(map(is_integer, labels))):
                tag = free[-1]
            elif _holds_phrases(labels):
                why = f"no gold: column {free[-1] + 1} holds phrase chunks; --tag-column reads them as entities"
            else:
                why = f"no gold: column {free[-1] + 1} {why_not_tags(labels)}"
    elif not (mostly_tags(table.column(tag)) or gold.names or options.bare_types):
        raise UserError(f"{file}: column {tag + 1} {why_not_tags(table.column(tag))}")
    pos = next((c for c in free if c > token and c != tag and _is_pos(table, c)), None)
    if options.ignore_gold:
        tag, why = None, "gold ignored"
    layout = ColumnLayout(gold, table.separator, table.width, token, tag, pos, numbered, table.header)
    return layout, f"words in column {token + 1} of {table.width}, " + (
        why if tag is None else f"gold in column {tag + 1}"
    )


def _is_pos(table: Table, column: int) -> bool:
    labels = table.column(column)
    return table.holds_pos(column) and "O" not in labels and not mostly_tags(labels)


def _holds_phrases(labels: list[str]) -> bool:
    kinds = {label[2:] for label in labels if label != "O"}
    return bool(kinds) and kinds <= _PHRASES


def _given(number: int | None, option: str, table: Table, file: str) -> int | None:
    if number is None:
        return None
    if not 1 <= abs(number) <= table.width:
        raise UserError(f"{file}: {option} {number} is not among its columns, 1 to {table.width}")
    return number - 1 if number > 0 else table.width + number
