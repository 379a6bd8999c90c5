"""Latency, bandwidth and message rate against size."""

import math
from collections.abc import Callable
from typing import NamedTuple, Optional

from matplotlib.axes import Axes

from .axes import Section, colour, marker, scale_logarithmically, stacked_section
from .labels import size_name, title_and_labels
from .results import Result
from .series import Series

MOST_TICKS = 13


class Measure(NamedTuple):
    name: str
    unit: str
    of: Callable[[Result], Optional[float]]


LATENCY = Measure("Latency", "s", lambda result: result.latency_us and result.latency_us * 1e-6)
BANDWIDTH = Measure("Bandwidth", "B/s", lambda result: result.bytes_per_s)
RATE = Measure("Message rate", "/s", lambda result: result.messages_per_s)


class SizeAxis:
    """Places a size at its logarithm, and 0 a tick to the left of all others."""

    def __init__(self, sizes: set[int]) -> None:
        positive = sorted(sizes - {0}) or [1]
        first, last = math.floor(math.log2(positive[0])), math.ceil(math.log2(positive[-1]))
        self._step = max(1, math.ceil((last - first + 1) / MOST_TICKS))
        first -= first % self._step
        self._zero = first - self._step
        powers = [1 << power for power in range(first, last + 1, self._step)]
        self._ticks = sorted(sizes) if len(sizes) == 1 or sizes == {0, positive[0]} else sorted({*powers} | sizes & {0})
        self._ends = self.place(min(self._ticks[0], *sizes)), self.place(max(self._ticks[-1], *sizes))

    def place(self, size: int) -> float:
        return math.log2(size) if size else self._zero

    def label(self, panel: Axes) -> None:
        panel.set_xticks([self.place(size) for size in self._ticks], [size_name(size) for size in self._ticks])
        panel.set_xlim(self._ends[0] - self._step / 2, self._ends[1] + self._step / 2)


def draw_spread(panel: Axes, points: list[tuple[float, Result]], tint: str) -> list[float]:
    """Draws p50 to p99, and returns the values for which the axis needs room."""
    spread = [(x, result.p50_us * 1e-6, result.p99_us * 1e-6, result.size)
              for x, result in points if result.p50_us and result.p99_us]
    if not spread:
        return []
    places, medians, tails, sizes = zip(*spread)
    panel.fill_between(places, medians, tails, where=[size > 0 for size in sizes], color=tint, alpha=0.12, linewidth=0)
    panel.vlines(places, medians, tails, color=tint, alpha=0.45, linewidth=1)
    panel.plot(places * 2, medians + tails, "_", color=tint, alpha=0.6)
    return [*medians, *tails]


def draw_measure(panel: Axes, measure: Measure, curves: list[Series], axis: SizeAxis) -> None:
    shown: list[float] = []
    is_one_size = len({result.size for curve in curves for result in curve.results}) == 1
    for index, curve in enumerate(curves):
        # With only one size there is room to stand the series side by side.
        shift = 0.4 * ((index + 0.5) / len(curves) - 0.5) if is_one_size else 0
        points = [(axis.place(result.size) + shift, result) for result in curve.results if measure.of(result)]
        if not points:
            continue
        places, values = [x for x, _ in points], [measure.of(result) or 0 for _, result in points]
        start = 1 if points[0][1].size == 0 else 0
        style = {"color": colour(index), "marker": marker(index), "markersize": 7 if is_one_size else 4}
        panel.plot(places[:start * 2], values[:start * 2], linestyle=":", **style)  # 0 is not on the scale
        panel.plot(places[start:], values[start:], **style)
        shown += values + (draw_spread(panel, points, colour(index)) if measure is LATENCY else [])
    scale_logarithmically(panel, min(shown), max(shown), measure.unit)
    axis.label(panel)
    panel.set_title(latency_title(curves) if measure is LATENCY else measure.name, loc="left")


def latency_title(curves: list[Series]) -> str:
    results = [result for curve in curves for result in curve.results if result.latency_us]
    kinds = {"mean" if result.mean_us else "p50" if result.p50_us else "p99" for result in results}
    has_spread = any(result.p50_us and result.p99_us for result in results)
    return f"Latency: {' or '.join(sorted(kinds))}{', with bars from p50 to p99' if has_spread else ''}"


def sections(curves: list[Series]) -> list[Section]:
    results = [result for curve in curves for result in curve.results]
    if not results:
        return []
    measures = [measure for measure in (LATENCY, BANDWIDTH) if any(map(measure.of, results))]
    # The rate of a ping-pong is only its latency upside down.
    if any(result.messages_per_s and not (result.setup.test == "latency" and result.latency_us) for result in results):
        measures.append(RATE)
    axis = SizeAxis({result.size for result in results})

    def fill(panels: list[Axes]) -> None:
        for panel, measure in zip(panels, measures):
            draw_measure(panel, measure, curves, axis)
        panels[-1].set_xlabel("Message size")

    title, labels = title_and_labels([curve.facets for curve in curves])
    return [stacked_section(title or "weft-bench", labels, len(measures), fill)]
