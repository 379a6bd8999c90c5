"""Packs the modules into one executable file, which runs in this interpreter: pack.py OUTPUT VERSION MODULE..."""

import os
import sys
import zipfile
from pathlib import Path

ENTRY = """\
import sys
from weft_plot.command import main
sys.exit(main({version!r}))
"""


def pack(output: Path, version: str, modules: list[Path]) -> None:
    with output.open("wb") as file:
        file.write(b"#!" + os.fsencode(sys.executable) + b"\n")
        with zipfile.ZipFile(file, "w") as archive:
            # A bare ZipInfo has a fixed date, so the build is reproducible.
            archive.writestr(zipfile.ZipInfo("__main__.py"), ENTRY.format(version=version))
            for module in modules:
                archive.writestr(zipfile.ZipInfo(f"weft_plot/{module.name}"), module.read_bytes())
    output.chmod(0o755)


if __name__ == "__main__":
    pack(Path(sys.argv[1]), sys.argv[2], [Path(name) for name in sys.argv[3:]])
