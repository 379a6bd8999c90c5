#!/usr/bin/env python3
"""check_manual.py SOURCE LIBRARY COMPILER...

Compiles the code in the manual, runs its whole programs, and checks its links and its lists of options.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE, LIBRARY, COMPILER = Path(sys.argv[1]), Path(sys.argv[2]).resolve(), sys.argv[3:]
PAGES = [SOURCE / "README.md", SOURCE / "CHANGELOG.md", *sorted((SOURCE / "docs").rglob("*.md"))]
FLAGS = [f"-I{SOURCE}/include", f"-I{SOURCE}/tests/manual", "-Wall", "-Wextra", "-Werror"]
AS_CPP = ["-x", "c++", "-std=c++20"]
AS_C = ["-x", "c", "-std=c99", "-Wno-missing-field-initializers"]
MPI = "<weft/mpi.hpp>"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


class Skip(Exception):
    pass


def run(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def blocks(language):
    """Yields the place and text of each block of code."""
    for page in PAGES:
        text = page.read_text()
        for found in FENCE.finditer(text):
            if found[1] == language:
                yield (page.relative_to(SOURCE), text.count("\n", 0, found.start(2)) + 1), found[2]


def at(place, code):
    return f'#line {place[1]} "{place[0]}"\n{code}\n'


def is_program(code):
    return "int main(" in code


def run_program(language, place, code):
    if LIBRARY.suffix == ".a":
        raise Skip("it links the shared library")
    with tempfile.TemporaryDirectory() as folder:
        run(*COMPILER, *language, *FLAGS, "-", "-x", "none", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-pthread",
            "-o", f"{folder}/app", text=at(place, code))
        run("weft-run", "-n", "3", "--timeout", "120", f"{folder}/app")


def compile_with_mpi(fragments):
    found = subprocess.run(["pkg-config", "--cflags", "mpi-c"], capture_output=True, text=True, check=False)
    if found.returncode != 0:
        raise Skip("MPI is not installed")
    flags = ["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", *found.stdout.split()]
    compile_fragments(AS_CPP + flags, "context.hpp", fragments)


def compile_fragments(language, context, fragments):
    """Each becomes the body of a function, but for the functions that it defines. The context declares the rest."""
    text = f'#include "{context}"\n'
    for number, ((page, line), code) in enumerate(fragments):
        body = ""
        for paragraph in code.split("\n\n"):
            if re.match(r"(weft::Task|void) \w+\(", paragraph):
                text += at((page, line), paragraph)
            elif not paragraph.startswith("#include"):
                body += at((page, line), paragraph)
            line += paragraph.count("\n") + 2
        text += f"void fragment_{number}(void) {{\n{body}}}\n"
    assert fragments
    run(*COMPILER, *language, *FLAGS, "-Wno-unused-variable", "-Wno-unused-but-set-variable", "-Wno-unused-parameter",
        "-fsyntax-only", "-", text=text)


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_links():
    broken, reached = [], {PAGES[0]}
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
            path, _, anchor = target.partition("#")
            other = (page.parent / path).resolve() if path else page
            reached.add(other)
            if not other.exists() or (anchor and anchor not in anchors_of(other)):
                broken.append(f"{page.name}: {target}")
    assert not broken, f"broken links: {broken}"
    orphans = [page.name for page in PAGES[1:] if page.resolve() not in reached]
    assert not orphans, f"nothing links to {orphans}"


def check_options(page):
    if not shutil.which(page.stem):
        raise Skip(f"{page.stem} is not built")
    options = set(re.findall(r"(?:^ +|, ?)(--?[a-zA-Z][\w-]*)", run(page.stem, "--help").split("Example")[0], re.M))
    assert "--help" in options
    missing = options - {"-h", "--help", "--version"} - set(re.findall(r"--?[a-zA-Z][\w-]*", page.read_text()))
    assert not missing, f"{page.name} lacks {sorted(missing)}"


def tests():
    for name, language, context in ("cpp", AS_CPP, "context.hpp"), ("c", AS_C, "context.h"):
        found = list(blocks(name))
        for place, code in found:
            if is_program(code):
                yield f"the program at {place[0]}:{place[1]} runs as three ranks", run_program, (language, place, code)
        fragments = [(place, code) for place, code in found if not is_program(code) and MPI not in code]
        yield f"the manual's fragments of {name} compile", compile_fragments, (language, context, fragments)
    with_mpi = [block for block in blocks("cpp") if MPI in block[1]]
    yield "the manual's fragments that use MPI compile", compile_with_mpi, (with_mpi,)
    yield "the manual's links lead to pages and headings, and reach every page", check_links, ()
    for page in sorted((SOURCE / "docs/tools").glob("*.md")):
        yield f"the page of {page.stem} has all of its options", check_options, (page,)


def main():
    number = failures = 0
    for number, (name, test, arguments) in enumerate(tests(), 1):
        try:
            test(*arguments)
            print(f"ok {number} - {name}")
        except Skip as reason:
            print(f"ok {number} - {name} # SKIP {reason}")
        except (AssertionError, subprocess.TimeoutExpired) as error:
            failures += 1
            print(f"not ok {number} - {name}")
            print(error, file=sys.stderr)
    print(f"1..{number}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
