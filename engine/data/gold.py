"""Gold tags as files hold them, turned into IOB2."""

from collections.abc import Iterable, Sequence
from typing import Any

from structattack.engine.data.options import ReadOptions
from structattack.engine.data.schemes import Span, from_spans, is_entity_tag, spans
from structattack.engine.data.sentence import RowError, quote
from structattack.engine.errors import UserError

NAME_THE_INTEGERS = "holds integers with no names; give them in order with --tag-names O,B-PER,I-PER,..."


class GoldReader:
    """Applies the names of integer tags and the user's renaming of types."""

    def __init__(self, options: ReadOptions) -> None:
        self.bare_types = options.bare_types
        self.names = [name.strip() for name in options.tag_names.split(",")] if options.tag_names else None
        for name in self.names or ():
            if not self.understands(name):
                raise UserError(f"--tag-names: {name!r} is not an entity tag; write them as O,B-PER,I-PER,...")
        self.types: dict[str, str] = {}
        for pair in filter(str.strip, (options.type_map or "").split(",")):
            old, _, new = map(str.strip, pair.partition("="))
            if not new or "=" in new or self.types.setdefault(old, new) != new:
                raise UserError(f"--type-map: cannot read {pair!r}; name each type once, as in person=PER,product=O")

    def understands(self, label: str) -> bool:
        return is_entity_tag(label) or (self.bare_types and bool(label))

    def read(self, values: Sequence[Any], words: int, names: Sequence[str] | None = None) -> list[str]:
        """IOB2 from one label or index a word. `names` are the file's own, which the user's override."""
        if len(values) != words:
            raise RowError(f"{words} tokens but {len(values)} tags")
        if values.count("O") == words:
            return list(values)
        names = self.names or names
        if names and set(map(type, values)) == {int} and min(values) >= 0 and max(values) < len(names):
            values = [names[value] for value in values]
        try:
            entities = spans(values)
        except (ValueError, TypeError):
            entities = spans([self._label(value, names, i) for i, value in enumerate(values)])
        return self.tags(entities, words)

    def tags(self, entities: Iterable[Span], words: int) -> list[str]:
        # Renaming spans, not tags, keeps two neighbours apart when their types merge.
        if self.types:
            entities = [(a, b, new) for a, b, kind in entities if (new := self.types.get(kind, kind)) != "O"]
        return from_spans(entities, words)

    def _label(self, value: Any, names: Sequence[str] | None, word: int) -> str:
        if names and (type(value) is int or is_integer(value)):
            if not 0 <= int(value) < len(names):
                raise RowError(f"tag {value} of word {word + 1} is no index into the {len(names)} tag names")
            value = names[int(value)]
        label = value.strip() if isinstance(value, str) else ""
        if not self.understands(label):
            raise RowError(f"tag {quote(value)} of word {word + 1} is not an entity tag such as O or B-PER")
        return label if is_entity_tag(label) else f"I-{label}"


def is_integer(value: object) -> bool:
    """Whether this is an integer written as text."""
    return isinstance(value, str) and value.isascii() and len(value) < 19 and value.removeprefix("-").isdigit()


def mostly_tags(labels: Sequence[str]) -> bool:
    """Whether a column or field holds entity tags. A few bad ones are faults of their rows, not of the file."""
    tags = [label for label in labels if is_entity_tag(label)]
    if len(tags) == len(labels):
        return bool(tags)
    prefixed = any(len(tag) > 1 or tag == "B" for tag in tags)
    return 2 * len(tags) >= len(labels) and (prefixed or ("O" in tags and len(labels) - len(tags) == 1))


def why_not_tags(labels: Sequence[str]) -> str:
    """The end of a note on labels that `mostly_tags` turned down."""
    if all(map(is_integer, labels)):
        return NAME_THE_INTEGERS
    other = next((label for label in labels if not is_entity_tag(label)), "")
    hint = "; if they are entity types, pass --bare-types" if "O" in labels else ""
    return f"holds labels such as {quote(other)}, which are not entity tags{hint}"
