import hashlib
import json
import shutil

import pytest

from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.project.folder import ProjectFolder
from support.commands import cli


@pytest.fixture
def chain(project):
    chain = AuditChain(project)
    for number in range(5):
        chain.append(tool=f"tool{number}")
    return chain


@pytest.mark.parametrize(
    ("changes", "broken_at"),
    [
        (["UPDATE audit SET entry = replace(entry, 'tool2', 'other')"], 3),
        (["DELETE FROM audit WHERE number = 2"], 2),
        (["DELETE FROM audit WHERE number > 3"], 4),
        (["DELETE FROM audit"], 1),
        (["UPDATE identity SET id = 'another'"], 1),
        (
            [
                "UPDATE audit SET number = -number WHERE number IN (2, 3)",
                "UPDATE audit SET number = 5 + number WHERE number < 0",
            ],
            2,
        ),
    ],
)
def test_tampering_is_found_and_going_on_does_not_hide_it(project, chain, changes, broken_at):
    assert (chain.verify().broken_at, chain.verify().checked) == (None, 5)
    for change in changes:
        project.db.execute(change)
    assert chain.verify().broken_at == broken_at
    chain.append(tool="later")
    assert chain.verify().broken_at == broken_at


def test_a_removed_database_is_found(project, chain):
    project.db.path.unlink()
    assert "removed or replaced, with 5 entries" in chain.verify().problem


def test_the_head_follows_a_project_that_moved(project, chain, tmp_path):
    moved = ProjectFolder(project.root.rename(tmp_path / "moved"))
    moved.db.execute("DELETE FROM audit WHERE number = 5")
    assert AuditChain(moved).verify().broken_at == 5


def test_a_copy_and_its_original_both_go_on(project, chain, tmp_path):
    copy = AuditChain(ProjectFolder(shutil.copytree(project.root, tmp_path / "copy")))
    for each in (copy, chain, copy):
        each.append(tool="more")
    assert [(each.verify().checked, each.verify().broken_at) for each in (chain, copy)] == [
        (6, None),
        (7, None),
    ]


def test_each_user_has_their_own_chain(project, chain, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_HOME", str(tmp_path / "other"))
    other = AuditChain(ProjectFolder(project.root))
    assert other.append(tool="theirs") == 1
    assert (other.verify().checked, chain.verify().checked) == (1, 5)


def test_an_entry_says_who_did_what_but_not_with_what(project, call):
    call("list_files")
    call("write_file", path="a.txt", content="some data")
    started, done = AuditChain(project).entries()
    assert (started["outcome"], done["outcome"], done["started_in"]) == ("started", "done", 1)
    assert (done["way_in"], done["tool"], done["decision"]) == ("python", "write_file", "allow")
    assert done["code_hash"] == hashlib.sha256(b"'a.txt':9:some data").hexdigest()
    assert done["user"] == done["decided_by"]
    assert "some data" not in json.dumps(done)


def test_an_attempt_on_a_forbidden_path_is_logged_and_a_slip_is_not(project, call):
    call("view_file", path="no-such-file")
    call("view_file", path=".env")
    call("write_file", path="jupyter-agent.toml", content="")
    entries = AuditChain(project).entries()
    assert [(each["rule"], each["outcome"]) for each in entries] == [("path", "refused")] * 2
    assert "`.env`" in entries[0]["reason"]


def test_audit_mode_also_logs_reads_arguments_and_results(project, call, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "correct-horse")
    (project.root / "a.txt").write_text("seen correct-horse")
    project.configure({"mode": "audit"})
    call("view_file", path="a.txt")
    [entry] = AuditChain(project).entries()
    assert (entry["mode"], entry["arguments"]) == ("audit", {"path": "a.txt"})
    assert entry["result"]["content"] == "seen [redacted]"


def test_the_command_lists_and_verifies(project, call):
    call("write_file", path="a.txt", content="x")
    assert cli("audit").stdout.count("write_file") == 2
    assert cli("audit", "verify").returncode == 0
    project.db.execute("DELETE FROM audit WHERE number = 2")
    broken = cli("audit", "verify")
    assert (broken.returncode, "ends at entry 1" in broken.stdout) == (1, True)
