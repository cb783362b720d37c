"""A finished run, in the terminal."""

from itertools import islice
from typing import Any

from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from structattack.cli.console import duration, out, printable, say
from structattack.engine.attacks.results import apply_edits
from structattack.engine.report.wording import percent
from structattack.engine.runs import Run
from structattack.engine.runtime.folder import read_results

_EXAMPLES = 3
_SEARCHED = 20_000  # rows, for examples and reasons to show
_CONTEXT = 8  # words kept on each side of what is highlighted


def show_run(run: Run) -> None:
    summary = run.summary
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in _figures(run):
        table.add_row(name, Text(printable(value)))
    out.print(table)

    head = islice(read_results(run.folder), _SEARCHED if summary["examples"] else 0)
    for row in islice((row for row in head if row["examples"]), _EXAMPLES):
        example = row["examples"][0]
        out.print(Text(f"\nRow {row['index']}: {printable(_why(row, example))}", "dim"))
        out.print(_highlighted(row, example))
    unusable = summary["statuses"]["invalid"] + summary["statuses"]["too_long"]
    head = islice(read_results(run.folder), _SEARCHED if unusable else 0)
    for row in islice((row for row in head if "reason" in row), min(unusable, _EXAMPLES)):
        say(f"{row['status']}: {row['reason']}", "yellow")
    for warning in summary["warnings"]:
        say(warning, "yellow")


def _figures(run: Run) -> list[tuple[str, str]]:
    summary, seconds = run.summary, run.summary["seconds"]
    statuses = ", ".join(f"{count:,} {status}" for status, count in summary["statuses"].items() if count)
    lines = [("Rows", f"{summary['rows']:,}: {statuses}"), ("Success rate", _rate(summary))]
    if summary.get("strict_asr") is not None:
        lines.append(("Strict rate", f"{summary['strict_asr']:.1%}, leaving out possible label shift"))
    if summary["paper_sentences"]:
        over = f"the {summary['paper_sentences']:,} sentences with a gold entity and an O"
        lines.append(("As in the paper", f"{percent(summary['paper_asr'])} of {over}"))
    if "easr1" in summary:
        lines.append(("Entities broken", f"EASR1 {percent(summary['easr1'])}, EASR2 {percent(summary['easr2'])}"))
    if clean := summary["clean"]:
        lines.append(("Clean F1", "{f1:.1%} (precision {precision:.1%}, recall {recall:.1%})".format(**clean)))
    lines += _structure(summary["structure"], summary["workers"][0]["task"]) if "structure" in summary else []
    lines.append(("Examples", f"{summary['examples']:,} from {summary['queries']:,} queries"))
    if summary.get("edit_distance"):
        similarity = "" if summary["similarity"] is None else f", similarity {summary['similarity']:.3f}"
        lines.append(("Closeness", f"edit distance {summary['edit_distance']:.2f}{similarity}"))
    speed = f"{summary['rows_per_second']:,.1f} rows a second for {duration(seconds['attack'])}"
    lines.append(("Speed", f"{speed}, after {duration(seconds['startup'])} of start-up"))
    lines.append(("Attacker" if summary["statuses"].get("generated") else "Victim", _path(summary["workers"])))
    if whole := summary["estimate"]:
        yields = f"{whole['rows']:,} rows, {whole['examples']:,} examples, {decimal(whole['bytes'])}"
        lines.append(("Whole input", f"about {yields} and {duration(whole['seconds'])}"))
    return [*lines, ("Results", str(run.folder))]


def _structure(figures: dict[str, Any], task: str) -> list[tuple[str, str]]:
    before, after = figures["before"], figures["after"]
    names = {"accuracy": "UAS" if task == "parse" else "Accuracy", "las": "LAS"}
    lines = [
        (name, f"{before[key]:.1%} clean" + (f", {after[key]:.1%} attacked" if after[key] is not None else ""))
        for key, name in names.items()
        if before[key] is not None
    ]
    if before["against_references"]:
        for unit in ("words", "sentences"):
            old, new = before["against_references"][unit], after["against_references"][unit]
            kinds = {"b": "B", "c": "C", "union": "union", "consensus": "consensus", "coverage": "its coverage"}
            changes = [f"{name} {percent(old[key])}→{percent(new[key])}" for key, name in kinds.items()]
            lines.append((f"Errors, {unit}", ", ".join(changes)))
    if before["non_trees"] or after["non_trees"]:
        lines.append(("Not trees", f"{before['non_trees']:,} clean, {after['non_trees']:,} attacked"))
    if before["perplexity"]:
        lines.append(("Perplexity", f"{before['perplexity']:.1f} clean, {after['perplexity']:.1f} attacked"))
    meaning = f"; BERTScore {figures['bertscore']:.3f}" if figures["bertscore"] is not None else ""
    return [*lines, ("Changed", f"{figures['changed_share']:.1%} of the words{meaning}")]


def _rate(summary: dict[str, Any]) -> str:
    if summary["statuses"].get("generated"):
        return "none: there is no victim"
    if summary["asr"] is None:
        return "none: no sentence could be attacked"
    low, high = summary["asr_interval"]
    rate = f"{summary['asr']:.1%} (95% interval {low:.1%} to {high:.1%})"
    return rate + (f"; up to {summary['asr_upper']:.1%} with no budget" if summary["statuses"]["budget"] else "")


def _path(workers: list[dict[str, Any]]) -> str:
    first = workers[0]
    screen = f", behind a screen ({first['screen']})" if first["screen"] else ""
    where = first["device"].split(" (GPU")[0] if len(workers) == 1 else f"{len(workers)} workers"
    return f"{first['path']}{screen}, on {where}" + (
        f"; entities masked with {first['mask']}" if "mask" in first else ""
    )


def _why(row: dict[str, Any], example: dict[str, Any]) -> str:
    if "predicted" not in example:
        return " ".join(row["tokens"])
    if example["label_source"] == "references":
        return f"{'heads' if row['task'] == 'parse' else 'tags'} on which the references agree → the victim's"
    if "task" in row:
        old = ", ".join(row["tokens"][edit["position"]] for edit in example["edits"])
        return f"new words for {old} change the {'heads, shown by number' if row['task'] == 'parse' else 'tags'}"
    if example.get("criterion") == 2:
        entity = " ".join(row["tokens"][slice(*example["entity"])])
        return f"the new word's tag changes when {entity} is masked"
    if "strict" in row:
        return "the edits change tags" + ("" if row["strict"] else ", which may be label shift")
    return "the edit changes the tags of other words"


def _outvoted(row: dict[str, Any], example: dict[str, Any]) -> Text:
    new = apply_edits([""] * len(row["tokens"]), example["edits"], "new")
    text = Text("  ")
    for i, word in enumerate(map(printable, example["tokens"])):
        text.append(f"[{word}]" if new[i] else word, "bold green" if new[i] else "")
        a, b, c = (it[i] for it in (example["predicted"], *example["references"])) if "task" in row else (0, 0, 0)
        text.append(printable(f"/{b}→{a} ") if a != b == c else " ", "red")
    return text


def _highlighted(row: dict[str, Any], example: dict[str, Any]) -> Text:
    """Edits stand in brackets and changes beside their words, so that they show without colour too."""
    if "predicted" not in example or example["label_source"] == "references":
        return _outvoted(row, example)
    before = apply_edits(row["predicted"], example["edits"], "new")
    marked = [i for i, tag in enumerate(example["predicted"]) if tag != before[i]]
    text, shown = Text("  "), True
    for i, (word, old, new) in enumerate(zip(example["tokens"], before, example["predicted"], strict=True)):
        near, word = any(abs(i - at) <= _CONTEXT for at in marked), printable(word)
        if old == "new":
            text.append(f"[{word}]", "bold green").append(printable(f"/{new} "), "green")
        elif old != new:
            text.append(word, "bold red").append(printable(f"/{old}→{new} "), "red")
        elif near or shown:
            text.append(f"{word} " if near else "… ", "underline" if near and new != "O" and "task" not in row else "")
        shown = near
    return text
