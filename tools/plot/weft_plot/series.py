"""Groups results into curves and into maps of pairs."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from .labels import Facets, counted, size_name
from .results import Result, Setup

ECHO_WINDOW_BYTES = 64 << 20


class Series(NamedTuple):
    facets: Facets
    results: list[Result]


def facets_of(setup: Setup) -> Facets:
    return (setup.test, setup.provider,
            counted(setup.ranks, "rank") if setup.ranks else "",
            counted(setup.threads, "thread") if setup.threads else "",
            counted(setup.clients, "client") if setup.clients else "",
            f"window {setup.window}" if setup.window else "")


def grouped(placed: Iterable[tuple[Facets, Hashable, Result]]) -> list[Series]:
    """A series for each set of facets. A second result for the same place in one belongs to a second run."""
    seen: Counter[Hashable] = Counter()
    runs: dict[Facets, dict[int, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for facets, place, result in placed:
        seen[facets, place] += 1
        runs[facets][seen[facets, place]].append(result)
    return [Series((*facets, f"run {run}" if len(numbered) > 1 else ""), results)
            for facets, numbered in runs.items() for run, results in numbered.items()]


def with_window_asked_for(results: Iterable[Result]) -> Iterator[tuple[Setup, Result]]:
    """`echo` shrinks its window for large messages, and that should not break its curve."""
    asked = None
    for result in results:
        setup = result.setup
        is_shrunk = (asked and asked.window and setup.window and setup._replace(window=asked.window) == asked
                     and setup.window < asked.window and (setup.window + 1) * result.size > ECHO_WINDOW_BYTES)
        if not asked or not is_shrunk:
            asked = setup
        yield asked, result


def curves(name: str, results: list[Result]) -> list[Series]:
    found = grouped(((name, *facets_of(setup)), result.size, result)
                    for setup, result in with_window_asked_for(results) if not result.pair)
    return [Series(facets, sorted(points, key=lambda point: point.size)) for facets, points in found]


def maps(name: str, results: list[Result]) -> list[Series]:
    # The provider belongs to the pair, not to the map.
    return grouped(((name, *facets_of(result.setup._replace(provider="")), size_name(result.size)),
                    frozenset(result.pair.ranks), result) for result in results if result.pair)
