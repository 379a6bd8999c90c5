"""What is compared, and how the rounds become ratios."""

import re
import statistics
from dataclasses import dataclass, field
from functools import partial
from typing import Callable, Iterator

from contenders import Failure, Mpi, Setup, Traffic

MEBIBYTE = 1 << 20
PACKED_WORDS = 500  # 4 KiB, less room for a library's header
GUPS_LOG2_SIZE = 24
GUPS_BATCHES = (8192, 65536)
HPC_TESTS = tuple(f"hpc-{name}" for name in (
    "pingpong", "halo", "stream", "barrier", "allreduce", "broadcast", "alltoall", "put", "get", "fetch-add"))
SOLVER_TESTS = tuple(f"hpc-{name}" for name in ("gather", "scatter", "allgather", "scan", "reduce-scatter"))
HPC_SIZES = (8, 200, 2048, 8192, 24_000, 100_000, MEBIBYTE, 4 * MEBIBYTE)
HPC_FIXED_SIZES: dict[str, tuple[int, ...]] = {"hpc-barrier": (0,), "hpc-fetch-add": (8,)}
LARGEST_AMONG_MANY = 100_000


@dataclass(frozen=True)
class Unit:
    name: str
    of_rate: Callable[[float], float]
    less_is_better: bool = False


MICROSECONDS = Unit("us", lambda rate: 1e6 / rate, less_is_better=True)
MILLIONS = Unit("M/s", lambda rate: rate / 1e6)


def gigabytes(size: int) -> Unit:
    return Unit("GB/s", lambda rate: rate * size / 1e9)


@dataclass
class Entry:
    name: str
    measure: Callable[[], float]
    is_peer: bool = False  # the target is a ratio to the best of these
    values: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.values)


@dataclass
class Race:
    """The first entry is weft's."""

    name: str
    unit: Unit
    target: float | None
    entries: list[Entry]

    def run_round(self, number: int) -> None:
        """The machine's speed drifts, so a race's entries run together, in an order that changes."""
        first = number % len(self.entries)
        for entry in self.entries[first:] + self.entries[:first]:
            entry.values.append(self.unit.of_rate(entry.measure()))

    def best_peer(self) -> Entry:
        choose = min if self.unit.less_is_better else max
        return choose((entry for entry in self.entries if entry.is_peer), key=lambda entry: entry.median)

    def ratios(self, entry: Entry) -> tuple[float, float, float]:
        """The quartiles of weft's value over the entry's, round by round."""
        ratios = [ours / theirs for ours, theirs in zip(self.entries[0].values, entry.values)]
        if len(ratios) == 1:
            return ratios[0], ratios[0], ratios[0]
        low, median, high = statistics.quantiles(ratios, n=4, method="inclusive")
        return low, median, high

    def meets_target(self) -> bool | None:
        if self.target is None:
            return None
        ratio = self.ratios(self.best_peer())[1]
        return ratio <= self.target if self.unit.less_is_better else ratio >= self.target


def libraries(on: Setup, traffic: Traffic, with_ucx: bool = True) -> list[Entry]:
    ucx = [Entry("UCX", partial(on.ucx_perftest, traffic), is_peer=True)] if with_ucx else []
    mpis = [Entry(mpi.name, partial(on.mpi, mpi, traffic), is_peer=True) for mpi in on.mpis]
    return [Entry("weft", partial(on.weft, traffic)), *ucx, *mpis]


def with_bare(on: Setup, traffic: Traffic, with_ucx: bool = True) -> list[Entry]:
    return [*libraries(on, traffic, with_ucx), Entry("bare libfabric", partial(on.bare_libfabric, traffic))]


def packed_by_hand(measure: Callable[[Traffic], float]) -> float:
    return measure(Traffic("rate", 8 * PACKED_WORDS)) * PACKED_WORDS


def stream(on: Setup) -> Race:
    traffic = Traffic("rate", 8)
    others = [
        Entry("weft, WEFT_AGGREGATE=off", partial(on.weft, traffic, packing=False)),
        Entry("UCX, packed by hand", partial(packed_by_hand, on.ucx_perftest)),
        Entry("Open MPI, packed by hand", partial(packed_by_hand, partial(on.mpi, on.mpis[0]))),
        Entry("bare libfabric, packed by hand", partial(packed_by_hand, on.bare_libfabric)),
    ]
    return Race("stream", MILLIONS, 300 if on.over_tcp else 10, with_bare(on, traffic) + others)


def gups(on: Setup) -> Race:
    checksums: set[str] = set()

    def rate(mpi: Mpi | None = None, batch: int = 0) -> float:
        result = on.weft_gups(GUPS_LOG2_SIZE) if mpi is None else on.mpi_gups(mpi, GUPS_LOG2_SIZE, batch)
        checksums.add(result.checksum)
        if len(checksums) > 1:
            raise Failure(f"the versions of gups disagree: {sorted(checksums)}")
        return result.rate

    peers = [Entry(f"{mpi.name}, batches of {batch}", partial(rate, mpi, batch), is_peer=True)
             for mpi in on.mpis for batch in GUPS_BATCHES]
    return Race("gups", MILLIONS, 1, [Entry("weft", rate), *peers])


class Sweep:
    """One program measures every size of a test, and each size's race then takes its own result."""

    def __init__(self, run: Callable[[], dict[int, float]]) -> None:
        self._run = run
        self._rates: dict[int, float] = {}

    def take(self, size: int) -> float:
        if size not in self._rates:
            self._rates = self._run()
        return self._rates.pop(size)


def can_run(on: Setup, mpi: Mpi, test: str) -> bool:
    if mpi.name == "MPICH":
        # It cannot be told to yield an idle core. Over tcp, its flush returns before the data has arrived.
        return on.ranks == 2 and not (on.over_tcp and test == "hpc-put")
    # With ob1, the ranks of one host map each other's windows, whichever transport is named.
    return not (on.over_tcp and mpi.name == "Open MPI, ob1" and test in ("hpc-put", "hpc-get", "hpc-fetch-add"))


def hpc(on: Setup, test: str) -> Iterator[Race]:
    cells = HPC_FIXED_SIZES.get(test, HPC_SIZES)
    if on.ranks > 2:
        cells = tuple(size for size in cells if size <= LARGEST_AMONG_MANY)
    sweeps = {mpi.name: Sweep(partial(on.mpi_sweep, mpi, test, cells)) for mpi in on.mpis if can_run(on, mpi, test)}
    ours = Sweep(partial(on.weft_sweep, test, cells))
    for size in cells:
        peers = [Entry(name, partial(sweep.take, size), is_peer=True) for name, sweep in sweeps.items()]
        yield Race(f"{test}:{size}", MICROSECONDS, 1.25, [Entry("weft", partial(ours.take, size)), *peers])


def rails(on: Setup, megabits: tuple[int, int]) -> Race:
    over = partial(on.weft_on_links, Traffic("rate", MEBIBYTE, 64), megabits)
    alone = Entry("the sum of each link alone", lambda: over("rail0") + over("rail1"), is_peer=True)
    entries = [Entry("weft", partial(over, "rail0,rail1")), alone]
    return Race(f"rails of {megabits[0]} and {megabits[1]} Mbit/s", gigabytes(MEBIBYTE), 0.9, entries)


def on_gpu(on: Setup) -> Iterator[Race]:
    def entries(traffic: Traffic) -> list[Entry]:
        ucx = Entry("UCX", partial(on.ucx_perftest, traffic), is_peer=True)
        return [Entry("weft", partial(on.weft_on_gpu, traffic)), ucx]

    yield Race("latency of 8 B on a GPU", MICROSECONDS, 1.1, entries(Traffic("latency", 8, on_gpu=True)))
    for size in (8, 64 * 1024):
        yield Race(f"stream of {size} B on a GPU", MILLIONS, None, entries(Traffic("rate", size, 64, on_gpu=True)))
    yield Race("4 MiB on a GPU", gigabytes(4 * MEBIBYTE), 1, entries(Traffic("rate", 4 * MEBIBYTE, 64, on_gpu=True)))


def sizes() -> list[int]:
    """The powers of two, and both sides of weft's eager limit."""
    return sorted([1 << power for power in range(3, 25)] + [16328, 16336])


USUAL = ("hpc", "latency", "stream", "replies", "large", "gups")
NAMES = (*USUAL, "solvers", "rails", "sizes", "gpu", *HPC_TESTS, *SOLVER_TESTS)
CELL = re.compile(r"([a-z][\w-]*):(\d+)")  # a portable test of weft-bench, and a size in bytes


def races(on: Setup, names: list[str]) -> Iterator[Race]:
    for test in HPC_TESTS + SOLVER_TESTS:
        if test in names or ("hpc" if test in HPC_TESTS else "solvers") in names:
            yield from hpc(on, test)
    if "latency" in names:
        yield Race("latency", MICROSECONDS, 1, with_bare(on, Traffic("latency", 8)))
    if "stream" in names:
        yield stream(on)
    if "replies" in names:
        yield Race("replies", MILLIONS, 15 if on.over_tcp else None, with_bare(on, Traffic("rate", 8, 64), False))
    if "large" in names:
        entries = with_bare(on, Traffic("rate", MEBIBYTE, 64))
        yield Race("large", gigabytes(MEBIBYTE), 1 if on.over_tcp else 1.5, entries)
    if "gups" in names:
        yield gups(on)
    if "gpu" in names:
        yield from on_gpu(on)
    if "rails" in names and on.over_tcp:
        yield from (rails(on, megabits) for megabits in ((1000, 1000), (1000, 3000)))
    for cell in filter(None, map(CELL.fullmatch, names)):
        yield Race(cell[0], MICROSECONDS, None, libraries(on, Traffic(cell[1], int(cell[2])), with_ucx=False))
    for size in sizes() if "sizes" in names else []:
        yield Race(f"{size} B", gigabytes(size), None, libraries(on, Traffic("rate", size, 64)))
