"""What the sections of a picture share: scales, colours and the legend."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FixedLocator, MaxNLocator, NullLocator

from .labels import literal

WIDTH_INCHES = 10.0
PANEL_INCHES = 2.8
LEGEND_LETTERS = 110  # across the picture
LEGEND_LINE_INCHES = 0.22
MARKERS = "osD^vPX"  # their number has no factor in common with the ten colours, so 70 series differ


class Section(NamedTuple):
    height_inches: float
    draw: Callable[[SubFigure], None]


def colour(index: int) -> str:
    return f"C{index % 10}"


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def with_unit(value: float, unit: str) -> str:
    return str(EngFormatter(unit)(float(f"{value:.3g}")))


def log_ticks(low: float, high: float) -> list[float]:
    """Round values, at least two of them however narrow the range."""
    decades = math.log10(high / low)
    if decades < 0.8:
        ticks = list(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high))
    else:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1, math.ceil(decades / 8))
        ticks = [digit * 10.0 ** power for power in powers for digit in ((1, 2, 5) if decades < 3 else (1,))]
    return [tick for tick in ticks if low <= tick <= high]


def label_axis(axis: Axis, ticks: list[float], unit: str) -> None:
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(EngFormatter(unit))


def scale_logarithmically(panel: Axes, low: float, high: float, unit: str) -> None:
    margin = max(1.1, (high / low) ** 0.06)
    panel.set_ylim(low / margin, high * margin)
    panel.set_yscale("log")
    label_axis(panel.yaxis, log_ticks(low / margin, high * margin), unit)


class Legend:
    """Has a strip of its own below the panels, so that it hides no data however long it is."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._texts = [literal(label) for label in labels] if len(labels) > 1 else []
        longest = max(map(len, self._texts), default=0)
        self._columns = max(1, min(len(self._texts), LEGEND_LETTERS // (longest + 10)))
        lines = math.ceil(len(self._texts) / self._columns) + sum(text.count("\n") for text in self._texts)
        self.height_inches = 0.01 + lines * LEGEND_LINE_INCHES

    def draw(self, strip: Axes) -> None:
        strip.set_axis_off()
        if not self._texts:
            return
        handles = [Line2D([], [], color=colour(index), marker=marker(index)) for index in range(len(self._texts))]
        # The texts are set afterwards, since matplotlib drops an entry that begins with an underscore.
        legend = strip.legend(handles, ["-"] * len(handles), loc="center", ncol=self._columns, frameon=False)
        legend.set_in_layout(False)
        for entry, text in zip(legend.get_texts(), self._texts):
            entry.set_text(text)


def stacked_section(title: str, labels: Sequence[str], count: int, fill: Callable[[list[Axes]], None]) -> Section:
    """Panels over one horizontal axis, with a title above and a legend below."""
    legend = Legend(labels)

    def draw(section: SubFigure) -> None:
        section.suptitle(literal(title, 90), fontweight="bold")
        grid = section.add_gridspec(count + 1, height_ratios=[PANEL_INCHES] * count + [legend.height_inches * 1.2])
        panels = [section.add_subplot(grid[0])]
        panels += [section.add_subplot(grid[row], sharex=panels[0]) for row in range(1, count)]
        for panel in panels:
            panel.grid(color="0.9")
            panel.set_axisbelow(True)
        fill(panels)
        legend.draw(section.add_subplot(grid[count]))

    return Section(count * PANEL_INCHES + legend.height_inches * 1.2 + 0.9, draw)
