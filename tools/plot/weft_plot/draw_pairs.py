"""Heat maps of every pair of ranks."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import SubFigure

from .axes import Section, label_axis, log_ticks, with_unit
from .draw_sizes import BANDWIDTH, LATENCY, RATE, Measure
from .labels import counted, joined, literal
from .messages import Failure, warn
from .results import Pair
from .series import Series

MOST_MAPS = 12
MOST_RANKS = 4096
MOST_TICKS = 32
SMALL_MAP_RANKS = 8  # two such maps fit side by side
SLOW_COLOUR = "red"
# What weft-bench judges a link by, so that the colours agree with the marks.
MEDIAN = Measure("Median latency", "s", lambda result: result.p50_us and result.p50_us * 1e-6)


def pairs_of(series: Series) -> list[Pair]:
    return [result.pair for result in series.results if result.pair]


def hosts_of(series: Series) -> dict[int, str]:
    """By rank, in order."""
    return dict(sorted({rank: host for pair in pairs_of(series) for rank, host in zip(pair.ranks, pair.hosts)}.items()))


def slow_count(series: Series) -> int:
    return sum(pair.slow for pair in pairs_of(series))


def measure_of(series: Series) -> Measure:
    is_bandwidth = series.results[0].setup.test == "bandwidth"
    choices = (BANDWIDTH, RATE, MEDIAN, LATENCY) if is_bandwidth else (MEDIAN, LATENCY, RATE, BANDWIDTH)
    return next(measure for measure in choices if any(map(measure.of, series.results)))


def spread_over(indices: list[int], count: int) -> list[int]:
    return [indices[round(place)] for place in np.linspace(0, len(indices) - 1, min(count, len(indices)))]


def chosen(maps: list[Series]) -> list[Series]:
    """As many as a picture holds: first those with slow links."""
    kept = spread_over([index for index, series in enumerate(maps) if slow_count(series)], MOST_MAPS)
    kept += spread_over([index for index, series in enumerate(maps) if not slow_count(series)], MOST_MAPS - len(kept))
    for index, series in enumerate(maps):
        if index not in kept:
            warn(f"a picture holds {MOST_MAPS} maps, so this is left out: {joined(series.facets)} "
                 f"({counted(slow_count(series), 'slow link')})")
    return [maps[index] for index in sorted(kept)]


def label_ranks(panel: Axes, hosts: dict[int, str]) -> None:
    step = 1 << max(0, math.ceil(math.log2(len(hosts) / MOST_TICKS)))
    places, ranks = range(0, len(hosts), step), list(hosts)[::step]
    panel.set_xticks(places, [str(rank) for rank in ranks], fontsize=8, rotation=90 if ranks[-1] > 99 else 0)
    # Without its domain a name still tells the hosts apart, unless it is an address.
    names = {host: host.split(".")[0] for host in hosts.values()}
    if len(set(names.values())) < len(names) or any(name.isdigit() for name in names.values()):
        names = {host: host for host in names}
    rows = [f"{rank} on {names[hosts[rank]]}" if hosts[rank] else str(rank) for rank in ranks]
    panel.set_yticks(places, [literal(row, 24) for row in rows], fontsize=8)
    panel.set_xlabel("Rank")


def mark_slow(panel: Axes, cells: list[tuple[int, int]], ranks: int) -> None:
    """Frames the cells, or crosses them where they are too small to see."""
    if ranks > 2 * MOST_TICKS:
        panel.plot([x for x, _ in cells], [y for _, y in cells], "x", color=SLOW_COLOUR, markersize=4)
        return
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1), (np.nan, np.nan)]) * 0.46
    frames = (np.reshape(cells, (-1, 1, 2)) + corners).reshape(-1, 2)
    panel.plot(frames[:, 0], frames[:, 1], color=SLOW_COLOUR, linewidth=2 if ranks <= 16 else 1)


def draw_map(section: SubFigure, panel: Axes, series: Series, columns: int) -> None:
    hosts, measure = hosts_of(series), measure_of(series)
    is_time = measure.unit == "s"  # the worse end of the scale is always the dark one
    place = {rank: index for index, rank in enumerate(hosts)}
    values = np.full((len(hosts), len(hosts)), np.nan, dtype=np.float32)
    measured = [value for value in map(measure.of, series.results) if value]
    # A range of at least two to one keeps noise from looking like a fault.
    low, high = min(measured), max(measured)
    scale = LogNorm(low, max(high, low * 2)) if is_time else LogNorm(min(low, high / 2), high)
    providers = sorted({result.setup.provider for result in series.results})
    slow: list[tuple[int, int]] = []
    for result, pair in zip(series.results, pairs_of(series)):
        first, second = (place[rank] for rank in pair.ranks)
        value = measure.of(result)
        values[first, second] = values[second, first] = value or np.nan
        if pair.slow:
            slow += [(first, second), (second, first)]
        if value and len(hosts) * columns <= 16:
            is_dark = scale(value) > 0.55 if is_time else scale(value) < 0.45
            style = {"ha": "center", "va": "center", "color": "white" if is_dark else "black",
                     "fontsize": 11 if len(hosts) * columns <= 8 else 7}
            figure = with_unit(value, measure.unit).replace(" ", "\n")
            provider = literal(result.setup.provider.replace(";", "; "), 8) if len(providers) > 1 else figure
            panel.text(max(first, second), min(first, second), figure, **style)
            panel.text(min(first, second), max(first, second), provider, **style)

    image = panel.imshow(values, norm=scale, cmap="viridis_r" if is_time else "viridis", interpolation="nearest")
    mark_slow(panel, slow, len(hosts))
    label_ranks(panel, hosts)
    bar = section.colorbar(image, cax=panel.inset_axes([1.03, 0, 0.04, 1]))
    label_axis(bar.ax.yaxis, log_ticks(scale.vmin, scale.vmax), measure.unit)
    bar.ax.tick_params(labelsize=8)
    verdict = f"{counted(slow_count(series), 'slow link')} in red" if slow else "no link is marked slow"
    summary = f"{measure.name}{' over ' if any(providers) else ''}{joined(providers)}"
    title = (literal(line, 100 // columns) for line in (joined(series.facets), summary, verdict))
    panel.set_title("\n".join(title), fontsize=10)


def draw_row(maps: list[Series], columns: int, section: SubFigure) -> None:
    for index, series in enumerate(maps):
        draw_map(section, section.add_subplot(1, columns, index + 1), series, columns)


def sections(all_maps: list[Series]) -> list[Section]:
    maps = chosen(all_maps)
    ranks = max((len(hosts_of(series)) for series in maps), default=0)
    if ranks > MOST_RANKS:
        raise Failure(f"a map holds {MOST_RANKS} ranks, and the results have {ranks}")
    columns = 2 if len(maps) > 1 and ranks <= SMALL_MAP_RANKS else 1
    return [Section(4.5 if columns == 2 else 8.2, partial(draw_row, maps[start:start + columns], columns))
            for start in range(0, len(maps), columns)]
