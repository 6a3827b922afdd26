"""What each release stored still opens. The samples come from make_sample.py."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from jupyter_agent import Project
from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.messages import Text
from jupyter_agent.agent.model import Request
from jupyter_agent.agent.providers import model_for
from jupyter_agent.agent.store import Store, recent_turns
from jupyter_agent.agent.turn import Listener
from jupyter_agent.cli import main
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.packages import lock_of
from jupyter_agent.project.scripts import read_script
from jupyter_agent.testing import ScriptedModel

SAMPLES = sorted(Path(__file__).parent.glob("*.tar.gz"))
assert SAMPLES


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    subprocess.run(["tar", "-xf", request.param, "-C", tmp_path], check=True)
    monkeypatch.setenv("JUPYTER_AGENT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def test_everything_reads(stored):
    call = Project(stored).call
    node = call("get_analysis_node", analysis_node_id="add")
    assert (node["status"], node["request_param"]) == ("success", {"data": "@file:a.txt"})
    assert Path(node["outputs"][0]["path"]).read_text() == "60\n"
    assert call("get_analysis_node", analysis_node_id="greet")["node_type"] == "agent"
    assert call("get_script", script_id="add")["script_type"] == "shell"
    assert call("get_container_template", container_template_id="here")["spec_id"] == "small"
    assert call("get_dataset", dataset_id="raw")["files"][0]["role"] == "NUMBERS"
    assert call("get_workflow", workflow_id="each")["status"] == "success"
    assert "60" in call("get_report_context", report_id="totals")["context"]
    assert "in grams" in call("recall_memory", query="grams")["memories"][0]["content"]
    audit = call("verify_audit_chain")
    assert audit["ok"] and audit["checked"] >= 20


def test_its_recording_replays_with_the_recorded_answer(stored):
    project = ProjectFolder(stored)
    project.configure({"replay": "only", "allow": "recorded,unisolated"})
    turn = Conversation(project).ask("add up @file:a.txt")
    assert (turn.replayed, turn.text) == (True, "The total is 60.")


def test_its_conversation_goes_on(stored, monkeypatch):
    with ScriptedModel(default="Still here.") as model:
        for name, value in model.environ.items():
            monkeypatch.setenv(name, value)
        conversation = Conversation.resume(ProjectFolder(stored))
        assert conversation.turns[0].text == "The total is 60."
        assert conversation.ask("and now?").text == "Still here."
    assert "That is all set up." in model.requests[0].text


@pytest.mark.parametrize("stored", SAMPLES[:1], indirect=True)
def test_its_history_is_sent_again_byte_for_byte(stored):
    """Version 0.1 stored each message as it was sent."""
    project = ProjectFolder(stored)
    [head] = (json.loads(row["head"]) for row in project.db.query("SELECT head FROM histories"))
    bodies = [row["body"] for row in project.db.query("SELECT body FROM messages ORDER BY number")]
    assert recent_turns(project)[0].text == "That is all set up."
    Store.latest(project).save()
    [history] = Store.latest(project).histories  # This one has been through today's format.
    history.add_user([Text("and now?")])
    request = Request(history.system, history.tools, history.messages, 100, cache=False)
    with ScriptedModel("Still here.") as server:
        project.configure({"base_url": server.url})
        with closing(model_for(project.settings)) as model:
            model.reply(request, Listener(), lambda usage: None)
    sent = server.requests[0].body
    assert len(bodies) > 4
    assert [json.dumps(message) for message in sent["messages"][:-1]] == bodies
    assert json.dumps(sent["tools"]) == json.dumps(head["tools"])
    assert [block["text"] for block in sent["system"]] == head["system"]


def test_its_archive_verifies_and_runs_again(stored, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "analysis_node,unisolated")
    done = CliRunner().invoke(main, ["verify", "../totals.zip", "--rerun"])
    assert (done.exit_code, "identical" in done.output) == (0, True), done.output


@pytest.mark.parametrize("stored", SAMPLES[1:], indirect=True)
def test_its_answers_follow_new_data_and_that_is_checked(stored):
    def replayed():
        project = ProjectFolder(stored)
        project.configure({"replay": "only", "allow": "recorded,unisolated"})
        conversation = Conversation(project)
        prompts = ("total the takings in @file:sales.csv", "count the orders in @file:shop.db")
        return [conversation.ask(prompt) for prompt in prompts]

    takings, orders = replayed()
    assert (takings.text, takings.warnings) == ("The stores took 200 by day 5.", [])
    assert orders.text == "There are 3 orders."

    sales = stored / "sales.csv"
    sales.write_text(sales.read_text().replace("0\n", "000\n"))
    assert "`revenue`" in " ".join(replayed()[0].warnings)
    sales.write_text(sales.read_text().replace("000\n", "0\n").replace(",10", ",20"))
    takings, _ = replayed()
    assert (takings.text, takings.warnings) == ("The stores took 250 by day 5.", [])
    assert CliRunner().invoke(main, ["export", "@report:month", "-o", "month.html"]).exit_code == 0
    assert "250" in (stored / "month.html").read_text().partition("<main")[2]


@pytest.mark.parametrize("stored", SAMPLES[1:], indirect=True)
def test_its_packages_stay_pinned(stored):
    lock = lock_of(read_script(ProjectFolder(stored), "stats"))
    assert [(pin.name, pin.version) for pin in lock.pins] == [("ja-stats", "1.0")]
