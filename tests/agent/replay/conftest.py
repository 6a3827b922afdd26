import pytest

from support.recordings import BATCH, GRANTS, ON_HOST, Analyst, clone


@pytest.fixture
def analyst(root, model, kernel, monkeypatch):
    """`path` names a.txt, whose total is 60. That of b.txt is 700."""
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", GRANTS)
    (root / "jupyter-agent.toml").write_text(ON_HOST)
    kernel.variables["path"] = "a.txt"
    analyst = Analyst(root, model, kernel)
    analyst.write("a.txt", 10, 20, 30)
    analyst.write("b.txt", 300, 400)
    return analyst


@pytest.fixture
def batch(analyst, monkeypatch):
    """Start again as a nightly job would: with no model, and no grant but `recorded`."""

    def batch(**variables):
        for name, value in BATCH.items():
            monkeypatch.setenv(name, value)
        analyst.restart(**variables)

    return batch


@pytest.fixture
def elsewhere(analyst, batch, tmp_path_factory, monkeypatch):
    """The same, in someone else's clone."""

    def elsewhere(**variables):
        analyst.root = clone(analyst.root, tmp_path_factory.mktemp("other") / "clone")
        monkeypatch.setenv("JUPYTER_AGENT_HOME", str(tmp_path_factory.mktemp("home")))
        monkeypatch.chdir(analyst.root)
        batch(**variables)

    return elsewhere
