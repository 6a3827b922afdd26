"""A trivial cell as a run, beside bubblewrap alone and `docker run --rm`, and from the cache.

python benchmarks/runs.py [IMAGE]    # an image with Python; without one, Docker is left out
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.typed import run_cell

ROUNDS = 20
BUBBLEWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", sys.executable, "-c", "pass"]


def medians(*actions: Callable[[], object]) -> list[float]:
    """In milliseconds. The actions take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(ROUNDS + 1):
        for action, taken in zip(actions, times, strict=True):
            began = time.perf_counter()
            action()
            taken.append((time.perf_counter() - began) * 1000)
    return [statistics.median(taken[1:]) for taken in times]


def main(folder: Path, image: str) -> None:
    os.environ["JUPYTER_AGENT_HOME"] = str(folder / "home")
    box = f'[templates.box]\nruntime = "docker"\nimage = "{image}"\n' if image else ""
    (folder / "jupyter-agent.toml").write_text(box)
    project = ProjectFolder(folder)

    def cell(template: str, *, force: bool) -> Callable[[], None]:
        def run() -> None:
            project.refresh()
            ctx = Context(project, "magic", wait="end", force=force)
            result = run_cell(ctx, template, "pass", template=template).checked()
            assert result["success"] and result["cached"] != force, result

        return run

    def command(*words: str) -> Callable[[], object]:
        return lambda: subprocess.run(words, check=True)

    bare, ours, hit = medians(
        command(*BUBBLEWRAP), cell("host", force=True), cell("host", force=False)
    )
    print(f"host: {ours:.0f} ms, {ours - bare:.0f} ms more than bubblewrap alone ({bare:.0f} ms)")
    print(f"from the cache: {hit:.0f} ms")
    if image:
        docker = command("docker", "run", "--rm", "--network=none", image, "python3", "-c", "pass")
        bare, ours = medians(docker, cell("box", force=True))
        print(f"Docker: {ours:.0f} ms, {ours / bare:.2f} times `docker run --rm` ({bare:.0f} ms)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve(), "".join(sys.argv[1:2]))
