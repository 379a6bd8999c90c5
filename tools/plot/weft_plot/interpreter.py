"""Finds a Python that has matplotlib."""

import importlib.util
import os
import subprocess
import sys

from .messages import Failure

IS_SUITABLE = "import sys, matplotlib; sys.exit(sys.version_info < (3, 9))"
RESTARTED = "_WEFT_PLOT_RESTARTED"


def is_suitable(python: str) -> bool:
    try:
        trial = subprocess.run([python, "-c", IS_SUITABLE], stdin=subprocess.DEVNULL, capture_output=True, cwd="/")
    except OSError:
        return False
    return trial.returncode == 0


def need_matplotlib() -> None:
    """Returns if this Python has matplotlib, and otherwise starts the program again in one on PATH that has.

    pyenv, conda and environment modules put a Python in front of the system's, for which the package was installed.
    """
    is_restarted = os.environ.pop(RESTARTED, None)
    if importlib.util.find_spec("matplotlib"):
        return
    if not is_restarted:
        for folder in filter(os.path.isabs, os.get_exec_path()):
            python = os.path.join(folder, "python3")
            if is_suitable(python):
                os.execve(python, [python, *sys.argv], {**os.environ, RESTARTED: "1"})
    raise Failure("no python3 on PATH has matplotlib. Install the package python3-matplotlib, "
                  f"or run: {sys.executable} -m pip install matplotlib")
