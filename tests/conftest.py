import os
import signal

import pytest

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool

pytest_plugins = ["support.services"]


MODEL_VARIABLES = (
    *("JUPYTER_AGENT_", "ANTHROPIC_", "OPENAI_", "AZURE_OPENAI_", "GEMINI_", "OLLAMA_"),
    *("GOOGLE_", "AWS_", "CLOUD_ML_"),
)


def forget_settings(patch):
    for name in list(os.environ):
        if name.startswith(MODEL_VARIABLES):
            patch.delenv(name)


@pytest.fixture(autouse=True, scope="session")
def without_the_developers_settings():
    """For the kernels and servers that several tests share, which start before `home` is set."""
    with pytest.MonkeyPatch.context() as patch:
        forget_settings(patch)
        yield


def pytest_configure():
    # A background job ignores these, and so would every process that a test sends one to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty folder of the user's own, and no keys or settings."""
    forget_settings(monkeypatch)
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
