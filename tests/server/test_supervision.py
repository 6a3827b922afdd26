"""The server extension supervises its kernels' runs, and a run outlives the server."""

import json

import pytest

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.reading import list_runs
from support.servers import PATIENCE, Server
from support.waiting import eventually


def start(client, root, command):
    """Have the kernel start a run and not wait for it, so that only a server can finish it."""
    for code in (
        f"%cd {root}",
        "%load_ext jupyter_agent",
        f"%%script --name job --type shell --background\n{command}",
    ):
        reply = client.execute_interactive(code, timeout=PATIENCE, output_hook=lambda _: None)
        assert reply["content"]["status"] == "ok", "\n".join(reply["content"]["traceback"])


def recorded(root):
    """The run's record, read from disk: asking through the package would itself finish the run."""
    [path] = root.glob("analysis/nodes/job/runs/*/run.json")
    return json.loads(path.read_text())


def test_the_server_supervises_a_kernels_run_even_outside_its_root_folder(root, tmp_path):
    (tmp_path / "served").mkdir()
    with Server(tmp_path / "served") as server, server.kernel() as client:
        start(client, root, "echo done > output/result.txt")

        eventually(lambda: recorded(root)["status"] == "success", "The run's end")

        assert recorded(root)["supervised_by"] == "server"
        status, body = server.api("GET", f"runs/{recorded(root)['id']}")
        assert (status, body["run"]["outputs"][0]["name"]) == (200, "result.txt")


@pytest.mark.slow
def test_killing_the_server_and_its_kernel_loses_nothing(root, tmp_path):
    # The run waits for a file in its own output folder, which it can see however it is isolated.
    command = "echo once >> output/log.txt; until [ -e output/go ]; do sleep 0.05; done; exit 7"
    with Server(root, folder=tmp_path / "server") as server, server.kernel() as client:
        start(client, root, command)
        [made] = eventually(lambda: list(root.glob("analysis/nodes/job/runs/*/output/log.txt")))
        server.kill()
    made.with_name("go").touch()

    with Server(root, folder=tmp_path / "server"):
        eventually(lambda: recorded(root)["status"] == "failed", "The run's end")

    [run] = list_runs(ProjectFolder(root))
    assert (run.exit_code, made.read_text()) == (7, "once\n")
