"""The command line."""

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from .messages import Failure, WrongUse, printable, quoted, say

FORMATS = (".png", ".svg", ".pdf")
DESCRIPTION = """\
Draws weft-bench's latency, bandwidth and message rate against size, its pairs
of ranks as heat maps, and weft-probe's delays over time."""
EXAMPLES = """\
examples:
  weft-run -n 2 weft-bench latency -S all --json > tcp.json
  weft-plot tcp.json shm.json -o latency.png
  weft-run -n 8 weft-bench bandwidth --pairs --json | weft-plot - -o links.svg
  weft-probe node1 --csv delays.csv && weft-plot delays.csv -o delays.pdf"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WrongUse(message)


def parse_arguments(version: str) -> argparse.Namespace:
    parser = Parser(prog="weft-plot", description=DESCRIPTION, epilog=EXAMPLES, allow_abbrev=False,
                    formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", metavar="FILE",
                        help="weft-bench's JSON, CSV or table, or weft-probe's CSV; - is standard input")
    parser.add_argument("-o", "--output", metavar="OUT", default="weft-plot.png",
                        help="the picture, a .png, .svg or .pdf (default: %(default)s)")
    parser.add_argument("--version", action="version", version=f"weft-plot {version}")
    # The intermixed parser takes files on both sides of -o, but forgets a "--".
    return parser.parse_args() if "--" in sys.argv else parser.parse_intermixed_args()


def is_same_file(source: str, output: Path) -> bool:
    try:
        return os.path.samestat(os.stat(0 if source == "-" else source), output.stat())
    except OSError:
        return False


def check_output(output: Path, files: list[str]) -> None:
    """Runs before the input is read, since reading can take a minute or use up a pipe."""
    if any(is_same_file(source, output) for source in files):
        raise WrongUse(f"{output} is an input, so the picture needs another name")
    if output.suffix.lower() not in FORMATS:
        raise WrongUse(f"the picture's name must end in .png, .svg or .pdf, and {quoted(output.name)} does not")
    if not os.path.isdir(output.parent):
        raise Failure(f"cannot write {output}: there is no folder {output.parent}")


def plot(files: list[str], output: Path) -> None:
    check_output(output, files)
    try:
        # Imported here, so that --help and --version need nothing installed.
        from .picture import render
        from .reader import read_file
    except ImportError as error:
        raise Failure(f"{sys.executable} cannot load matplotlib: {error}. Install the package python3-matplotlib, "
                      f"or run: {sys.executable} -m pip install matplotlib") from error

    picture = render([read_file(path) for path in dict.fromkeys(files)], output.suffix[1:].lower())
    try:
        output.write_bytes(picture)
    except OSError as error:
        raise Failure(f"cannot write {output}: {error.strerror}") from error
    print(f"wrote {printable(str(output))}")


def main(version: str) -> int:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)  # ends as the other tools do, with no traceback
    try:
        arguments = parse_arguments(version)
        plot(arguments.files, Path(arguments.output))
    except WrongUse as error:
        say(f"{error} (see --help)")
        return 2
    except Failure as error:
        say(str(error))
        return 1
    return 0
