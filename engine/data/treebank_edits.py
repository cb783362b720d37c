"""Editing CoNLL-U so that ids, heads, multiword tokens and the text stay in step."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from structattack.engine.data.edits import Edit, edit_text, last_first
from structattack.engine.data.schemes import is_entity_tag
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.treebank import DEPREL, DEPS, ENTITY_KEYS, FORM, HEAD, ID, LEMMA, MISC, UPOS
from structattack.engine.data.words import Offsets, align, spell

Cells = list[str]

_TEXT = re.compile(r"# ?text *= *(.*)")
_IDS = re.compile(r"(?<![^-])\d+")  # in 4, 2-3 and 4.1, the numbers that name words
_DEPS = re.compile(r"(?<![^|])\d+")
_EMPTY_NODES = re.compile(r"(?<![^|])\d+\.\d+")
_MISC_IDS = re.compile(r"(?<![^|])(?:CopyOf|CxnElt)=[^|]*")


def set_misc(cells: Cells, key: str, value: str | None) -> None:
    items = [item for item in cells[MISC].strip().split("|") if item not in ("_", "") and item.partition("=")[0] != key]
    cells[MISC] = "|".join(items if value is None else [*items, f"{key}={value}"]) or "_"


def is_word(cells: Cells) -> bool:
    return cells[ID].isdigit()


@dataclass
class Token:
    """A piece of the text: one word, or a multiword token and its words."""

    lines: list[Cells]  # the first has the surface form; empty nodes go with the token before them
    gap: str = " "  # what follows it in the text

    @property
    def words(self) -> list[Cells]:
        return list(filter(is_word, self.lines))

    def split(self) -> list["Token"]:
        """A multiword token's words as tokens of their own: "zum" as "zu dem", "don't" as "do" and "n't"."""
        if is_word(self.lines[0]):
            return [self]
        tokens = _group(self.lines[1:])
        joined = "".join(word[FORM] for word in self.words) == self.lines[0][FORM]
        for token in tokens:
            token.gap = "" if joined else " "
        tokens[-1].gap = self.gap
        return tokens


def _group(lines: list[Cells]) -> list[Token]:
    tokens: list[Token] = []
    covered = 0  # the last word of the latest multiword token
    for cells in lines:
        if "." in cells[ID] or (is_word(cells) and int(cells[ID]) <= covered):
            tokens[-1].lines.append(cells)
        else:
            covered = int(cells[ID].rpartition("-")[2])
            tokens.append(Token([cells]))
    return [token for token in tokens if token.words]


@dataclass
class Tree:
    """One CoNLL-U sentence, open to edits."""

    tokens: list[Token]
    comments: list[str] = field(default_factory=list)  # all but the text
    leading: list[Cells] = field(default_factory=list)  # empty nodes before the first word

    @classmethod
    def of(cls, sentence: Sentence) -> "Tree":
        """From the sentence's own lines if it has them, otherwise from its words and annotations."""
        if sentence.conllu is None:
            tree = cls([Token([cells]) for cells in _cells(sentence)])
            tree._space_like(sentence.text or spell(sentence.tokens))
            return tree
        lines = sentence.conllu.split("\n")
        rows = [(line.rstrip("\t ").split("\t") + ["_"] * 9)[:10] for line in lines if not line.startswith("#")]
        first = next(i for i, cells in enumerate(rows) if "." not in cells[ID])
        tree = cls(_group(rows[first:]), leading=rows[:first])
        for token in tree.tokens:
            token.gap = "" if "SpaceAfter=No" in token.lines[0][MISC].split("|") else " "
        for line in lines:
            if text := _TEXT.match(line):
                tree._space_like(text[1])
            elif line.startswith("#"):
                tree.comments.append(line)
        return tree

    @property
    def words(self) -> list[Cells]:
        return [word for token in self.tokens for word in token.words]

    def lines(self) -> Iterator[Cells]:
        yield from self.leading
        for token in self.tokens:
            yield from token.lines

    def text(self) -> tuple[str, Offsets]:
        """The text, and the offsets of the tokens."""
        text, offsets = "", []
        for token in self.tokens:
            form = token.lines[0][FORM]
            offsets.append((len(text), len(text) + len(form)))
            text += form + token.gap
        return text[: offsets[-1][1]], offsets

    def edit(self, edits: Sequence[Edit]) -> None:
        """A replaced word keeps its tags and its place in the tree; an inserted one hangs from the root as `dep`.

        One that lengthens a name is `flat` instead. A deleted word leaves its dependents to the word before it.
        """
        for edit in last_first(edits):
            self.comments = []  # translations and the like no longer hold
            position, inserted = edit["position"], edit["op"] == "insert"
            index = self._token_at(position, alone=not inserted)
            text, offsets = edit_text(*self.text(), [{**edit, "position": index}])
            if edit["op"] == "delete":
                self._delete(position, index)
                self._set_gaps(text, offsets)
                continue
            if inserted:
                self._renumber(lambda number, position=position: number + (number > position))  # type: ignore[misc]
                self.tokens.insert(index, Token([self._new_word(position + 1, in_name="tag" in edit)]))
            cells = self.tokens[index].lines[0]
            cells[FORM], cells[LEMMA], cells[MISC] = edit["token"], "_", f"Edit={edit['op']}"
            self._set_gaps(text, offsets)

    def set_entities(self, tags: Sequence[str]) -> None:
        for cells, tag in zip(self.words, tags, strict=True):
            items = [(item, *item.rpartition("=")[::2]) for item in cells[MISC].split("|")]
            cells[MISC] = "|".join(item for item, key, old in items if not (key in ENTITY_KEYS and is_entity_tag(old)))
            set_misc(cells, ENTITY_KEYS[0], tag)

    def dump(self) -> str:
        """The text comment and the word lines, with no final newline."""
        for token in self.tokens:
            if (not token.gap) != ("SpaceAfter=No" in token.lines[0][MISC].split("|")):
                set_misc(token.lines[0], "SpaceAfter", None if token.gap else "No")
        return "\n".join([f"# text = {self.text()[0]}", *map("\t".join, self.lines())])

    def _space_like(self, text: str) -> None:
        if offsets := align([token.lines[0][FORM] for token in self.tokens], text):
            self._set_gaps(text, offsets)

    def _set_gaps(self, text: str, offsets: Offsets) -> None:
        for token, ((_, end), (start, _)) in zip(self.tokens, pairwise(offsets), strict=False):
            gap = text[end:start]
            token.gap = gap if not gap.strip(" \xa0\u3000") else " "  # the text must stay on one line

    def _token_at(self, position: int, alone: bool) -> int:
        """The token that starts with this word, splitting a multiword token that the edit would break."""
        seen = 0
        for index, token in enumerate(self.tokens):
            if position < seen + len(token.words):
                if alone or position > seen:
                    self.tokens[index : index + 1] = token.split()
                return index + position - seen
            seen += len(token.words)
        return len(self.tokens)

    def _delete(self, position: int, index: int) -> None:
        words = self.words
        gone, heir = words[position], words[position - 1 if position else 1]
        heads, above = {word[ID]: word[HEAD] for word in words}, heir[HEAD]
        while above in heads and above != gone[ID]:
            above = heads.pop(above)
        if above == gone[ID]:  # the heir would come to hang from itself
            heir[HEAD], heir[DEPREL] = gone[HEAD], gone[DEPREL]
        if gone[DEPS] != "_":  # so that all that the graph reached through it is still reached
            heir[DEPS] = f"{heir[DEPS]}|{gone[DEPS]}"
        empty_nodes = self.tokens.pop(index).lines[1:]
        (self.tokens[index - 1].lines if index else self.leading).extend(empty_nodes)
        self._move_empty_nodes(position)
        first = {1: 1} if position == 0 else {}
        self._renumber(lambda number: first.get(number, number - (number > position)))
        for cells in self.lines():
            arcs = {tuple(arc.split(":", 1)) for arc in cells[DEPS].split("|") if ":" in arc}
            arcs = {arc for arc in arcs if arc[0] != cells[ID]}
            ordered = sorted(arcs, key=lambda arc: ([int(n) for n in re.findall(r"\d+", arc[0])], arc[1]))
            cells[DEPS] = "|".join(map(":".join, ordered)) or "_"

    def _move_empty_nodes(self, position: int) -> None:
        """Number those of the deleted word on from those of the word before it."""
        nodes = [cells for cells in self.lines() if cells[ID].startswith((f"{position}.", f"{position + 1}."))]
        new = {cells[ID]: f"{position}.{number}" for number, cells in enumerate(nodes, 1)}
        for cells in self.lines() if new else ():
            cells[ID] = new.get(cells[ID], cells[ID])
            cells[DEPS] = _EMPTY_NODES.sub(lambda match: new.get(match[0], match[0]), cells[DEPS])

    def _renumber(self, new: Callable[[int], int]) -> None:
        def shift(match: re.Match[str]) -> str:
            return str(new(int(match[0])))

        for cells in self.lines():
            cells[ID], cells[HEAD] = _IDS.sub(shift, cells[ID]), _IDS.sub(shift, cells[HEAD])
            cells[DEPS] = _DEPS.sub(shift, cells[DEPS])
            cells[MISC] = _MISC_IDS.sub(lambda item: re.sub(r"(?<=[=,])\d+", shift, item[0]), cells[MISC])

    def _new_word(self, number: int, in_name: bool) -> Cells:
        cells = [str(number), *"_" * 9]
        words = self.words
        if any(word[UPOS] != "_" for word in words):
            cells[UPOS] = "PROPN" if in_name else "X"
        if root := next((word for word in words if word[HEAD] == "0"), None):
            cells[HEAD], cells[DEPREL] = root[ID], "dep"
            if in_name:
                before = words[number - 2]
                cells[HEAD], cells[DEPREL] = before[HEAD if before[DEPREL].startswith("flat") else ID], "flat"
            if root[DEPS] != "_":
                cells[DEPS] = f"{cells[HEAD]}:{cells[DEPREL]}"
        return cells


def _cells(sentence: Sentence) -> list[Cells]:
    rows = [[str(number), token, *"_" * 8] for number, token in enumerate(sentence.tokens, 1)]
    for column, values in ((UPOS, sentence.pos), (HEAD, sentence.heads), (DEPREL, sentence.relations)):
        for cells, value in zip(rows, values or (), strict=False):
            cells[column] = str(value)
    return rows


def edit_treebank(sentence: Sentence, edits: Sequence[Edit]) -> Sentence:
    """The edited sentence, with its CoNLL-U lines, POS and tree. Entity tags are left to the caller."""
    tree = Tree.of(sentence)
    tree.edit(edits)
    columns = [list(column) for column in zip(*tree.words, strict=True)]
    return Sentence(
        columns[FORM],
        id=sentence.id,
        pos=sentence.pos and columns[UPOS],
        heads=sentence.heads and [int(head) for head in columns[HEAD]],
        relations=sentence.relations and columns[DEPREL],
        file=sentence.file,
        line=sentence.line,
        conllu="\n".join([*tree.comments, tree.dump()]),
    )
