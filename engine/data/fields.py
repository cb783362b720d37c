"""Finding, from a file's first records, which fields hold what."""

from typing import Any

from structattack.engine.data.annotations import unpack
from structattack.engine.data.gold import NAME_THE_INTEGERS, mostly_tags, why_not_tags
from structattack.engine.data.records import UNDERSTOOD, RecordReader, lists_spans
from structattack.engine.data.sentence import quote
from structattack.engine.errors import UserError


def survey(reader: RecordReader, records: list[dict[str, Any]], file: str) -> str:
    """Tell `reader` which fields are not gold after all, and describe what it will read."""
    options = reader.options
    keys = tuple(dict.fromkeys(key for record in records for key in record))
    present = ", ".join(keys[:20]) or "none"
    for name in ("tokens", "text", "tags", "id"):
        given = getattr(options, f"{name}_field")
        if given is not None and given not in keys:
            raise UserError(f"{file}: no field {given!r} for --{name}-field; its fields are: {present}")
    fields = reader.fields(keys)
    if not fields.words:
        raise UserError(f"{file}: no known field (it has: {present}); {UNDERSTOOD}")

    def values(key: str) -> list[Any]:
        return [record[key] for record in records if record.get(key) is not None]

    words = next((key for key in fields.words if any(isinstance(v, list) for v in values(key))), None)
    text = next((key for key in fields.text if any(isinstance(v, str) for v in values(key))), None)
    parts = [f"words in {words!r}" if words or not text else f"text in {text!r}"]
    if not words and not text:
        key = fields.words[0]
        raise UserError(f"{file}: {key!r} holds {quote(next(iter(values(key)), None))}; {UNDERSTOOD}")

    found = {key: _fault(reader, key, values(key), text is not None) for key in fields.tags}
    faults = {key: fault for key, fault in found.items() if fault}
    if options.tags_field and faults.get(options.tags_field, NAME_THE_INTEGERS) != NAME_THE_INTEGERS:
        raise UserError(f"{file}: --tags-field {options.tags_field!r} {faults[options.tags_field]}")
    empty = [key for key in fields.tags if key not in faults and values(key) and not any(values(key))]
    gold = [key for key in fields.tags if key not in faults and any(values(key))]
    reader.not_gold = set(faults)
    if gold or not faults:
        gold += empty
    else:  # an empty list beside an annotation that is not understood must not read as "no entities"
        reader.not_gold.update(empty)
    if fields.id:
        parts.append(f"ids in {fields.id!r}")
    if gold:
        parts.append(f"gold in {gold[0]!r}")
    elif options.ignore_gold:
        parts.append("gold ignored")
    else:
        reasons = [f"{key!r} {fault}" for key, fault in faults.items()]
        parts.append(f"no gold: {reasons[0]}" if reasons else "no gold (name its field with --tags-field)")
    return ", ".join(parts)


def _fault(reader: RecordReader, key: str, values: list[Any], has_text: bool) -> str | None:
    """Why a field with a usual name does not hold gold entities."""
    lists = [value for value in values if isinstance(value, list)]
    if values and not lists:
        return f"holds {quote(values[0])}, not a list of tags or spans"
    items = [item for value in lists for item in value]
    if not items:
        return None if not lists or lists_spans(key, has_text) else "is empty"
    if any(map(unpack, items)):
        return None if has_text else "holds spans, but there is no text for their offsets to count in"
    labels = [item.strip() for item in items if isinstance(item, str)]
    if 2 * len(labels) < len(items):
        if not any(type(item) is int for item in items):
            return f"has the unknown layout {quote(items[0])}; spans need a start, an end and a label"
        if not reader.gold.names and key not in reader.names:
            return NAME_THE_INTEGERS
        labels = reader.gold.names or reader.names[key]
    if mostly_tags(labels) or reader.options.bare_types:
        return None
    fault = why_not_tags(labels)
    return None if fault == NAME_THE_INTEGERS and reader.gold.names else fault
