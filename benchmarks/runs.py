"""A trivial `%%script` cell in a warm kernel: on `host`, in Docker, and from the cache.

BENCH_IMAGE names an image with Python; without that image, Docker is left out.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from jupyter_client.blocking import BlockingKernelClient
from jupyter_client.manager import start_new_kernel

from _common import medians, peer, report, scratch

IMAGE = os.environ.get("BENCH_IMAGE", "ja-test:python")
BUBBLEWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", sys.executable, "-c", "pass"]
DOCKER = ["docker", "run", "--rm", "--network=none", IMAGE, "python3", "-c", "pass"]
SNAKEFILE = 'rule trivial:\n    output: "done"\n    shell: "touch {output}"\n'


def main(folder: Path, kernel: BlockingKernelClient) -> None:
    def cell(code: str) -> Callable[[], None]:
        def run() -> None:
            reply = kernel.execute_interactive(code, allow_stdin=False, output_hook=lambda _: None)
            assert reply["content"]["status"] == "ok", reply["content"]

        return run

    def script(template: str, options: str = "") -> Callable[[], None]:
        return cell(f"%%script --name {template} --template {template} {options}\npass")

    def command(*words: str | Path) -> Callable[[], object]:
        return lambda: subprocess.run(words, cwd=folder, check=True, capture_output=True)

    cell("%load_ext jupyter_agent")()
    print(f"An empty cell, which each of our figures includes: {medians(cell('pass'))[0]:.0f} ms")
    ours, bare = medians(script("host", "--force"), command(*BUBBLEWRAP))
    report("%%script on host / bubblewrap alone", ours, bare, "ms", more=60)

    inspect = ["docker", "image", "inspect", IMAGE]
    if shutil.which("docker") and not subprocess.run(inspect, capture_output=True).returncode:
        ours, bare = medians(script("box", "--force"), command(*DOCKER))
        report("%%script in Docker / docker run --rm", ours, bare, "ms", ratio=1.25)
    else:
        print(f"Docker is left out: there is no image {IMAGE}. Set BENCH_IMAGE.")

    (folder / "Snakefile").write_text(SNAKEFILE)
    ours, idle = medians(script("host"), command(peer("snakemake") / "snakemake", "-c1"), rounds=10)
    report("%%script cached / Snakemake, nothing to do", ours, idle, "ms", ratio=1 / 50)


if __name__ == "__main__":
    with scratch() as root:
        project = root / "project"
        project.mkdir()
        box = f'[templates.box]\nruntime = "docker"\nimage = "{IMAGE}"\npull_policy = "never"\n'
        (project / "jupyter-agent.toml").write_text(box)
        manager, client = start_new_kernel(cwd=project, stderr=subprocess.DEVNULL)
        try:
            main(project, client)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
