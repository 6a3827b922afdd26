"""`%load_ext` beside jupyter-ai's magics: its time, and the memory that it adds to a new shell."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from _common import peer, report, scratch

ROUNDS = 5
MEASURE = """
import json, sys, time
import psutil
from IPython import InteractiveShell

shell, process = InteractiveShell.instance(), psutil.Process()
memory, began = process.memory_info().rss, time.perf_counter()
shell.run_line_magic("load_ext", sys.argv[1])
seconds = time.perf_counter() - began
print(json.dumps([seconds * 1000, (process.memory_info().rss - memory) / 2**20]))
"""


def load(python: Path | str, extension: str, folder: Path) -> list[float]:
    command = [python, "-c", MEASURE, extension]
    rounds = [
        json.loads(
            subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL).splitlines()[-1]
        )
        for _ in range(ROUNDS + 1)
    ]
    return [statistics.median(figures[1:]) for figures in zip(*rounds, strict=True)]


if __name__ == "__main__":
    their_python = peer("jupyter-ai-magic-commands") / "python"
    # Or the peer would download its price list, and the network would be measured.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    with scratch() as folder:
        ours = load(sys.executable, "jupyter_agent", folder)
        theirs = load(their_python, "jupyter_ai_magic_commands", folder)
    report("%load_ext, time", ours[0], theirs[0], "ms", ratio=1 / 50)
    report("%load_ext, memory", ours[1], theirs[1], "MiB", under=10)
