"""A `%%script` cell with a groupby and a plot, beside the same code in a new Python."""

import shutil
import subprocess
import sys
from pathlib import Path

from jupyter_client.manager import start_new_kernel

from _common import medians, report, scratch

PENGUINS = Path(__file__).parents[1] / "notebooks/data/penguins.csv"
WORK = """import matplotlib.pyplot as plt
means = birds.groupby("species")["body_mass_g"].mean()
means.plot.bar()
"""
CELL = f"%%script --name means --force -i birds=@file:penguins.csv\n{WORK}plt.show()\nmeans"
# It keeps the same two results, which the cell does by showing them.
PLAIN = f"""import pandas as pd
birds = pd.read_csv("penguins.csv")
{WORK}plt.savefig("figure.png", bbox_inches="tight")
means.to_csv("table.csv")
print(means)
"""

if __name__ == "__main__":
    with scratch() as root:
        project = root / "project"
        project.mkdir()
        (project / "jupyter-agent.toml").touch()
        shutil.copy(PENGUINS, project)
        manager, client = start_new_kernel(cwd=project, stderr=subprocess.DEVNULL)

        def in_kernel(code: str = CELL) -> None:
            reply = client.execute_interactive(code, allow_stdin=False, output_hook=lambda _: None)
            assert reply["content"]["status"] == "ok", reply["content"]

        def in_new_python() -> None:
            command = [sys.executable, "-c", PLAIN]
            subprocess.run(command, cwd=project, check=True, capture_output=True)

        try:
            in_kernel("%load_ext jupyter_agent")
            ours, bare = medians(in_kernel, in_new_python, rounds=15)
            report("A groupby and a plot / a new Python", ours, bare, "ms", ratio=1.15)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
