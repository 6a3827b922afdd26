"""One JupyterLab for each test file, served under a prefix as on JupyterHub.

Each test has a project of its own below the server's root, and its notebook in a subfolder of that.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from jupyter_core.paths import jupyter_path

from jupyter_agent.testing import ScriptedModel
from support.browser import Lab, open_browser
from support.penguin_turn import PENGUINS
from support.servers import Server
from support.services import require


@pytest.fixture(scope="module")
def browser(chromium):
    with open_browser(chromium) as browser:
        yield browser


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    installed = any(Path(each, "jupyter-agent").is_dir() for each in jupyter_path("labextensions"))
    require(installed, "the lab extension is not installed: it needs Node.js at install time")
    env = {"JUPYTER_AGENT_HOME": str(tmp_path_factory.mktemp("home"))}
    server = Server(tmp_path_factory.mktemp("served"), lab=True, base_url="/user/ada/", env=env)
    with server:
        yield server


@pytest.fixture
def root(server):
    path = Path(tempfile.mkdtemp(dir=server.root, prefix="team ")) / "penguins"
    (path / "data").mkdir(parents=True)
    (path / "jupyter-agent.toml").touch()
    shutil.copy(PENGUINS, path / "data")
    yield path
    where = path.relative_to(server.root)
    for run in server.api("GET", "runs", path=where)[1].get("runs", []):
        if run["status"] in ("queued", "running"):
            server.api("POST", f"runs/{run['run_id']}/stop", path=where)


@pytest.fixture
def call(server, root):
    """Call a tool through the server, whose user's folder the kernels share."""

    def call(tool, /, **arguments):
        path = root.relative_to(server.root)
        status, result = server.api("POST", f"tools/{tool}", arguments, path=path)
        assert status == 200, result
        return result

    return call


@pytest.fixture
def model(server):
    with ScriptedModel() as model:
        server.give_kernels(model.environ)
        yield model
    assert not model.rejections


@pytest.fixture
def lab(browser, server, root, model, request):
    lab = Lab(browser, server)
    lab.path = f"{root.relative_to(server.root)}/notebooks/analysis.ipynb"
    yield lab
    if folder := os.environ.get("TEST_SCREENSHOTS"):
        lab.page.screenshot(path=Path(folder, f"end-{request.node.name}.png"))
    lab.close()
    assert not [error for error in lab.errors if "extensions/jupyter-agent/" in error]
