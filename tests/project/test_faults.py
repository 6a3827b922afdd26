"""Each fault gets a clear message, and nothing is lost."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest

from jupyter_agent import Project, UserError
from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.calls import Action
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import internal
from jupyter_agent.tools.dispatcher import call_tool
from support.commands import COMMAND, cli
from support.services import require, succeeds

NOTES = "analysis/STATE.md"


@pytest.fixture(autouse=True)
def granted(home, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "write")


def write(project, content):
    return project.call("write_file", path=NOTES, content=content)


@pytest.fixture
def disk(tmp_path):
    """A folder on a disk of 1 MiB."""
    require(succeeds("mount", "-t", "tmpfs", "-o", "size=1m", "x", tmp_path), "a tmpfs needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_a_full_disk_refuses_writes_and_still_reads(disk):
    project = Project(disk)
    write(project, "kept")
    assert "No space left" in write(project, "x" * 2**21)["error"]
    fill(disk)
    assert "disk is full" in write(project, "new")["error"]
    assert "disk is full" in project.call("create_dataset", name="d")["error"]
    assert "`network`" in project.call("get_weather", city="x")["error"]
    assert project.call("view_file", path=NOTES)["content"] == "kept"
    assert list(disk.rglob("*.tmp")) == []
    (disk / "filler").unlink()
    assert "error" not in write(project, "new")
    assert project.call("verify_audit_chain")["ok"]


def test_work_is_reported_though_its_end_cannot_be_logged(disk):
    project = ProjectFolder(disk)
    action = Action(Plan(frozenset({"write"})), lambda: fill(disk) or {"size": 1})
    outcome = call_tool(Context(project, "python"), internal("write")(lambda _: action))
    assert (outcome.ok, outcome.result["size"]) == (True, 1)
    assert "missing from the audit log" in outcome.result["message"]


def test_in_audit_mode_a_read_that_cannot_be_logged_is_withheld(disk, monkeypatch):
    write(Project(disk), "kept")
    fill(disk)
    monkeypatch.setenv("JUPYTER_AGENT_MODE", "audit")
    result = Project(disk).call("view_file", path=NOTES)
    assert ("disk is full" in result["error"], "content" in result) == (True, False)


@pytest.fixture
def as_user():
    """Run a command as a user who has no name, and whom permissions bind as they do not root."""
    become = ["unshare", "--user", "--map-user=54321", "--map-group=54321"]
    require(succeeds(*become, "true"), "user namespaces are not allowed here")
    names = ("USER", "LOGNAME", "LNAME", "USERNAME")
    variables = {key: value for key, value in os.environ.items() if key not in names}

    def run(*arguments):
        command = [*become, *COMMAND, *arguments]
        return subprocess.run(command, env=variables, capture_output=True, text=True, input="")

    return run


def test_another_user_works_and_is_told_of_a_read_only_project(root, as_user):
    def call(tool, **arguments):
        return json.loads(as_user("call", tool, json.dumps(arguments)).stdout)

    assert call("write_file", path=NOTES, content="kept")["created"]
    assert {each["user"] for each in AuditChain(ProjectFolder()).entries()} == {"uid54321"}
    subprocess.run(["chmod", "-R", "a-w", root], check=True)
    try:
        assert "writable" in call("create_dataset", name="d")["hint"]
        assert call("view_file", path=NOTES)["content"] == "kept"
        assert as_user("audit", "verify").stdout.startswith("Intact: All 2")
    finally:
        subprocess.run(["chmod", "-R", "u+w", root], check=True)


def cut_short(path):
    os.truncate(path, 5000)


def with_other_tables(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("DROP TABLE audit")


@pytest.mark.parametrize(
    "damage", [cut_short, with_other_tables, lambda p: p.write_text("x" * 999)]
)
def test_a_damaged_database_stops_writes_until_it_is_moved_aside(root, damage):
    write(Project(), "kept")
    database, project = root / ".jupyter-agent/state.db", Project()
    damage(database)
    before = database.read_bytes()
    refused = write(project, "new")
    assert f"{database} is damaged" in refused["error"]
    assert "Move it aside" in refused["hint"]
    assert project.call("view_file", path=NOTES)["content"] == "kept"
    assert database.rename(root / "aside").read_bytes() == before
    assert "error" not in write(project, "new")
    assert "removed or replaced" in project.call("verify_audit_chain")["message"]


def test_a_newer_database_is_left_as_it_is(root):
    write(Project(), "kept")
    ProjectFolder().db.execute("PRAGMA user_version = 999")
    before = (root / ".jupyter-agent/state.db").read_bytes()
    assert "Upgrade" in write(Project(), "new")["hint"]
    assert (root / ".jupyter-agent/state.db").read_bytes() == before


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"name": "d",\n}', "line 2"),
        ('{"name": "d", "fiels": []}', "`fiels` is not known"),
        ('{"format_version": 2}', "format version 2"),
        ("[]", "has a mistake"),
    ],
)
def test_a_manifest_that_cannot_be_read_is_named_and_left_alone(root, text, said):
    project = Project()
    for name in ("d", "e"):
        project.call("create_dataset", name=name)
    manifest = root / "analysis/datasets/d/dataset.json"
    manifest.write_text(text)
    error = project.call("add_file_to_dataset", dataset_id="d", path="jupyter-agent.toml")["error"]
    assert str(manifest) in error
    assert said in error
    assert project.call("list_resources", kind="dataset")["items"][1]["name"] == "e"
    assert manifest.read_text() == text


def test_a_damaged_key_is_neither_used_nor_replaced(root, home):
    (home / "audit.key").touch()
    assert "audit.key is damaged" in write(Project(), "x")["error"]
    assert (home / "audit.key").read_bytes() == b""


def test_a_project_moves_to_a_path_with_spaces_and_chinese(root):
    old = Project()
    write(old, "kept")
    old.call("create_dataset", name="企鹅 数据")
    old.call("add_file_to_dataset", dataset_id="企鹅-数据", path=root / NOTES)
    moved = root.rename(root.with_name("我的 项目 100% #1?"))
    assert "was moved or deleted" in write(old, "lost")["error"]
    assert not root.exists()
    new = Project(moved / "analysis")
    [file] = new.call("get_dataset", dataset_id="@dataset:企鹅-数据")["files"]
    assert (file["file_path"], file["size"]) == (str(moved / NOTES), 4)
    write(new, "new")
    assert cli("audit", "verify", cwd=moved).stdout.startswith("Intact: All 8")


def test_a_deleted_current_folder_is_explained(root):
    (root / "jupyter-agent.toml").unlink()
    root.rmdir()
    with pytest.raises(UserError, match="has been deleted"):
        Project()
