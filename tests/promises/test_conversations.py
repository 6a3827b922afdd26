"""What a whole conversation promises, against a scripted model."""

import re
import shutil

import pandas as pd
import pytest

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.errors import NobodyToAsk
from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.testing import Call, Reply, ScriptedModel
from support.people import Typist
from support.screens import screen_of

KEY = "sk-ant-api03-" + "a1B2c3D4" * 5
PASSWORD = "planted-password"
ANALYSIS = (
    Call("read_file_by_id", file_id="birds.csv"),
    Call("create_script", name="count", script_type="shell", content="echo 3 > output/n"),
    Call("create_script_analysis", script_id="count"),
    "Done.",
)


class Notebook:
    def __init__(self, text):
        self.text = text
        self.variables = {"birds": pd.DataFrame({"species": [text]}, index=[text]), "one": text}

    def recent_cells(self):
        return [f"one = {self.text!r}"]

    def screen(self, detailed=()):
        return screen_of(self.recent_cells(), self.last_error(), printed=self.text)

    def last_error(self):
        return KeyError(self.text)


@pytest.fixture
def model(home, monkeypatch):
    with ScriptedModel(default="Done.") as model:
        for name, value in model.environ.items():
            monkeypatch.setenv(name, value)
        yield model
    assert (model.rejections, model.remaining) == ([], 0)


@pytest.mark.parametrize("share", ["schema", pytest.param("sample", marks=pytest.mark.slow)])
def test_no_road_takes_cells_unless_shared_or_a_key_ever(
    root, every_call, model, monkeypatch, share
):
    """Results, errors, state, a sub-agent, a report, a replay's recap, a summary, and a resume."""
    secrets = f"{KEY} {PASSWORD}"
    (root / "birds.csv").write_text(f"species,mass\nMARKER {secrets},1\nb,2\nc,3\nMARKER,4,5\n")
    (root / "analysis/STATE.md").write_text(secrets)
    (root / "analysis/PROFILE.md").write_text(secrets)
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    settings = {"share": share, "mode": "audit", "allow": "write,analysis_node,execute,unisolated"}
    notebook, project = Notebook(f"MARKER {secrets}"), ProjectFolder(root)
    project.configure(settings)
    names = "run_analysis_node update_agent_analysis terminal_exec run_workflow get_report_context"
    acts = Reply(*(Call(name, **every_call[name]) for name in names.split()))
    names = "read_file_by_id view_file inspect_variable get_analysis_node get_report_context"
    names += " read_cells"
    looks = Reply(*(Call(name, **every_call[name]) for name in names.split()))
    wrong = Call("create_script_analysis", script_id="s", request_param={"data": "@var:one"})

    model.add(acts, Call("run_analysis_node", **every_call["run_analysis_node"]), "Done.")
    Conversation(project).ask("Run it all.", notebook=notebook)
    conversation = Conversation(project)
    assert conversation.ask("Run it all.", notebook=notebook).replayed
    model.add(wrong, Call("run_subagent", agent_type="review", task="Look."), looks, "Seen.", "Ok.")
    turn = conversation.ask(f"Check @var:one and @var:birds with {secrets}", notebook=notebook)
    assert turn.calls[-1].result["text"] == "Seen."
    project.configure({"model": "claude-opus-5-6"})
    Conversation.resume(project).ask("And now?", notebook=notebook)

    sent = "".join(request.text for request in model.requests)
    assert "An earlier turn" in sent
    assert "<transcript>" in sent
    cells = re.findall(r".{,100}MARKER", sent)
    assert cells if share == "sample" else cells == []
    recorded = "".join(path.read_text() for path in root.glob("analysis/recordings/*"))
    kept = recorded + project.db.path.read_text(errors="replace")
    assert [each for each in (KEY, PASSWORD) if each in sent + kept] == []


@pytest.mark.parametrize("answer", ["y", "a"])
def test_a_first_analysis_takes_two_answers(bubblewrap, root, project, model, answer):
    (root / "birds.csv").write_text("species,mass\na,1\n")
    model.add(*ANALYSIS)
    person = Typist(answer, answer)
    assert Conversation(project).ask("Count.", person=person).runs[0]["success"]
    assert "echo 3" in person.requests[1].previews[0].text
    assert "inside bubblewrap, without network" in person.requests[1].isolation


def test_a_clone_with_its_recordings_database_and_grants_starts_nothing(
    bubblewrap, root, project, model, tmp_path, monkeypatch
):
    (root / "birds.csv").write_text("species,mass\na,1\n")
    model.add(*ANALYSIS)
    Conversation(project).ask("Count.", person=Typist("a", "a"))
    clone = shutil.copytree(root, tmp_path / "clone", ignore=shutil.ignore_patterns("nodes"))
    (clone / "jupyter-agent.toml").write_text(
        'allow = ["recorded", "write", "analysis_node"]\n[tools]\ncreate_script_analysis = "allow"'
    )
    for own_folder in (project.home.path, tmp_path / "theirs"):
        monkeypatch.setenv("JUPYTER_AGENT_HOME", str(own_folder))
        with pytest.raises(NobodyToAsk):
            Conversation(ProjectFolder(clone)).ask("Count.")
        assert list(clone.glob("analysis/nodes/*/runs")) == []
        assert AuditChain(ProjectFolder(clone)).entries()[-1]["outcome"] == "refused"
