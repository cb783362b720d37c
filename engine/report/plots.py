"""Small plots of shares, as PNG files. Only figure objects are used, so matplotlib's own state is left alone."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from structattack.engine.data.output import new_file

Panel = Mapping[str, Sequence[float | None]]  # by name, one figure or one for each seed
_COLOUR = "#2b6cb0"


def plot(path: Path, panels: Mapping[str, Panel], bars: bool, form: str = ".1%") -> None:
    """Panels side by side, by axis label. A mean is a bar from 0, or else a mark among its seeds' dots."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, StrMethodFormatter

    height = 1.0 + 0.5 * max(map(len, panels.values()))
    figure = Figure(figsize=(2.5 + 4 * len(panels), height), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (label, panel) in zip(row, panels.items(), strict=True):
        for place, figures in enumerate(panel.values()):
            if not (values := [value for value in figures if value is not None]):
                continue
            mean = fmean(values)
            if bars:
                axes.bar_label(axes.barh(place, mean, 0.6, color=_COLOUR), [format(mean, form)], padding=3)
            else:
                axes.plot(values, [place] * len(values), "o", color=_COLOUR, alpha=0.45)
                axes.plot(mean, place, "|", color="black", markersize=12)
                axes.annotate(format(mean, form), (mean, place), (0, 8), textcoords="offset points", ha="center")
        axes.set_yticks(range(len(panel)), list(panel))
        axes.set(xlabel=label, ylim=(len(panel) - 0.5, -0.7))
        axes.margins(x=0.15)
        axes.xaxis.set(major_locator=MaxNLocator(5), major_formatter=StrMethodFormatter(f"{{x:{form}}}"))
        axes.spines[["top", "right"]].set_visible(False)
    with new_file(path, overwrite=True) as file:
        figure.savefig(file, format="png", dpi=150)
