"""Turns a file into lines, and takes off what a launcher or a terminal put on them."""

import io
import re
from collections.abc import Iterator

from .messages import Failure

BLOCK_LETTERS = 1 << 20

LAUNCHER_PREFIX = re.compile(
    r"""[^"]{0,100}?<std(?:out|err)>:\ ?  # mpirun --tag-output or --timestamp-output
      | \ *\d+:(?:\ |$)                   # srun --label
      | \[\d+\]\ ?                        # mpiexec -prepend-rank
    """, re.VERBOSE)
# Files that were joined have byte-order marks in the middle.
INVISIBLE = re.compile(r"\ufeff|\x1b\[[0-9;]*[A-Za-z]")


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def undecorated(line: str) -> str:
    line = INVISIBLE.sub("", line).rstrip("\n")
    prefix = LAUNCHER_PREFIX.match(line)
    return line[prefix.end():] if prefix else line


def blocks_of(path: str) -> Iterator[list[str]]:
    """Whole lines with their ends, about a megabyte at a time."""
    try:
        with open(0 if path == "-" else path, encoding="utf-8-sig", errors="backslashreplace",
                  closefd=path != "-") as text:
            while block := text.read(BLOCK_LETTERS):
                rest_of_line = text.readline(BLOCK_LETTERS)
                if len(rest_of_line) == BLOCK_LETTERS:
                    raise Failure(f"{name_of(path)} is not lines of text. Unpack it, or save it as CSV.")
                yield io.StringIO(block + rest_of_line).readlines()
    except OSError as error:
        raise Failure(f"cannot read {name_of(path)}: {error.strerror}") from error
