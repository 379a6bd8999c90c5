"""Runs the tests of the packed weft-plot and reports in TAP: main.py WEFT-PLOT VERSION"""

import importlib.util
import os
import sys
import unittest
from collections.abc import Iterator

sys.dont_write_bytecode = True
sys.path.insert(0, os.path.abspath(sys.argv[1]))


def cases_of(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for member in suite:
        yield from cases_of(member) if isinstance(member, unittest.TestSuite) else [member]


def main() -> None:
    if not importlib.util.find_spec("matplotlib"):
        print("ok 1 - weft-plot # SKIP matplotlib is not installed\n1..1")
        return

    cases = list(cases_of(unittest.defaultTestLoader.discover(os.path.dirname(os.path.abspath(__file__)))))
    print(f"1..{len(cases)}")
    for number, case in enumerate(cases, 1):
        result = unittest.TestResult()
        case.run(result)
        sentence = case.id().split(".")[-1].removeprefix("test_").replace("_", " ")
        print(f"{'ok' if result.wasSuccessful() else 'not ok'} {number} - {sentence}", flush=True)
        for failed, trace in result.errors + result.failures:
            print(failed, trace, sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main()
