"""What the tests share. The results that are made here are test data, not measurements."""

import contextlib
import io
import json
import os
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Union

from weft_plot.reader import Contents, read_file

PROGRAM, VERSION = os.path.abspath(sys.argv[1]), sys.argv[2]
SAMPLES = Path(__file__).resolve().parent / "samples"
PROBE_HEADER = (SAMPLES / "probe-0.1.csv").read_text().splitlines()[0] + "\n"


def sample(name: str) -> str:
    return (SAMPLES / name).read_text()


def result(**fields: object) -> str:
    usual = {"test": "latency", "provider": "tcp", "ranks": 2, "size": 8, "messages_per_s": 1e5, "p50_us": 9.5}
    return json.dumps({**usual, **fields}) + "\n"


def probe_row(number: int, rtt: object = 2000, forward: object = 900, backward: object = 1100) -> str:
    stamps = ",".join(str(2 ** 63 - 10 ** 12 + number * 1000 + step) for step in range(4))
    return f"{number},{number * 1000},{rtt},{forward},{backward},{stamps},0,nic\n"


class Case(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.said = io.StringIO()

    def write(self, content: Union[str, bytes], name: str = "in") -> Path:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, content: Union[str, bytes], name: str = "in", warning: str = "") -> Contents:
        """Also checks that there is this one warning, or none."""
        self.said = io.StringIO()
        with contextlib.redirect_stderr(self.said):
            contents = read_file(str(self.write(content, name)))
        self.assertRegex(self.said.getvalue(), f"^[^\n]*{warning}[^\n]*\n$" if warning else "^$")
        return contents
