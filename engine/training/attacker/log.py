"""A line of figures for each update, and their plot."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson

from structattack.engine.training.attacker.presets import Recipe
from structattack.engine.training.attacker.rollout import Terms
from structattack.engine.training.folder import LOG

PLOT = "log.png"
_PANELS = {
    "Reward": ("reward",),
    "Its terms": ("structure", "fluency", "meaning", "length", "repeats", "unknown"),
    "The victim's error on words": ("against_b", "consensus"),
    "Perplexity over the sources'": ("perplexity_ratio",),
    "BERTScore": ("bertscore",),
    "Changed share": ("changed_share",),
    "Nats a sample": ("kl", "entropy"),
    "Weights": ("fluency_weight", "meaning_weight", "length_weight"),
    "Samples a second": ("samples_per_second",),
}


def describe(terms: Terms, parts: dict[str, np.ndarray], recipe: Recipe) -> dict[str, float]:
    """The means over the samples that could be measured."""
    known = np.isfinite(np.sum(terms, 0))
    count = max(int(known.sum()), 1)
    total = Terms(*(float(column[known].sum()) for column in terms))
    scored = terms.scored[known] / max(total.scored, 1)
    means = {name: float(part[known].sum()) / count for name, part in parts.items()}
    figures = {"reward": sum(means.values()), **means} | {
        "against_b": total.against_b / max(total.words, 1),
        "consensus": total.consensus / max(total.agreed, 1),
        "perplexity_ratio": float(np.exp((terms.loss - terms.source_loss)[known] @ scored)),
        "bertscore": float(terms.bertscore[known] @ scored),
        "changed_share": total.edits / max(total.source_words, 1),
        "length_ratio": total.words / max(total.source_words, 1),
    }
    models = {"perplexity_ratio": recipe.fluency_model, "bertscore": recipe.meaning_model}
    return {name: figure for name, figure in figures.items() if models.get(name) != "none"}


class Log:
    def __init__(self, folder: Path) -> None:
        self._path = folder / LOG
        self._rows: list[dict[str, Any]] | None = None

    def add(self, row: dict[str, Any]) -> None:
        if self._rows is None:  # a killed training logged steps that it must now take again
            lines = self._path.read_bytes().splitlines(True)[: row["step"] - 1] if self._path.exists() else []
            whole = [line for line in lines if line.endswith(b"\n")]
            self._path.write_bytes(b"".join(whole))
            self._rows = list(map(orjson.loads, whole))
        self._rows.append({name: round(value, 5) for name, value in row.items()})
        with self._path.open("ab") as file:
            file.write(orjson.dumps(self._rows[-1], option=orjson.OPT_APPEND_NEWLINE))

    def means(self, steps: int) -> dict[str, float]:
        rows = (self._rows or [])[-steps:]
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[-1] if name != "step"}

    def plot(self, folder: Path) -> None:
        from matplotlib.figure import Figure

        rows = self._rows or []
        window = max(len(rows) // 40, 1)
        figure = Figure(figsize=(12, 8))
        figure.subplots_adjust(0.05, 0.06, 0.98, 0.95, 0.2, 0.35)
        for axes, (title, names) in zip(figure.subplots(3, 3).flat, _PANELS.items(), strict=True):
            for name in names:
                smooth = np.convolve([row.get(name, np.nan) for row in rows], np.ones(window) / window, "valid")
                axes.plot([row["step"] for row in rows[window - 1 :]], smooth, label=name)
            axes.set_title(title)
            if len(names) > 1:
                axes.legend(fontsize="small")
        figure.supxlabel("Update")
        figure.savefig(folder / PLOT, dpi=80)
