"""What the tool says on standard error."""

import sys


class Failure(Exception):
    """Ends the tool with status 1."""


class WrongUse(Exception):
    """Ends the tool with status 2."""


class BadLine(Exception):
    """Why a line that looks like a result cannot be used. The rest of its file still can."""


def printable(text: str) -> str:
    """Escapes control characters, so that text from a file cannot forge a line, steer a terminal or break an SVG."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def quoted(value: object) -> str:
    text = str(value)
    return f'"{text}"' if len(text) <= 40 else f'"{text[:40]}..."'


def show_status(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{printable(text)}", end="", file=sys.stderr, flush=True)


def say(text: str) -> None:
    show_status("")
    print(f"weft-plot: {printable(text)}", file=sys.stderr)


def warn(text: str) -> None:
    say(f"warning: {text}")
