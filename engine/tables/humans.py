"""A blind sample for human judges, as for the paper's Tables 2 and 5."""

import csv
import io
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from structattack.engine.data.output import new_file
from structattack.engine.tables.steps import digest
from structattack.engine.tables.structured_study import Study, outputs
from structattack.engine.tables.table import Table

_ORIGINALS = "Original sentences"
_SHEET = ["item", "sentence", "analysis", "fluency, 1 to 5", "words with a wrong analysis"]
_KEY = ["item", "method", "source id", "original"]


def humans(study: Study) -> Table:
    runs = {
        "FGSM": study.fgsm(),
        "The paper's method": study.rewritten("paper"),
        "Our default": study.rewritten("default"),
    }
    originals = runs["FGSM"].rows
    methods = {name: outputs(outcome) for name, outcome in runs.items()}
    methods[_ORIGINALS] = outputs(runs["FGSM"], "before")
    items = _draw(methods, originals, study.options.human_sentences)
    random.Random(study.steps.options.seed).shuffle(items)

    sheet, key = [], []
    for item, (method, index) in enumerate(items, 1):
        output, original = methods[method][index], originals[index]
        assert output is not None
        analysis = (
            f"[{i}] {word} → {it}"
            for i, (word, it) in enumerate(zip(output["tokens"], output["predicted"], strict=True), 1)
        )
        sheet.append([item, _as_text(output["tokens"]), " ".join(" ".join(analysis).split()), "", ""])
        key.append([item, method, _as_text([str(original["id"])]), _as_text(original["tokens"])])

    def write(folder: Path) -> None:
        _write(folder / "sheet.csv", _SHEET, sheet)
        _write(folder / "key.csv", _KEY, key)

    # A sheet may be filled in where it lies, so another sample gets another folder.
    name = f"humans/sample-{digest([sheet, key])}"
    study.steps.saved(name, {}, write)
    rows = [{"name": method, "sentences": sum(it == method for it, _ in items)} for method in methods]
    shown = "head, by number, with 0 for the root" if study.task == "parse" else "tag"
    notes = [
        "Nobody has judged these sentences; this is the material for doing so.",
        f"Give the judges {study.steps.root.name}/{name}/sheet.csv, and keep key.csv from them. The analysis is the "
        f"victim's: each word's {shown}.",
        "No source sentence comes twice, and outputs that equal their source are left out.",
    ]
    return Table("A blind sample for human judges", [["sentences"]], rows, notes=notes)


def _draw(methods: dict[str, list[Any]], originals: list[Any], wanted: int) -> list[tuple[str, int]]:
    """Methods take turns at the rows, which are in random order already."""

    def usable(method: str) -> Iterator[int]:
        for index, (output, original) in enumerate(zip(methods[method], originals, strict=True)):
            if index not in taken and output and (method == _ORIGINALS or output["tokens"] != original["tokens"]):
                yield index

    taken: dict[int, str] = {}
    streams = {method: usable(method) for method in methods}
    for _ in range(wanted):
        for method, stream in streams.items():
            if (index := next(stream, None)) is not None:
                taken[index] = method
    return [(method, index) for index, method in taken.items()]


def _as_text(words: list[str]) -> str:
    """In quotation marks, so that a spreadsheet takes it for no formula, number or date."""
    return "“" + " ".join(" ".join(words).split()) + "”"


def _write(path: Path, header: list[str], rows: list[list[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([header, *rows])
    with new_file(path, overwrite=True) as file:
        file.write(text.getvalue().encode("utf-8-sig"))  # without the BOM, Excel reads another encoding
