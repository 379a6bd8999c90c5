"""weft-probe's delays, in memory that does not grow with the run."""

import math
from collections.abc import Callable
from typing import Optional

import numpy as np
from numpy.typing import NDArray

from . import fields
from .lines import LAUNCHER_PREFIX, undecorated

COLUMNS = ("elapsed_ns", "rtt_ns", "forward_ns", "backward_ns")
MOST_SLICES = 2048  # about as many as the picture has pixels

Array = NDArray[np.float64]


def sample_from(record: fields.Record) -> list[float]:
    """The values of COLUMNS. A double holds a day's nanoseconds exactly; the raw stamps, which it would round, are
    not needed."""
    always = [fields.required_whole(record, name, signed=True) for name in COLUMNS[:2]]
    one_way = [fields.whole(record, name, signed=True) for name in COLUMNS[2:]]
    return [*always, *(math.nan if delay is None else delay for delay in one_way)]


def samples_at_once(lines: list[str], delimiter: str, columns: list[str]) -> Optional[Array]:
    """Far faster than `sample_from`, for rows just as weft-probe writes them. None if any line is not."""
    if not set(COLUMNS) <= set(columns):
        return None
    if LAUNCHER_PREFIX.match(lines[0]):
        lines = [undecorated(line) + "\n" for line in lines]
    text = "".join(lines)
    if text.count(delimiter) != len(lines) * (len(columns) - 1) or any(mark in text for mark in '."#'):
        return None
    no_one_way = text.count(delimiter * 3)
    if no_one_way:
        lines = text.replace(delimiter * 3, f"{delimiter}nan{delimiter}nan{delimiter}").split("\n")
    try:
        samples = np.loadtxt(lines, delimiter=delimiter, usecols=[columns.index(name) for name in COLUMNS], ndmin=2)
    except ValueError:
        return None
    out_of_range = np.count_nonzero(~(np.abs(samples) <= fields.LARGEST), axis=0)
    return samples if list(out_of_range) == [0, 0, no_one_way, no_one_way] else None


class Run:
    """The least, the mean and the greatest of each delay in each slice of time, so that no outlier is lost.

    The slices widen as the run grows. Each array has a row for a slice, and a column for each of COLUMNS.
    """

    def __init__(self) -> None:
        self.probes = 0
        self.slice_ns = 1.0
        self.least: Array = np.empty((0, len(COLUMNS)))
        self.greatest = self._sums = self._counts = self.least

    @property
    def mean(self) -> Array:
        mean: Array = self._sums / np.where(self._counts > 0, self._counts, np.nan)
        return mean

    def add(self, samples: Array) -> None:
        self.probes += len(samples)
        least = np.concatenate((self.least, samples))
        order = np.argsort(least[:, 0], kind="stable")  # a spreadsheet may have sorted the rows by delay
        starts = self._starts_of_slices(least[order, 0])

        def merged(reduce: Callable[[Array, NDArray[np.intp]], Array], old: Array, new: Array) -> Array:
            return reduce(np.concatenate((old, new))[order], starts)

        self.least = merged(np.fmin.reduceat, self.least, samples)
        self.greatest = merged(np.fmax.reduceat, self.greatest, samples)
        self._sums = merged(np.add.reduceat, self._sums, np.nan_to_num(samples))
        self._counts = merged(np.add.reduceat, self._counts, np.isfinite(samples).astype(np.float64))

    def _starts_of_slices(self, times: Array) -> NDArray[np.intp]:
        while True:
            starts = np.flatnonzero(np.diff(np.floor(times / self.slice_ns), prepend=-np.inf))
            if len(starts) <= MOST_SLICES:
                return starts
            self.slice_ns *= 2


def add_to_runs(runs: list[Run], samples: Array, follows_header: bool) -> None:
    """Begins a new run where the time starts again: at a second zero, or at a step back after a header."""
    for part in np.split(samples, np.flatnonzero(samples[:, 0] == 0)):
        if len(part) == 0:
            continue
        time = part[0, 0]
        is_back = bool(runs) and time < runs[-1].greatest[-1, 0]
        if not runs or (is_back and (follows_header or time == runs[-1].least[0, 0] == 0)):
            runs.append(Run())
        runs[-1].add(part)
        follows_header = False
