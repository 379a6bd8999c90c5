"""Packs the modules into one executable file, which runs wherever it is moved: pack.py OUTPUT VERSION MODULE..."""

import sys
import zipfile
from pathlib import Path

# Any Python 3 must be able to parse this.
ENTRY = """\
import sys
if sys.version_info < (3, 9):
    sys.exit("weft-plot: this needs Python 3.9 or later, and python3 is " + sys.version.split()[0])
from weft_plot.command import main
sys.exit(main({version!r}))
"""


def pack(output: Path, version: str, modules: list[Path]) -> None:
    with output.open("wb") as file:
        file.write(b"#!/usr/bin/env python3\n")
        with zipfile.ZipFile(file, "w") as archive:
            # A bare ZipInfo has a fixed date, so the build is reproducible.
            archive.writestr(zipfile.ZipInfo("__main__.py"), ENTRY.format(version=version))
            for module in modules:
                archive.writestr(zipfile.ZipInfo(f"weft_plot/{module.name}"), module.read_bytes())
    output.chmod(0o755)


if __name__ == "__main__":
    pack(Path(sys.argv[1]), sys.argv[2], [Path(name) for name in sys.argv[3:]])
