"""`clean --unused` removes what quick questions left behind, and nothing else."""

import json

import pytest

from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.scripts import scripts
from jupyter_agent.runs.unused import QUICK
from jupyter_agent.tools.actions.typed import run_cell
from support.kernels import write_notebook
from support.reports import command

DATA = {"name": "data", "type": "file"}
OUTPUT = "analysis/nodes/quick/output/n.txt"


def question(study, name, data=""):
    inputs, values = ([DATA], {"data": data}) if data else ([], None)
    assert study.node("echo 1 > output/n.txt", *inputs, values=values, name=name)["success"]
    catalog = nodes(study.project)
    catalog.save(name, catalog.get(name).model_copy(update={"creation_source": QUICK}))


def left(study):
    return nodes(study.project).ids(), scripts(study.project).ids()


def test_they_are_listed_first_and_a_persons_own_stay(study):
    question(study, "quick")
    question(study, "follow-up", OUTPUT)
    study.node("true", name="mine")
    before = left(study)
    listed = command("clean", "--unused", "--dry-run")
    assert "@analysis_node:quick and @script:quick" in listed and "mine" not in listed
    assert "add --yes" in command("clean", "--unused", exits=1)
    assert "No quick question" in command("clean", "--unused", "--yes", "quick", "mine")
    assert left(study) == before

    assert "Removed 2 quick questions" in command("clean", "--unused", "--yes")
    assert left(study) == (["mine"], ["mine"])
    assert sorted(each.name for each in study.root.glob("analysis/nodes/*")) == ["mine"]
    [copy] = study.root.glob(".jupyter-agent/history/*/quick/main.sh")
    assert copy.read_text() == "echo 1 > output/n.txt"


def test_a_script_that_a_person_has_changed_in_a_cell_stays(study):
    question(study, "quick")
    assert run_cell(study.ctx(), "quick", "echo 2 > output/n.txt", script_type="shell").ok
    assert "No quick question" in command("clean", "--unused", "--yes")


USERS = {
    "recording": lambda study: study.write(
        "analysis/recordings/a.json", json.dumps({"steps": [{"type": "node", "id": "quick"}]})
    ),
    "report": lambda study: study.call(
        "save_report", title="r", items=[{"name": "a", "analysis_node_id": "quick"}]
    ),
    "report's text": lambda study: study.write(
        "analysis/reports/r/output.md", "![](../../nodes/quick/output/n.txt)"
    ),
    "workflow": lambda study: study.call(
        "save_workflow", name="w", steps=[{"id": "a", "script_id": "quick"}]
    ),
    "node": lambda study: study.node("true", DATA, values={"data": OUTPUT}, run=False),
    "variable": lambda study: (
        study.variables.update(path=OUTPUT),
        study.node("true", DATA, values={"data": "@var:path"}),
    ),
    "used question": lambda study: (
        question(study, "next", OUTPUT),
        write_notebook(study.root / "a.ipynb", "%agent_show @analysis_node:next"),
    ),
    "notebook": lambda study: write_notebook(study.root / "a.ipynb", "%agent_run --force quick"),
}


@pytest.mark.parametrize("user", USERS)
def test_what_anything_uses_stays(study, user):
    question(study, "quick")
    question(study, "quick-2")
    USERS[user](study)
    assert "Removed 1 quick question," in command("clean", "--unused", "--yes")
    assert all("quick" in ids and "quick-2" not in ids for ids in left(study))


def test_nothing_is_removed_while_a_recording_cannot_be_read(study):
    question(study, "quick")
    study.write("analysis/recordings/a.json", "<<<<<<< HEAD")
    assert "a.json is not valid JSON" in command("clean", "--unused", "--yes", exits=1)
    assert left(study) == (["quick"], ["quick"])
