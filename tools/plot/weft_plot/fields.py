"""Reads the values of a line, as the tools or a spreadsheet spell them."""

import re
from collections.abc import Mapping
from typing import Optional

from .messages import BadLine, quoted

Record = Mapping[str, object]

NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?", re.ASCII)
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
WITHOUT_SEPARATORS = "save numbers without thousands separators"
# Nothing that is measured lies outside these, and an axis overflows long before a float does.
SMALLEST, LARGEST = 1e-15, 2.0 ** 64


def text(record: Record, name: str) -> str:
    value = record.get(name)
    return "" if value is None else str(value).strip()


def number(record: Record, name: str, signed: bool = False) -> Optional[float]:
    spelled = text(record, name)
    if not spelled:
        return None
    if not NUMBER.fullmatch(spelled):
        is_grouped = re.fullmatch(r"\d+([.,'\s]\d+)+", spelled)
        raise BadLine(f"{name} is {quoted(spelled)}" + (f"; {WITHOUT_SEPARATORS}" if is_grouped else ", not a number"))
    value = float(spelled.replace(",", "."))
    if value < 0 and not signed:
        raise BadLine(f"{name} is {quoted(spelled)}, which is negative")
    if value and not SMALLEST <= abs(value) <= LARGEST:
        raise BadLine(f"{name} is {quoted(spelled)}, which is out of range")
    return value


def whole(record: Record, name: str, signed: bool = False) -> Optional[int]:
    value = number(record, name, signed)
    if value is None:
        return None
    if MAYBE_THOUSANDS.fullmatch(text(record, name)):
        raise BadLine(f"{name} is {quoted(text(record, name))}; {WITHOUT_SEPARATORS}")
    if not value.is_integer():
        raise BadLine(f"{name} is {quoted(text(record, name))}, not a whole number")
    return int(value)


def required_whole(record: Record, name: str, signed: bool = False) -> int:
    value = whole(record, name, signed)
    if value is None:
        raise BadLine(f"{name} is missing")
    return value


def truth(record: Record, name: str) -> bool:
    spelled = text(record, name)
    if spelled.lower() not in ("true", "false", "1", "0"):
        raise BadLine(f"{name} is {quoted(spelled)}, not true or false")
    return spelled.lower() in ("true", "1")


def check_decimal_marks(record: Record, names: tuple[str, ...], usual_mark: str) -> None:
    """Refuses to guess whether 1,234 is near one or near a thousand, unless the file or the line shows which."""
    values = {name: text(record, name) for name in names}
    marks = {mark for mark in ".," for value in values.values() if mark in value}
    doubtful = [name for name, value in values.items() if MAYBE_THOUSANDS.fullmatch(value)]
    proven = {mark for mark in marks for name, value in values.items()
              if mark in value and name not in doubtful and NUMBER.fullmatch(value)}
    for name in doubtful:
        mark = values[name][-4]
        # The tools write points, so a line with no comma in any number is as they wrote it.
        if mark not in (proven or {usual_mark}) and marks != {"."}:
            raise BadLine(f"{name} is {quoted(values[name])}, which is ambiguous; {WITHOUT_SEPARATORS}")
