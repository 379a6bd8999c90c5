"""Measures weft beside UCX, Open MPI and bare libfabric. Run it as `tools/dev race`."""

import argparse
import json
import sys
from pathlib import Path

from contenders import Failure, Setup
from races import CELL, NAMES, USUAL, Race, races


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev race", description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE",
                        help=f"{', '.join(NAMES)}, or TEST:BYTES for a test of weft-bench (default: the first five)")
    parser.add_argument("--path", action="append", choices=("local", "tcp", "tcp-system"), help="default: all")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each measurement")
    parser.add_argument("--json", action="store_true", help="one JSON object a line")
    for folder in ("build", "ucx", "libfabric"):
        parser.add_argument(f"--{folder}", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for name in arguments.races:
        if name not in NAMES and not CELL.fullmatch(name):
            parser.error(f"there is no race {name!r}")
    if arguments.rounds < 1 or not 0.001 <= arguments.seconds <= 10:
        parser.error("--rounds must be at least 1, and --seconds from 0.001 to 10")
    return arguments


def print_table(path: str, race: Race) -> None:
    print(f"\n{path}: {race.name}, {race.unit.name}")
    for entry in race.entries:
        line = f"  {entry.name:<32}{entry.median:>10.3f}"
        if entry is not race.entries[0]:
            low, median, high = race.ratios(entry)
            line += f"{median:>10.2f} x  ({low:.2f} to {high:.2f})"
        if entry is race.best_peer() and race.target is not None:
            line += f"  target {race.target:g} x: {'met' if race.meets_target() else 'MISSED'}"
        print(line, flush=True)


def print_json(path: str, race: Race) -> None:
    for entry in race.entries:
        low, median, high = race.ratios(entry)
        fields = {"path": path, "race": race.name, "unit": race.unit.name, "entry": entry.name, "values": entry.values}
        print(json.dumps({**fields, "ratio": median, "ratio_p25": low, "ratio_p75": high}), flush=True)


def main() -> None:
    arguments = parse_arguments()
    # ucx_perftest listens on every interface.
    if len(Path("/proc/self/net/route").read_text().splitlines()) > 1:
        raise Failure("it runs only in a network namespace that has no routes")
    if not arguments.json:
        print(f"Medians of {arguments.rounds} rounds. Each ratio is weft's value over that line's, with its quartiles.")
    for path in arguments.path or ["local", "tcp", "tcp-system"]:
        libfabric = None if path == "tcp-system" else arguments.libfabric
        on = Setup(arguments.build, arguments.ucx, path != "local", arguments.seconds, libfabric)
        chosen = list(races(on, arguments.races or list(USUAL)))
        for number in range(arguments.rounds):
            for race in chosen:
                race.run_round(number)
        for race in chosen:
            (print_json if arguments.json else print_table)(path, race)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"tools/dev race: {failure}")
