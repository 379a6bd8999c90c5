"""Draws the ratios of the hpc races."""

from itertools import groupby
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from races import Race

SIZE_TICKS = {8: "8 B", 2048: "2 KiB", 65536: "64 KiB", 4 << 20: "4 MiB"}
RATIO_TICKS = (0.125, 0.25, 0.5, 1, 2, 4)


def draw(cells: dict[str, list[Race]], file: Path) -> None:
    """One panel for each path, and in it one line for each test."""
    figure = Figure(figsize=(4 * len(cells) + 1.5, 4), layout="constrained")
    panels = figure.subplots(1, len(cells), sharey=True, squeeze=False)[0]
    for panel, (path, races) in zip(panels, cells.items()):
        for test, group in groupby(races, key=lambda race: race.name.partition(":")[0]):
            points = {max(int(race.name.partition(":")[2]), 8): race.ratios(race.best_peer())[1] for race in group}
            panel.plot(list(points), list(points.values()), marker=".", label=test.removeprefix("hpc-"))
        panel.axhline(1, color="black", linewidth=0.8)
        panel.set(title=path, xscale="log", yscale="log")
        panel.set_xticks(list(SIZE_TICKS), list(SIZE_TICKS.values()))
        panel.set_yticks(RATIO_TICKS, [f"{ratio:g}" for ratio in RATIO_TICKS])
        panel.minorticks_off()
    panels[0].set_ylabel("weft's time over the best MPI's")
    panels[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    # Text stays text and nothing depends on the day, so that the file is small and changes only with the results.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "weft"}):
        figure.savefig(file, metadata={"Date": None} if file.suffix == ".svg" else None)
