"""The words in the picture."""

import os
import textwrap
from collections.abc import Sequence

from .messages import printable

Facets = tuple[str, ...]  # what describes a series: its file, its test and so on; empty where one does not apply


def literal(text: str, width: int = 100) -> str:
    """Text that matplotlib shows as it is, in up to four lines of the width."""
    lines = textwrap.wrap(printable(text), width, break_on_hyphens=False)
    if len(lines) > 4:
        lines[2:-1] = ["..."]
    return "\n".join(lines).replace("$", r"\$")


def size_name(size: int) -> str:
    for shift, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size:,} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_names(paths: Sequence[str]) -> list[str]:
    """As little of the end of each path as tells them all apart."""
    parts = [path.split(os.sep) for path in paths]
    for depth in range(1, max(map(len, parts))):
        names = [os.sep.join(part[-depth:]) for part in parts]
        if len(set(names)) == len(names):
            return names
    return list(paths)


def joined(facets: Sequence[str]) -> str:
    return ", ".join(filter(None, facets))


def title_and_labels(all_facets: Sequence[Facets]) -> tuple[str, list[str]]:
    """What the series share goes into the title, and what tells them apart into their labels."""
    is_shared = [len(set(values)) == 1 for values in zip(*all_facets)]
    title = joined([value for value, shared in zip(all_facets[0], is_shared) if shared])
    labels = [joined([value for value, shared in zip(facets, is_shared) if not shared]) for facets in all_facets]
    return title, [label or title for label in labels]
