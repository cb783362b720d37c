"""How fast the host is, from file to file: python -m structattack.bench.host DATA SENTENCES..."""

import tempfile
from pathlib import Path
from typing import Any

import orjson
import typer

from structattack.bench.compare import draw, write_sentences
from structattack.bench.contestants import in_fresh_process, peak_memory
from structattack.bench.corpus import enlarged
from structattack.engine import ReadOptions, RunOptions, VictimOptions, run


def _run(data: Path, out: Path) -> dict[str, Any]:
    summary = run(
        data, VictimOptions("structattack.bench.cheap:victim"), options=RunOptions(str(out), threads=1)
    ).summary
    rows = summary["rows"]
    return {
        "sentences": rows,
        "seconds": summary["seconds"]["attack"],
        "sentences_per_second": summary["rows_per_second"],
        "peak_bytes": peak_memory(),
        "entities_per_sentence": round(summary["counts"]["entities"] / rows, 2),
        "queries_per_sentence": round(summary["queries"] / rows, 2),
        "examples_per_sentence": round(summary["examples"] / rows, 2),
    }


def main(data: str, sentences: list[int]) -> None:
    """Attack the cheap victim, on one thread, with DATA enlarged to each size. Prints a line of JSON for each."""
    small = draw([data], ReadOptions(), 100_000, seed=0)
    for count in sentences:
        with tempfile.TemporaryDirectory() as folder:
            write_sentences(enlarged(small, count), Path(folder, "data.jsonl"))
            print(orjson.dumps(in_fresh_process(_run, Path(folder, "data.jsonl"), Path(folder, "run"))).decode())


if __name__ == "__main__":
    from structattack.bench.host import main as importable  # a fresh process must find `_run` by its module's name

    typer.run(importable)
