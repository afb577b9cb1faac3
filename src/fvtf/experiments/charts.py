"""Charts as SVG."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, NamedTuple

import numpy as np

from fvtf.experiments.intervals import Interval
from fvtf.extras import needs_extra

with needs_extra("report"):
    import matplotlib
    from cycler import cycler
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

BLUE, GREY = "#2563eb", "#94a3b8"
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"])
    * cycler(color=[BLUE, "#ea580c", "#059669", "#9333ea", "#ca8a04", "#db2777", "#475569"]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e2e8f0",
    "legend.frameon": False,
    "font.size": 9,
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "fvtf",  # the same chart is the same file
}
Series = Mapping[str, tuple[Any, Any]]


class Chart(NamedTuple):
    title: str
    svg: str


def _chart[**Arguments](
    draw: Callable[Concatenate[Axes, Arguments], None],
) -> Callable[Concatenate[str, Arguments], Chart]:
    """Turn a function that draws on axes into one that takes a title and gives a Chart."""

    @wraps(draw)
    def chart(title: str, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Chart:
        with matplotlib.rc_context(STYLE):
            figure, text = Figure(figsize=(4.3, 3.3), layout="constrained"), io.StringIO()
            draw(figure.add_subplot(title=title), *arguments, **options)
            figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return Chart(title, text.getvalue())

    return chart


@_chart
def curves(axes: Axes, series: Series, x: str, y: str) -> None:
    """Shares against shares, with the diagonal."""
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    _lines(axes, series, x, y, "")


@_chart
def calibration(axes: Axes, scores: Sequence[float], rates: Sequence[Interval]) -> None:
    """Click rates with their intervals against mean scores, and the diagonal as far as the data go."""
    value, low, high = np.array(rates).T
    end = max(*scores, *high)
    axes.plot([0, end], [0, end], color=GREY, linestyle=":")
    axes.errorbar(scores, value, yerr=[value - low, high - value], fmt="o-", markersize=4, capsize=2, color=BLUE)
    axes.set(xlabel="mean score of each tenth of the rows", ylabel="click rate")


@_chart
def by_epoch(axes: Axes, series: Series, y: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _lines(axes, series, "epoch", y, "o")


@_chart
def gaps(axes: Axes, intervals: Mapping[str, Interval], x: str) -> None:
    """A row for each name: a difference with its interval."""
    value, low, high = np.array(list(intervals.values())).T
    axes.axvline(0, color=GREY)
    axes.errorbar(value, np.arange(len(value)), xerr=[value - low, high - value], fmt="o", markersize=4, capsize=2)
    _rows(axes, list(intervals), x)


@_chart
def bars(axes: Axes, values: Mapping[str, float], x: str, marked: Sequence[str] = (), form: str = "%.3g") -> None:
    colours = [BLUE if name in marked or not marked else GREY for name in values]
    axes.bar_label(axes.barh(np.arange(len(values)), list(values.values()), color=colours), fmt=form, padding=3)
    axes.margins(x=0.12)
    _rows(axes, list(values), x)


def _lines(axes: Axes, series: Series, x: str, y: str, marker: str) -> None:
    lines = [axes.plot(*points, marker=marker, markersize=4)[0] for points in series.values()]
    axes.legend(lines, list(series), ncols=1 + len(series) // 8)
    axes.set(xlabel=x, ylabel=y)


def _rows(axes: Axes, names: list[str], x: str) -> None:
    axes.set_yticks(np.arange(len(names)), names)
    axes.set(xlabel=x, ylim=(len(names) - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid(axis="y", visible=False)
