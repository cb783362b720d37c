"""A comparison's rows as a table, one column a contestant."""

from collections.abc import Callable
from typing import Any

from rich.table import Table

Row = dict[str, Any]

_LINES: dict[str, Callable[[Row], str]] = {
    "Sentences": lambda row: f"{row['sentences']:,}",
    "Sentences a second": lambda row: f"{row['sentences_per_second']:,.2f}",
    "Speed-up": lambda row: f"{row['speedup']:,.2f}x",
    "Examples a second": lambda row: f"{row['examples_per_second']:,.2f}",
    "Examples replayed": lambda row: "{:,} of {:,}".format(*row["replayed"]) if row["replayed"] else "",
    "Queries": lambda row: f"{row['queries']:,}",
    "Tokens": lambda row: "\n".join(f"{count:,} {name}" for name, count in row["tokens"].items()),
    "Share of product rate": lambda row: f"{share:.0%}" if (share := row["share_of_product_rate"]) else "",
    "Peak memory, GB": lambda row: f"{row['peak_bytes'] / 1e9:.2f}",
    "Start-up, s": lambda row: f"{row['startup_seconds']:.1f}",
    "Verdicts": lambda row: f"{row['disagreements']:,} differ" if row["disagreements"] else "agree",
}


def as_table(rows: list[Row]) -> Table:
    table = Table("")
    for row in rows:
        table.add_column(f"({row['contestant']}) {row['name']}", justify="right", overflow="fold")
    for name, cell in _LINES.items():
        cells = list(map(cell, rows))
        table.add_row(name, "the reference" if name == "Verdicts" else cells[0], *cells[1:])
    return table
