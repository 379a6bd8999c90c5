"""Recognises the lines of JSON, CSV and weft-bench's table, and splits them into named values."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Optional, Union

from . import delays, fields, results
from .messages import BadLine

JSON_START = re.compile(r'\{\s*"\w+"\s*:')
JSON_PIECE = re.compile(r'^\s*\{\s*("|$)|"(messages_per_s|bytes_per_s|size|test|\w+_us)"\s*:')

TABLE_HEADING = re.compile(r"# (?P<test>\S+) over (?P<provider>.+?), (?P<ranks>\d+) ranks"
                           r"(, server threads (?P<threads>\d+), clients (?P<clients>\d+), window (?P<window>\d+))?")
PAIRS_HEADING = re.compile(r"# \S+ between each pair of \d+ ranks")
TABLE_COLUMNS = {"bytes": "size", "mean us": "mean_us", "p50 us": "p50_us", "p99 us": "p99_us",
                 "messages/s": "messages_per_s"}

# A line that ends after one of these has lost only empty fields, which some programs leave off.
LAST_OF_A_GROUP = ("max_rss_bytes", "p999_us", "round_trips")


def is_json(line: str) -> bool:
    return bool(JSON_START.search(line) or JSON_PIECE.search(line))


def json_records(line: str) -> Iterator[Union[fields.Record, BadLine]]:
    """Every object in the line. After a run that was killed, the next one's first follows a cut one."""
    start = JSON_START.search(line)
    if not start:
        yield BadLine("this is only a piece of a JSON object, and each result must be on one line")
    while start:
        try:
            record, end = json.JSONDecoder().raw_decode(line, start.start())
        except (ValueError, RecursionError) as error:
            end = start.end()
            yield BadLine(f"the JSON is cut short or damaged ({str(error).replace('line 1 ', '').split(' (')[0]})")
        else:
            if "rtt_p50_ns" in record:
                yield BadLine("this is weft-probe's summary; its delays over time come from --csv")
            elif record.keys().isdisjoint(("size", *results.MEASURES)):
                yield BadLine("this JSON is not a result of weft-bench")
            else:
                yield record
        start = JSON_START.search(line, end)


def is_mostly_numbers(line: str) -> bool:
    """Tells a result that has lost its header or its shape from a launcher's sentence."""
    words = [word for word in re.split(r'[\s,;|"]+', line) if word]
    return sum(bool(fields.NUMBER.fullmatch(word)) for word in words) >= max(3, len(words) / 2)


def split(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error as error:
        raise BadLine(str(error)) from error


@dataclass(frozen=True)
class CsvLayout:
    delimiter: str
    columns: list[str]

    @property
    def is_probe(self) -> bool:
        return not set(self.columns).isdisjoint(delays.COLUMNS)

    def check(self) -> None:
        for name in delays.COLUMNS[:2] if self.is_probe else ("test", "size"):
            if name not in self.columns:
                raise BadLine(f"the header has no column {name}")
        for name in delays.COLUMNS if self.is_probe else results.COLUMNS:
            if self.columns.count(name) > 1:
                raise BadLine(f"the header has the column {name} more than once")

    def record(self, line: str, is_ended: bool) -> Optional[fields.Record]:
        """None for a line that is no row."""
        cells = split(line, self.delimiter)
        if not any(cells) or (is_ended and not any(cells[1:]) and not cells[0].isdigit()):
            return None
        count, expected = len(cells), len(self.columns)
        if count < expected and not is_ended:
            raise BadLine(f"the last line is cut short, with {count} of {expected} fields")
        is_whole = count == expected or (count < expected and self.columns[count - 1] in LAST_OF_A_GROUP)
        if not is_whole:
            is_sentence = count == 1 or (count < expected / 2 and any(" " in cell for cell in cells))
            if is_sentence:
                return None
            raise BadLine(f"there are {count} fields, and the header has {expected}")
        if " " in "".join(cells) and not any(map(fields.NUMBER.fullmatch, cells)):
            return None  # a launcher's line or a title, which a spreadsheet has padded
        if line.count('"') % 2 and cells[0].endswith('"'):
            raise BadLine("a quoted field has a line break in it")
        record = dict(zip(self.columns, cells))
        if not self.is_probe:
            fields.check_decimal_marks(record, results.MEASURES, "," if self.delimiter == ";" else ".")
        return record


def csv_layout(line: str, delimiters: str) -> Optional[CsvLayout]:
    """The layout that the line announces, if it is a header."""
    if not re.search(r"size|elapsed|rtt|mean|per.s", line, re.IGNORECASE):
        return None
    for delimiter in delimiters:
        columns = [re.sub(r"[ -]", "_", cell.lower()) for cell in split(line, delimiter)]
        known = set(columns) & {"test", "size", *results.MEASURES, *delays.COLUMNS}
        if len(known) >= 2:
            return CsvLayout(delimiter, columns)
    return None


@dataclass(frozen=True)
class TableLayout:
    heading: fields.Record
    columns: list[str]

    def record(self, line: str, is_ended: bool) -> Optional[fields.Record]:
        """None for a line that is no row."""
        cells = line.split()
        if not cells[0].isdigit() or (is_ended and len(cells) > 1 and not cells[1].isdigit()):
            return None
        if len(cells) != len(self.columns):
            raise BadLine(f"there are {len(cells)} fields, and the table has {len(self.columns)} columns")
        record = {**self.heading, **dict(zip(self.columns, cells))}
        # Both rates are rounded, so take the one that has more digits.
        messages, megabytes = fields.number(record, "messages_per_s") or 0, fields.number(record, "MB/s") or 0
        size = fields.required_whole(record, "size")
        if size and megabytes * 100 > messages:
            messages = megabytes * 1e6 / size
        return {**record, "messages_per_s": messages, "bytes_per_s": messages * size}


def table_layout(line: str, heading: Optional[fields.Record]) -> Optional[TableLayout]:
    """The layout that the line announces, if it names the columns of a table of sizes."""
    if line.split()[:2] != ["bytes", "iterations"] or heading is None:
        return None
    names = re.findall(r"\S+(?: us| MiB)?", line)
    return TableLayout(heading, [TABLE_COLUMNS.get(name, name) for name in names])
