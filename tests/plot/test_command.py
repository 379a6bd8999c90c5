import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support import PROGRAM, SAMPLES, VERSION, Case, result, sample


class Command(Case):
    def run_tool(self, *arguments: str, status: int = 0, command: tuple[str, ...] = (sys.executable, PROGRAM),
                 **options: object) -> str:
        done = subprocess.run([*command, *arguments], cwd=self.folder, capture_output=True, text=True, **options)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertNotIn("Traceback", done.stderr)
        return done.stderr if status else done.stdout

    def test_a_moved_copy_draws_every_stored_file(self) -> None:
        moved = shutil.copy(PROGRAM, self.folder)
        self.run_tool(*map(str, SAMPLES.glob("*-[0-9]*")), command=(moved,), env={**os.environ, "MPLBACKEND": "TkAgg"})
        self.assertEqual((self.folder / "weft-plot.png").read_bytes()[:4], b"\x89PNG")

    def test_standard_input_is_drawn_in_the_format_that_the_name_says(self) -> None:
        self.run_tool("-o", "out.PDF", "-", input=result())
        self.assertEqual((self.folder / "out.PDF").read_bytes()[:4], b"%PDF")

    def test_the_manual_has_every_flag_and_the_version_is_that_of_the_project(self) -> None:
        manual = (Path(__file__).resolve().parents[2] / "docs/tools/weft-plot.md").read_text()
        options, examples = self.run_tool("--help").split("examples:")
        self.assertIn("weft-plot ", examples)
        for flag in re.findall(r" (--?[a-z]+)", options):
            self.assertIn(f"`{flag}", manual)
        self.assertEqual(self.run_tool("--version"), f"weft-plot {VERSION}\n")

    def test_wrong_use_exits_with_2(self) -> None:
        for arguments, cause in (((), "FILE"), (("in", "--bogus"), "--bogus"), (("in", "-o", "a.jpg"), ".png")):
            self.assertIn(cause, self.run_tool(*arguments, status=2))

    def test_a_failure_exits_with_1_and_leaves_the_old_picture(self) -> None:
        old = self.write("old", "weft-plot.png")
        self.assertIn("cannot read absent", self.run_tool("absent", status=1))
        self.assertIn("no folder", self.run_tool("in", "-o", "absent/a.png", status=1))
        self.assertEqual(old.read_text(), "old")

    def test_no_input_is_overwritten_under_any_name(self) -> None:
        source = self.write(sample("bench-0.1.json"), "in.png")
        (self.folder / "soft.png").symlink_to(source)
        os.link(source, self.folder / "hard.png")
        for output in ("./in.png", "soft.png", "hard.png"):
            self.assertIn("is an input", self.run_tool("in.png", "-o", output, status=2))
        with source.open() as file:
            self.assertIn("is an input", self.run_tool("-", "-o", "in.png", status=2, stdin=file))
        self.assertEqual(source.read_text(), sample("bench-0.1.json"))

    def test_without_matplotlib_it_says_what_to_install(self) -> None:
        bare = (sys.executable, "-I", "-S", PROGRAM)
        self.run_tool("--help", command=bare)
        self.assertIn("python3-matplotlib", self.run_tool("absent", status=1, command=bare))

    def test_the_interpreter_does_not_depend_on_the_path(self) -> None:
        self.write("#!/bin/sh\nexit 9\n", "python3").chmod(0o755)
        self.run_tool("-", command=(PROGRAM,), input=result(), env={**os.environ, "PATH": str(self.folder)})
