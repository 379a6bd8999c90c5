"""Reads a file, whatever mixture of formats and other lines it holds."""

import re
from dataclasses import dataclass, field
from typing import Optional, Union

import numpy as np

from . import delays, formats
from .fields import Record
from .lines import blocks_of, name_of, undecorated
from .messages import BadLine, Failure, show_status, warn
from .results import Result, result_from

MOST_WARNINGS = 20
MOST_RUNS = 100
FEW_LINES = 64


@dataclass
class Contents:
    name: str
    results: list[Result] = field(default_factory=list)
    runs: list[delays.Run] = field(default_factory=list)


class Reader:
    def __init__(self, name: str) -> None:
        self.contents = Contents(name)
        self.line_number = 0
        self.bad_lines = 0
        self._delimiters = ",;\t"
        self._heading: Optional[Record] = None
        self._layout: Union[formats.CsvLayout, formats.TableLayout, None] = None
        self._follows_header = False
        self._is_in_table_of_pairs = False
        self._samples: list[list[float]] = []

    def take_block(self, lines: list[str]) -> None:
        layout = self._layout
        if isinstance(layout, formats.CsvLayout) and layout.is_probe:
            samples = delays.samples_at_once(lines, layout.delimiter, layout.columns)
            if samples is not None:
                self.line_number += len(lines)
                self._add_samples(samples)
                return
        if len(lines) > FEW_LINES:
            # One odd line should not slow down the thousands around it.
            step = len(lines) // 8
            for start in range(0, len(lines), step):
                self.take_block(lines[start:start + step])
            return
        for line in lines:
            self.line_number += 1
            try:
                self._take_line(undecorated(line), line.endswith("\n"))
            except BadLine as cause:
                self._leave_out(cause)
        self._flush_samples()

    def _take_line(self, line: str, is_ended: bool) -> None:
        if not line.strip() or self._take_preamble(line):
            return
        if formats.is_json(line):
            self._take_json(line)
        elif layout := formats.csv_layout(line, self._delimiters):
            self._flush_samples()
            self._layout = None
            layout.check()
            self._layout, self._follows_header = layout, True
        elif table := formats.table_layout(line, self._heading):
            self._layout = table
        elif self._layout and (record := self._layout.record(line, is_ended)):
            if isinstance(self._layout, formats.CsvLayout) and self._layout.is_probe:
                self._samples.append(delays.sample_from(record))
            else:
                self.contents.results.append(result_from(record))
        elif not self._is_in_table_of_pairs and formats.is_mostly_numbers(line):
            raise BadLine("these numbers fit no header above them; results are safest saved with --json or --csv")

    def _take_preamble(self, line: str) -> bool:
        if separator := re.fullmatch(r'"?sep=([^\w"])"?\W*', line):
            self._delimiters = separator[1] + ",;\t"
        elif heading := formats.TABLE_HEADING.match(line):
            self._heading, self._layout = heading.groupdict(), None
        elif formats.PAIRS_HEADING.match(line):
            self._layout, self._is_in_table_of_pairs = None, True
            raise BadLine("a table of pairs cannot be drawn; save them with --json or --csv")
        if line.startswith("#"):
            self._is_in_table_of_pairs = False
        return bool(separator) or line.startswith("# ")

    def _take_json(self, line: str) -> None:
        for record in formats.json_records(line):
            try:
                if isinstance(record, BadLine):
                    raise record
                self.contents.results.append(result_from(record))
            except BadLine as cause:
                self._leave_out(cause)

    def _flush_samples(self) -> None:
        if self._samples:
            self._add_samples(np.array(self._samples, dtype=np.float64))
            self._samples.clear()

    def _add_samples(self, samples: delays.Array) -> None:
        delays.add_to_runs(self.contents.runs, samples, self._follows_header)
        self._follows_header = False
        if len(self.contents.runs) > MOST_RUNS:
            raise Failure(f"{self.contents.name} has more than {MOST_RUNS} runs of weft-probe, too many for a picture")

    def _leave_out(self, cause: BadLine) -> None:
        self.bad_lines += 1
        if self.bad_lines <= MOST_WARNINGS:
            warn(f"{self.contents.name}:{self.line_number}: left out: {cause}")


def read_file(path: str) -> Contents:
    name = name_of(path)
    reader = Reader(name)
    for block in blocks_of(path):
        reader.take_block(block)
        show_status(f"reading: {reader.line_number:,} lines")
    show_status("")
    if reader.bad_lines > MOST_WARNINGS:
        warn(f"{name}: {reader.bad_lines - MOST_WARNINGS} more bad lines are left out")
    if reader.contents.results or reader.contents.runs:
        return reader.contents
    if reader.bad_lines:
        raise Failure(f"{name} has no results that can be used")
    raise Failure(f"{name} has no results. Save them with weft-bench --json or --csv, or with weft-probe --csv, "
                  "and keep the file in UTF-8.")
