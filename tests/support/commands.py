"""Running the installed command, as a user would."""

import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "jupyter_agent"]


def cli(*arguments, cwd=None, **variables):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
    )
