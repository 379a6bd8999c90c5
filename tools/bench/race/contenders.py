"""Runs one measurement of one library, between two pinned processes."""

import json
import os
import re
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Mapping, Sequence

DEADLINE = 120  # seconds, for any one program
UCX_PORT = 13337
SWEEP_HASTE = 10  # a sweep has so many cells that each gets only this part of the usual time
TUNING = ("WEFT_", "FI_", "UCX_", "OMPI_", "MPIR_")


class Failure(Exception):
    """A program failed, or printed something else than its result."""


@dataclass(frozen=True)
class Traffic:
    """A test of weft-bench at one size. A window of 0 leaves the test its default."""

    test: str
    size: int
    window: int = 0
    on_gpu: bool = False

    @property
    def is_latency(self) -> bool:
        return self.test == "latency"


def environment(changes: Mapping[str, str]) -> dict[str, str]:
    """Drops the libraries' variables, so that the user's shell cannot tune a contender."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(TUNING)}
    return {**kept, **changes}


def libraries_from(folder: Path) -> dict[str, str]:
    """Keeps the user's folders, one of which may hold the GPU's driver."""
    return {"LD_LIBRARY_PATH": ":".join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))}


def output_of(command: Sequence[object], changes: Mapping[str, str]) -> str:
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, env=environment(changes), capture_output=True, text=True, timeout=DEADLINE)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(str(error)) from error
    if result.returncode != 0:
        raise Failure(f"{' '.join(words)} ended with status {result.returncode}:\n{result.stderr}{result.stdout}")
    return result.stdout


def find(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.MULTILINE)
    if match is None:
        raise Failure(f"there is no result in: {text!r}")
    return match.group(1)


def rate_in(text: str) -> float:
    return float(json.loads(find(r"^(\{.*\})$", text))["messages_per_s"])


def rates_in(text: str) -> dict[int, float]:
    """By size. A size that was run twice keeps its later rate, since the first run is a warm-up."""
    results = map(json.loads, re.findall(r"^\{.*\}$", text, re.MULTILINE))
    return {result["size"]: result["messages_per_s"] for result in results}


@dataclass(frozen=True)
class Mpi:
    """An MPI library, with the settings that make it take one of its transports."""

    name: str
    prefix: Path
    options: tuple[str, ...]  # of its launcher
    settings: tuple[tuple[str, str], ...]


def mpi_libraries(open_mpi: Path, mpich: Path, over_tcp: bool) -> list[Mpi]:
    ucx = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo"} if over_tcp else {}
    on_ob1 = {"pml": "ob1", "btl": "self,tcp" if over_tcp else "self,sm", "btl_tcp_if_include": "lo"}
    on_ucx = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
    if over_tcp:  # the default is shared memory wherever a window's ranks have it
        on_ucx["osc"] = "ucx"

    def of_open_mpi(name: str, parameters: dict[str, str]) -> Mpi:
        settings = {**ucx, **{f"OMPI_MCA_{key}": value for key, value in parameters.items()}}
        options = ("--allow-run-as-root", "--oversubscribe")
        return Mpi(name, open_mpi, options, tuple(settings.items()))

    of_mpich = {**ucx, "MPIR_CVAR_NOLOCAL": "1", "FI_PROVIDER": "tcp"} if over_tcp else {}
    return [of_open_mpi("Open MPI, ob1", on_ob1), of_open_mpi("Open MPI, ucx", on_ucx),
            Mpi("MPICH", mpich, ("-hosts", "127.0.0.1"), tuple(of_mpich.items()))]


@dataclass(frozen=True)
class Gups:
    rate: float  # updates a second
    checksum: str

    @staticmethod
    def parse(text: str) -> "Gups":
        return Gups(float(find(r"gups=(\S+)", text)) * 1e9, find(r"checksum=(\S+)", text))


@dataclass(frozen=True)
class Setup:
    """Where the programs are, and the path that they are to take. Results are in messages a second."""

    build: Path
    ucx: Path
    mpis: tuple[Mpi, ...]
    over_tcp: bool
    seconds: float
    ranks: int = 2
    libfabric: Path | None = None  # a folder of libraries, in place of the system's

    def weft(self, traffic: Traffic, packing: bool = True) -> float:
        changes = {} if packing else {"WEFT_AGGREGATE": "off"}
        text = self._weft_run(self._bench("weft-bench", traffic), changes)
        if (find(r'"provider":"([^"]*)"', text) == "local") == self.over_tcp:
            raise Failure(f"weft took another path than the one to be measured: {text!r}")
        return rate_in(text)

    def weft_on_gpu(self, traffic: Traffic) -> float:
        """The test `tagged` measures both the latency and the rate."""
        command = [*self._bench("weft-bench", replace(traffic, test="tagged")), "-D", "cuda"]
        result = json.loads(find(r"^(\{.*\})$", self._weft_run(command, {})))
        return 1e6 / float(result["mean_us"]) if traffic.is_latency else float(result["messages_per_s"])

    def weft_sweep(self, test: str, sizes: Sequence[int]) -> dict[int, float]:
        return rates_in(self._weft_run(self._sweep("weft-bench", test, sizes), {}))

    def weft_gups(self, log2_size: int) -> Gups:
        return Gups.parse(self._weft_run([self.build / "examples/gups", "--log2-size", log2_size], {}))

    def weft_on_links(self, traffic: Traffic, megabits: tuple[int, int], rails: str) -> float:
        """Between two hosts made of namespaces, which two shaped links join."""
        scripts = Path(__file__).resolve().parents[3] / "tests/launch/bin"
        hosts = [scripts / "isolated", scripts / "with-rails", *(f"{rate}mbit" for rate in megabits)]
        counts = ["-W", traffic.window, "-I", traffic.window, "-w", 4]
        bench = ["weft-bench", "rate", "-S", traffic.size, *counts, "--json"]
        path = f"{self.build.resolve() / 'tools'}:{os.environ['PATH']}"
        return rate_in(output_of([*hosts, *bench], {**self._libfabric(), "WEFT_RAILS": rails, "PATH": path}))

    def bare_libfabric(self, traffic: Traffic) -> float:
        changes = {} if self.over_tcp else {"FI_PROVIDER": "shm"}
        return rate_in(self._weft_run(self._bench("weft-bench-libfabric", traffic), changes))

    def mpi(self, mpi: Mpi, traffic: Traffic) -> float:
        return rate_in(self._mpiexec(mpi, self._bench(f"weft-bench-mpi-{mpi.prefix.name}", traffic)))

    def mpi_sweep(self, mpi: Mpi, test: str, sizes: Sequence[int]) -> dict[int, float]:
        return rates_in(self._mpiexec(mpi, self._sweep(f"weft-bench-mpi-{mpi.prefix.name}", test, sizes)))

    def mpi_gups(self, mpi: Mpi, log2_size: int, batch: int) -> Gups:
        return Gups.parse(self._mpiexec(mpi, [self.build / f"tools/gups-mpi-{mpi.prefix.name}", log2_size, batch]))

    def ucx_perftest(self, traffic: Traffic) -> float:
        """ucx_perftest takes a count and not a duration, so a short run finds the count first."""
        if (self, traffic) not in _ucx_counts:
            rate = self._ucx_perftest(traffic, min(20_000, max(20, 10**8 // traffic.size)))
            _ucx_counts[self, traffic] = max(20, int(rate * self.seconds / (2 if traffic.is_latency else 1)))
        return self._ucx_perftest(traffic, _ucx_counts[self, traffic])

    def _bench(self, program: str, traffic: Traffic) -> list[object]:
        window = ["-W", traffic.window] if traffic.window else []
        options = ["-S", traffic.size, *window, "--duration", self.seconds, "--json"]
        return [self.build / "tools" / program, traffic.test, *options]

    def _sweep(self, program: str, test: str, sizes: Sequence[int]) -> list[object]:
        """The largest size also runs first, as a warm-up. Until a TCP connection has carried a long segment, as those
        of real programs soon have, Linux acknowledges every second one of over 268 bytes at once."""
        listed = ",".join(map(str, (max(sizes), *sizes)))
        options = ["-S", listed, "--duration", self.seconds / SWEEP_HASTE, "--json"]
        return [self.build / "tools" / program, test, *options]

    def _libfabric(self) -> dict[str, str]:
        settings = {"FI_PROVIDER": "tcp"} if self.over_tcp else {}
        return settings if self.libfabric is None else {**settings, **libraries_from(self.libfabric)}

    def _weft_run(self, command: Sequence[object], changes: Mapping[str, str]) -> str:
        return output_of([self.build / "tools/weft-run", "-n", self.ranks, *command], {**self._libfabric(), **changes})

    def _mpiexec(self, mpi: Mpi, command: Sequence[object]) -> str:
        has_cores = self.ranks <= len(os.sched_getaffinity(0))
        settings = {**dict(mpi.settings), **libraries_from(mpi.prefix / "lib")}
        if not has_cores:
            settings["OMPI_MCA_mpi_yield_when_idle"] = "1"
        launch = [mpi.prefix / "bin/mpiexec", *mpi.options, "-n", self.ranks]
        return output_of([*launch, "--bind-to", "core" if has_cores else "none", *command], settings)

    def _ucx_perftest(self, traffic: Traffic, count: int) -> float:
        settings = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"} if self.over_tcp else {"UCX_TLS": "sm,self"}
        program = [str(self.ucx / "ucx_perftest"), "-p", str(UCX_PORT)]
        test = ["-t", "ucp_am_lat" if traffic.is_latency else "ucp_am_bw", "-s", traffic.size]
        # The other libraries deliver into the receiver's own buffer, so UCX must copy too.
        copy = ["-y"] if traffic.size > 8 else []
        if traffic.on_gpu:
            settings["UCX_TLS"] += ",cuda_copy" if self.over_tcp else ",cuda"
            test, copy = ["-t", "tag_lat" if traffic.is_latency else "tag_bw", "-s", traffic.size, "-m", "cuda"], []
        window = ["-O", traffic.window] if traffic.window else []
        first, second = two_cores()
        serve = [*program, "-c", str(second)]
        with subprocess.Popen(serve, env=environment(settings), stdout=subprocess.DEVNULL) as server:
            try:
                await_listener(server)
                options = ["-c", first, "-n", count, "-w", count // 10 + 1, "-f", "-v"]
                text = output_of([*program, "127.0.0.1", *test, *copy, *window, *options], settings)
            finally:
                server.kill()
        # The last column is the overall rate.
        return float(find(r"^ *\d+,.*,([\d.]+) *$", text))


_ucx_counts: dict[tuple[Setup, Traffic], int] = {}


def two_cores() -> tuple[int, int]:
    """The first CPU of each of the first two cores, to which the launchers bind too."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        cores.setdefault(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text(), cpu)
    if len(cores) < 2:
        raise Failure("the comparison needs two cores")
    first, second, *_ = cores.values()
    return first, second


def await_listener(server: "subprocess.Popen[bytes]") -> None:
    """Reads /proc, because the server would take a trial connection for its client."""
    deadline = time.monotonic() + DEADLINE
    while not re.search(rf":{UCX_PORT:04X} \S+ 0A ", Path("/proc/self/net/tcp").read_text()):
        if server.poll() is not None or time.monotonic() > deadline:
            raise Failure("ucx_perftest's server did not start")
        time.sleep(0.005)
