"""CoNLL columns: a word a line, and a blank line between sentences."""

import re
from dataclasses import dataclass

from structattack.engine.data.gold import GoldReader, is_integer
from structattack.engine.data.layouts import BLANK, Layout
from structattack.engine.data.sentence import MAX_WORDS, Row, RowError, Sentence, quote

DOCSTART = rb" *-DOCSTART-(?:[ \t][^\n]*)?"
# "#harborfest" and "#" are words; a comment goes on after a space, or is a well-known marker.
COMMENT = r"#+ +[^ \t\n]|#(?:begin|end) document|#[\w.]+ ?=[^\t\n]*$"
_ID = re.compile(r"^# ?(?:sent_id|id) *= *(.*)", re.MULTILINE)
_SPACES = re.compile(r"[ \t]+")


def comment_pattern(separator: str, width: int, tag: int | None, numbered: bool) -> str:
    """What starts a comment line in a file of this shape."""
    if numbered:
        return "#"
    if separator == "\t" or width == 1:
        return COMMENT
    # Between spaces, "# O" is a word and its tag, and "# NN I-NP O" too.
    label = r"(?:O|[BIESLUM](?:[-_]\S+)?|\d+)" if tag is not None else r"[^\sa-z]+"
    cells = [label if column == (tag or width - 1) else r"\S+" for column in range(1, width)]
    return rf"# \S+ = |(?!#\S*[ \t]+{'[ ]+'.join(cells)}[ \t]*$)(?:{COMMENT})"


def split_line(line: str, separator: str) -> list[str]:
    """The cells of a line, however it is padded."""
    if separator == "\t" and "\t" in line.rstrip(" \t"):
        return [cell.strip(" ") or cell for cell in line.rstrip(" \t").split("\t")]
    return _SPACES.split(line.strip(" \t"))


def split_table(text: str, separator: str, width: int) -> list[str] | None:
    """The cells of all lines at once, if each has `width`; column c is then `cells[c :: width + 1]`."""
    cells = text.replace("\n", f"{separator}\n{separator}").split(separator)
    breaks = text.count("\n")
    if len(cells) == (breaks + 1) * (width + 1) - 1 and cells[width :: width + 1].count("\n") == breaks:
        return cells
    return None


def sentence_id(text: str) -> str | None:
    match = _ID.search(text)
    return match[1].rstrip() if match else None


def check_words(words: int) -> None:
    if words > MAX_WORDS:
        raise RowError(f"{words:,} words, over the limit of {MAX_WORDS:,}; put a blank line between sentences")


@dataclass
class ColumnLayout(Layout):
    """Columns count from 0."""

    gold: GoldReader
    separator: str
    width: int
    token: int
    tag: int | None = None
    pos: int | None = None
    numbered: bool = False  # whether column 0 counts each sentence's words
    header: str | None = None  # a line that names the columns

    format = "conll"
    multiline = True

    def __post_init__(self) -> None:
        comment = comment_pattern(self.separator, self.width, self.tag, self.numbered)
        self.comment = comment.encode()
        self.is_comment = re.compile(comment, re.ASCII | re.MULTILINE).match
        self.breaks = b"|".join([BLANK, DOCSTART, *([re.escape(self.header.encode())] if self.header else [])])

    def read(self, raw: bytes, file: str, line: int) -> Row:
        text = body = raw.decode()
        id = None
        if text[0] == "#":
            start = 0
            while self.is_comment(text, start) and (end := text.find("\n", start)) >= 0:
                start = end + 1
            id, body = sentence_id(text[:start]), text[start:]
        try:
            cells = None
            padded = " " in body if self.separator == "\t" else "\t" in body or "  " in body or "\n " in body
            if not padded and ("\n#" not in body or not any(map(self.is_comment, body.split("\n")))):
                cells = split_table(body, self.separator, self.width)
            if cells is None:
                cells = self._split_slowly(text)
            step = self.width + 1
            tokens = cells[self.token :: step]
            check_words(len(tokens))
            if self.numbered:
                _check_numbers(cells[0], cells[-self.width], len(tokens))
            tags = None if self.tag is None else self.gold.read(cells[self.tag :: step], len(tokens))
        except RowError as error:
            return error.row(file, line, id)
        pos = None if self.pos is None else cells[self.pos :: step]
        return Sentence(tokens, tags, id, None, None, pos, None, None, file, line)

    def _split_slowly(self, text: str) -> list[str]:
        cells = []
        needed = max(self.token, self.tag or 0, self.pos or 0) + 1
        for offset, line in enumerate(text.split("\n")):
            if self.is_comment(line):
                continue
            row = split_line(line, self.separator)
            if len(row) != self.width:
                # Tabs keep their cells in place, so unused ones at the end may be left empty.
                if not (needed <= len(row) < self.width and self.separator == "\t" and "\t" in line):
                    raise RowError(f"{len(row)} columns where the file has {self.width}: {quote(line)}", offset)
                row += [""] * (self.width - len(row))
            cells += [*row, "\n"]
        if not cells:
            raise RowError("the sentence has no words")
        return cells[:-1]


def _check_numbers(first: str, last: str, words: int) -> None:
    if is_integer(first) and is_integer(last) and (int(last) - int(first) != words - 1):
        raise RowError(f"{words} words are numbered {first} to {last}; is a line, or a blank line, missing?")
