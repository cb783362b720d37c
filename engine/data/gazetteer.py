"""Names by entity type, from a list of them or from the entities of a labelled corpus."""

from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from structattack.engine.data.files import display, open_bytes
from structattack.engine.data.schemes import is_entity_tag, spans
from structattack.engine.data.sentence import Invalid, quote
from structattack.engine.data.source import Source
from structattack.engine.data.words import is_unspaced, word_offsets
from structattack.engine.errors import UserError

Name = tuple[str, ...]
_HEAD = 200  # lines by which a list is told from a corpus


class Gazetteer:
    gives = frozenset({"names"})

    def __init__(self, path: Path) -> None:
        found = sorted(set(_listed(path) if _is_list(path) else _annotated(path)))
        if not found:
            raise UserError(f"{display(path)}: holds no names. Give lines of NAME<tab>TYPE, or a corpus with entities.")
        self.by_type: dict[str, list[Name]] = {}
        for kind, name in found:
            self.by_type.setdefault(kind, []).append(name)

    def names(self, draws: list[tuple[str, float, list[str]]]) -> list[Name | None]:
        """For each type, number in [0, 1) and sentence, a name that the sentence does not hold, if there is one."""
        return [self._draw(*draw) for draw in draws]

    def _draw(self, kind: str, number: float, words: list[str]) -> Name | None:
        names, sentence = self.by_type.get(kind, []), _spelt(words)
        by_characters = not any(len(word) > 1 and is_unspaced(word[0]) for word in words)
        for step in range(len(names)):
            name = names[(int(number * len(names)) + step) % len(names)]
            if by_characters:
                name = tuple(part for word in name for part in (_split(word) if is_unspaced(word[0]) else [word]))
            if _spelt(name) not in sentence:
                return name
        return None


def _spelt(words: Name | list[str]) -> str:
    """Without spaces around Han, so that a name is found however it is split."""
    return "".join(word if is_unspaced(word[:1]) else f" {word} " for word in words).casefold()


def _split(text: str) -> Name:
    return tuple(text[start:end] for start, end in word_offsets(text))


def _words(text: str) -> Name:
    """A run of Han stays one word, for the sentences that are not split into characters."""
    runs = groupby(_split(text), lambda word: is_unspaced(word[0]) and word.isalpha())
    return tuple(word for unspaced, run in runs for word in (["".join(run)] if unspaced else run))


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with open_bytes(path) as (stream, _):
        for number, line in enumerate(stream, 1):
            line = line.removeprefix(b"\xef\xbb\xbf").strip(b" \r\n")
            if line and not (line.startswith(b"#") and b"\t" not in line):
                yield number, line


def _is_list(path: Path) -> bool:
    """Two columns, of which the second holds types, where a corpus has tags."""
    rows = [line.decode(errors="replace").split("\t") for _, line in islice(_lines(path), _HEAD)]
    if rows and rows[0][0].startswith("PAR1\x15"):  # Parquet, whose first bytes may hold a tab by chance
        return False
    return not rows or (len(rows[0]) == 2 and not any(is_entity_tag(row[-1]) for row in rows))


def _listed(path: Path) -> Iterator[tuple[str, Name]]:
    for number, line in _lines(path):
        try:
            cells = [cell.strip() for cell in line.decode().split("\t")]
        except UnicodeDecodeError:
            raise UserError(f"{display(path)}:{number}: is not UTF-8; convert the file") from None
        if len(cells) != 2 or not cells[1] or not (name := _words(cells[0])):
            raise UserError(f"{display(path)}:{number}: expected a name, a tab and a type, not {quote(line.decode())}")
        yield cells[1], name


def _annotated(path: Path) -> Iterator[tuple[str, Name]]:
    with Source([path]) as rows:
        for row in rows:
            if isinstance(row, Invalid):
                raise UserError(f"{row.reason}; mend or remove that sentence of the gazetteer")
            entities = ((kind, tuple(row.tokens[start:end])) for start, end, kind in spans(row.tags or ()))
            yield from ((kind, name) for kind, name in entities if all(map(str.strip, name)))
