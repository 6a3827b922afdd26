import os

import pytest

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool

pytest_plugins = ["support.services"]


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty folder of the user's own, and none of the developer's keys or settings."""
    for name in list(os.environ):
        if name.startswith(("JUPYTER_AGENT_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("JUPYTER_AGENT_HOME", str(path))
    return path


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The root of an empty project, which is also the current folder."""
    path = tmp_path / "project"
    path.mkdir()
    (path / "jupyter-agent.toml").touch()
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def project(root):
    return ProjectFolder(root)


@pytest.fixture
def call(project):
    """Call a tool as a person who needs no approval, and return its result."""

    def call(tool, /, **arguments):
        project.refresh()
        return call_tool(Context(project, "python", confirmed=True), tool, arguments).result

    return call
