"""A table of our figures and the paper's, and the files in which all tables of a folder come together."""

import re
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from structattack.engine.data.durable import read_json
from structattack.engine.data.output import new_file
from structattack.engine.errors import UserError
from structattack.engine.tables.columns import COLUMNS
from structattack.engine.tables.steps import Say, exclusive, is_study, write_json

Figures = dict[str, Any]  # `name`, and keys of COLUMNS. Shares run from 0 to 1, and a list has one figure a seed.

MARKDOWN, JSON = "tables.md", "tables.json"
FORMAT, _VERSION = 1, "format.json"
_MARKUP = re.compile(r"[\\|*<\[`]")


@dataclass
class Table:
    title: str
    columns: list[list[str]]  # a wide table is shown in parts
    rows: list[Figures]
    paper: list[Figures] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)  # paths from the folder of all tables

    def markdown(self) -> str:
        rows = self.rows + [row | {"name": f"Paper, other data: {row['name']}"} for row in self.paper]
        parts = ["\n".join(_lines(rows, keys)) for keys in self.columns]
        images = [f"![{Path(image).stem}]({image})" for image in self.images]
        notes = "\n".join(f"- {_escaped(note)}" for note in self.notes)
        return "\n\n".join(filter(None, [f"### {self.title}", *parts, *images, notes]))


def quoted(keys: str, rows: Mapping[str, Sequence[float | None]]) -> list[Figures]:
    """Rows from figures as a paper prints them, with rates in percent."""

    def figure(key: str, value: float | None) -> float | None:
        return round(value / 100, 6) if value is not None and COLUMNS[key][1].endswith("%") else value

    pairs = {name: zip(keys.split(), values, strict=True) for name, values in rows.items()}
    return [{"name": name} | {key: figure(key, value) for key, value in row} for name, row in pairs.items()]


def _lines(rows: list[Figures], keys: list[str]) -> Iterator[str]:
    keys = [key for key in keys if any(row.get(key) is not None for row in rows)]
    if keys:
        yield "| | " + " | ".join(COLUMNS[key][0] for key in keys) + " |"
        yield "| --- |" + " ---: |" * len(keys)
        for row in (row for row in rows if any(row.get(key) is not None for key in keys)):
            cells = (_cell(row.get(key), COLUMNS[key][1]) for key in keys)
            yield f"| {_escaped(row['name'])} | " + " | ".join(cells) + " |"


def _cell(value: Any, form: str) -> str:
    values = value if isinstance(value, list) else [value]
    if None in values:
        return "–"
    shown = [statistics.fmean(values)] + ([statistics.stdev(values)] if len(set(values)) > 1 else [])
    return " ± ".join(format(number, form).removesuffix("%") for number in shown)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def chosen(builders: Mapping[str, Any], only: list[str] | None) -> list[str]:
    for name in only or ():
        if name not in builders:
            raise UserError(f"--only {name}: the tables are {', '.join(builders)}.")
    return [name for name in builders if not only or name in only]


def claim(root: Path, say: Say) -> None:
    """Mark the folder above a study's `root` as one of tables. Where either holds someone else's files, refuse."""
    out, version = root.parent, root.parent / _VERSION
    if version.exists():
        found = read_json(version)
        foreign = [] if isinstance(found, dict) and found.keys() == {"format"} else [version]
    else:
        foreign = [out / name for name in (JSON, MARKDOWN) if (out / name).exists()]
    if root.exists() and not (version.exists() and is_study(root)) and (root.is_file() or any(root.iterdir())):
        foreign.append(root)
    if foreign:
        raise UserError(
            f"{foreign[0]} was not made by `structattack tables`, which would write there. Pass another --out."
        )
    with exclusive(out, _VERSION, say):
        if not version.exists():
            write_json(version, {"format": FORMAT})
        if (found := read_json(version)["format"]) != FORMAT:
            raise UserError(f"{version} has format {found}; this structattack reads format {FORMAT}.")


def publish(
    root: Path, builders: Mapping[str, Callable[[Any], Table]], names: list[str], study: Any, say: Say
) -> dict[str, Table]:
    """Build the named tables of the study in `root`. Each is written as soon as it is done, beside the earlier ones."""
    out, built = root.parent, {}
    for name in names:
        built[name] = builders[name](study)
        with exclusive(out, JSON, say):
            studies = read_json(out / JSON) if (out / JSON).exists() else {}
            tables = studies.get(root.name, {}) | {name: asdict(built[name])}
            studies[root.name] = {name: tables[name] for name in builders if name in tables}
            write_json(out / JSON, studies)
            with new_file(out / MARKDOWN, overwrite=True) as file:
                file.write("\n\n".join(_document(studies)).encode() + b"\n")
    return built


def _document(studies: dict[str, dict[str, Any]]) -> Iterator[str]:
    yield "# Tables"
    yield (
        "Rates are in percent, and ± is the standard deviation over seeds. Rows that start with Paper quote figures "
        "that were measured on other data, with other models."
    )
    for study, tables in studies.items():
        yield f"## {study}"
        yield from (Table(**table).markdown() for table in tables.values())
