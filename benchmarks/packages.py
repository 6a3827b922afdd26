"""What a run pays for packages that are already in their layer, in a warm kernel.

It installs statsmodels, which the kernel must lack, from the index that pip is set to.
"""

import subprocess
from collections.abc import Callable

from jupyter_client.blocking import BlockingKernelClient
from jupyter_client.manager import start_new_kernel

from _common import medians, report, scratch


def main(kernel: BlockingKernelClient) -> None:
    def cell(code: str) -> Callable[[], None]:
        def run() -> None:
            reply = kernel.execute_interactive(code, allow_stdin=False, output_hook=lambda _: None)
            assert reply["content"]["status"] == "ok", reply["content"]

        return run

    cell("%load_ext jupyter_agent")()
    line = "%%script --template host --force --name"
    # Both look for the package, and neither spends time on importing it.
    code = "import importlib.util\nassert bool(importlib.util.find_spec('statsmodels')) is {}"
    layered = cell(f"{line} layered --with statsmodels\n{code.format(True)}")
    ours, plain = medians(layered, cell(f"{line} plain\n{code.format(False)}"))
    report("%%script with its packages installed / without", ours, plain, "ms", more=50)


if __name__ == "__main__":
    with scratch() as root:
        project = root / "project"
        project.mkdir()
        (project / "jupyter-agent.toml").touch()
        manager, client = start_new_kernel(cwd=project, stderr=subprocess.DEVNULL)
        try:
            main(client)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
