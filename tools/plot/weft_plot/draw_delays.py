"""weft-probe's delays over time."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import EngFormatter

from .axes import Section, colour, label_axis, log_ticks, marker, scale_logarithmically, stacked_section, with_unit
from .delays import Run
from .labels import Facets, counted, title_and_labels

TITLES = {1: "Round trip", 2: "Forward, client to server", 3: "Backward, server to client"}  # by column of a Run
TIME_UNITS = (("h", 3600e9, 3), ("min", 60e9, 5), ("s", 1e9, 1), ("ms", 1e6, 1), ("µs", 1e3, 0))  # and from how many


def has_column(run: Run, column: int) -> bool:
    return bool(np.isfinite(run.least[:, column]).any())


def darker(tint: str) -> list[float]:
    return [0.55 * part for part in to_rgb(tint)]


def scale_delays(panel: Axes, low: float, high: float) -> None:
    if low > 0:
        scale_logarithmically(panel, low, high, "s")
        return
    # A one-way delay can be negative, within the error of the clocks' offset.
    linear = 10.0 ** math.ceil(math.log10(max(-low, high / 1e4, 1e-9)))
    if high < 10 * linear:
        panel.yaxis.set_major_formatter(EngFormatter("s"))
        return
    panel.set_yscale("symlog", linthresh=linear)
    panel.set_ylim(low - linear / 5, high * 1.5)
    label_axis(panel.yaxis, [0, *log_ticks(linear, high * 1.5)], "s")


def draw_delay(panel: Axes, column: int, runs: list[Run], unit_ns: float) -> None:
    lows, highs = [], []
    for index, run in enumerate(runs):
        if not has_column(run, column):
            continue
        times, tint = run.mean[:, 0] / unit_ns, colour(index)
        least, mean, greatest = (values[:, column] * 1e-9 for values in (run.least, run.mean, run.greatest))
        is_sliced = run.probes > len(times)
        if is_sliced:
            panel.fill_between(times, least, greatest, color=tint, alpha=0.2, linewidth=0.5)
            panel.plot(times, mean, color=darker(tint), linewidth=0.9, zorder=3)
        dot_size = 3 if len(times) > 200 else 5
        panel.plot(times, greatest, marker(index), color=tint, markeredgewidth=0, markersize=dot_size)
        lows.append(float(np.nanmin(least)))
        highs.append(float(np.nanmax(greatest)))
    scale_delays(panel, min(lows), max(highs))
    panel.set_title(f"{TITLES[column]}: {with_unit(min(lows), 's')} to {with_unit(max(highs), 's')}", loc="left")


def facets_of(name: str, number: int, runs: list[Run]) -> Facets:
    run = runs[number]
    has_one_way = has_column(run, 2) or has_column(run, 3)
    return (name, f"run {number + 1}" if len(runs) > 1 else "", counted(run.probes, "probe"),
            "" if has_one_way else "no one-way delays")


def sections(files: list[tuple[str, list[Run]]]) -> list[Section]:
    runs = [run for _, its_runs in files for run in its_runs]
    if not runs:
        return []
    columns = [column for column in TITLES if any(has_column(run, column) for run in runs)]
    longest_ns = max(abs(run.greatest[-1, 0]) for run in runs)
    unit, unit_ns = next((name, ns) for name, ns, least in TIME_UNITS if longest_ns >= least * ns)

    def fill(panels: list[Axes]) -> None:
        for panel, column in zip(panels, columns):
            draw_delay(panel, column, runs, unit_ns)
        panels[-1].set_xlabel(f"Time since the first probe ({unit})")
        if any(run.probes > len(run.least) for run in runs):
            panels[0].set_title("line: mean; band: range; dots: greatest", loc="right", fontsize=9)

    title, labels = title_and_labels([facets_of(name, number, its_runs)
                                      for name, its_runs in files for number in range(len(its_runs))])
    return [stacked_section(title or "weft-probe", labels, len(columns), fill)]
