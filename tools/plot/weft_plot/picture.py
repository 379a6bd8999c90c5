"""Stacks the sections into one picture. It never loads pyplot, so it needs no display."""

import io
import warnings

import matplotlib
from matplotlib.figure import Figure

from . import draw_delays, draw_pairs, draw_sizes, series
from .axes import WIDTH_INCHES
from .labels import short_names
from .messages import Failure, warn
from .reader import Contents

DOTS_PER_INCH = 130
MOST_INCHES = 200  # the largest page of a PDF


def figure_of(files: list[Contents]) -> Figure:
    named = list(zip(short_names([file.name for file in files]), files))
    sections = [
        *draw_sizes.sections([curve for name, file in named for curve in series.curves(name, file.results)]),
        *draw_pairs.sections([pairs for name, file in named for pairs in series.maps(name, file.results)]),
        *draw_delays.sections([(name, file.runs) for name, file in named]),
    ]
    heights = [section.height_inches for section in sections]
    if sum(heights) > MOST_INCHES:
        raise Failure("there are too many series for one picture")
    figure = Figure(figsize=(WIDTH_INCHES, sum(heights)), dpi=DOTS_PER_INCH, constrained_layout=True)
    grid = figure.add_gridspec(len(sections), height_ratios=heights)
    for row, section in enumerate(sections):
        section.draw(figure.add_subfigure(grid[row]))
    return figure


def render(files: list[Contents], file_format: str) -> bytes:
    if getattr(matplotlib, "__version_info__", ()) < (3, 5):
        raise Failure(f"this needs matplotlib 3.5 or later, and {matplotlib.__version__} is installed")
    matplotlib.rcdefaults()  # a user's matplotlibrc could hand the labels to TeX
    matplotlib.rcParams.update({"svg.fonttype": "none", "axes.titlesize": 11, "xtick.labelsize": 9,
                                "ytick.labelsize": 9})
    picture = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        figure_of(files).savefig(picture, format=file_format)
    # Such as a letter that the font lacks.
    for text in dict.fromkeys(str(warning.message) for warning in caught):
        warn(f"matplotlib: {text}")
    return picture.getvalue()
