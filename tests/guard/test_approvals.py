import shutil
import time

import pytest

from jupyter_agent.errors import NobodyToAsk, UserError
from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.guard.plan import Plan
from jupyter_agent.guard.prompting import describe
from jupyter_agent.guard.requests import Answer, Request, Requests
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.calls import Action
from jupyter_agent.tools.context import Context, Permissions
from jupyter_agent.tools.definition import internal
from jupyter_agent.tools.dispatcher import call_tool
from support.people import Typist

STATE = "analysis/STATE.md"
YES = Answer(choice="approve")


def conversation(project, *answers):
    return Context(project, "model", permissions=Permissions(), person=Typist(*answers))


def write(ctx, content="new", path=STATE):
    return call_tool(ctx, "write_file", {"path": path, "content": content})


def request(**fields):
    usual = {"kind": "approval", "conversation_id": "c", "summary": "s"}
    return Request(**usual | {"expires": time.time() + 600} | fields)


def test_an_approval_covers_one_call(project, root):
    ctx = conversation(project, "y", "n")
    assert write(ctx).ok
    assert not write(ctx, "newer").ok
    assert (root / STATE).read_text() == "new"
    assert "-new\n+newer" in describe(ctx.person.requests[1])


def test_allowing_lasts_for_this_conversation_alone(project):
    ctx = conversation(project, "a", "n")
    assert write(ctx).ok
    assert write(ctx, "again").ok
    assert not write(ctx, path="pandas.py").ok
    assert not ctx.person.requests[1].grantable
    assert not write(conversation(project, "n")).ok


def test_allowing_an_install_does_not_grant_the_network(project):
    @internal("write")
    def install(ctx):
        return Action(Plan(frozenset(), "Install", downloads=True), dict)

    ctx = conversation(project, "a", "a")
    assert call_tool(ctx, install).ok
    assert not ctx.person.requests[0].grantable and not ctx.permissions.grants

    project.configure({"allow": "network"})
    assert call_tool(ctx, install).ok
    assert ctx.permissions.grants == {"write"}


def test_the_model_reads_the_reason_for_a_denial(project, root):
    outcome = write(conversation(project, "", "use the median instead"))
    assert "use the median instead" in outcome.shared["error"]
    assert not (root / STATE).exists()


def test_with_nobody_there_the_grant_is_named(project):
    outcome = write(Context(project, "model"))
    assert isinstance(outcome.error, NobodyToAsk)
    assert "JUPYTER_AGENT_ALLOW=write" in str(outcome.error)


def test_a_change_while_asking_asks_again(project, root, call):
    call("write_file", path=STATE, content="old")

    def edit_then_allow():
        (root / STATE).write_text("a colleague's edit")
        return "a"

    ctx = conversation(project, edit_then_allow, "n")
    assert not write(ctx).ok
    assert "-a colleague's edit" in describe(ctx.person.requests[1])
    assert (root / STATE).read_text() == "a colleague's edit"


def test_a_late_yes_is_a_denial(project, root):
    project.configure({"approval_timeout": 0.05})
    outcome = write(conversation(project, lambda: time.sleep(0.1) or "y"))
    assert "expired" in outcome.result["error"]
    assert not (root / STATE).exists()


def test_an_interrupt_while_asking_leaves_nothing_to_answer(project):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(conversation(project, interrupt))
    assert Requests(project).pending() == []
    assert AuditChain(project).entries()[-1]["outcome"] == "interrupted"


def test_an_answer_works_once(project):
    requests, asked = Requests(project), request()
    requests.open(asked)
    requests.answer(asked.id, YES)
    with pytest.raises(UserError, match="already answered"):
        requests.answer(asked.id, YES)
    assert requests.close(asked) == YES
    assert requests.close(asked) is None


@pytest.mark.parametrize(
    "other",
    [{"conversation_id": "d"}, {"tool": "t"}, {"arguments": {"a": 1}}, {"code_hash": "h"}],
)
def test_an_answer_fits_only_what_was_shown(project, other):
    requests, asked = Requests(project), request()
    requests.open(asked)
    requests.answer(asked.id, YES)
    assert requests.close(asked.model_copy(update=other)) is None


def test_an_answer_written_without_the_key_approves_nothing(project):
    requests, asked = Requests(project), request()
    requests.open(asked)
    project.db.execute("UPDATE requests SET state = 'answered', answer = ?", [YES.to_json()])
    assert requests.close(asked) is None


def test_another_users_or_a_copied_request_cannot_be_answered(project, tmp_path, monkeypatch):
    asked = request()
    Requests(project).open(asked)
    copy = ProjectFolder(shutil.copytree(project.root, tmp_path / "copy"))
    monkeypatch.setenv("JUPYTER_AGENT_HOME", str(tmp_path / "other"))
    for foreign in (copy, ProjectFolder(project.root)):
        assert Requests(foreign).pending() == []
        with pytest.raises(UserError, match="not yours"):
            Requests(foreign).answer(asked.id, YES)
    assert Requests(project).pending() == [asked]


def test_a_prompt_hides_keys_and_shows_control_characters(project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    ctx = conversation(project, "n")
    write(ctx, "hunter2hunter2 \x1b[2K \u202e")
    assert r"[redacted] \x1b[2K \u202e" in describe(ctx.person.requests[0])
    assert "hunter2" not in ctx.person.requests[0].model_dump_json()


def test_the_mode_changes_for_one_conversation_on_a_yes(project):
    project.configure({"allow": "write"})
    ctx, other = conversation(project, "y", "n", "y"), conversation(project)
    assert call_tool(ctx, "set_permission_mode", {"mode": "readonly"}).ok
    assert "readonly" in write(ctx).result["error"]
    assert write(other).ok
    assert not call_tool(ctx, "set_permission_mode", {"mode": "default"}).ok
    assert call_tool(ctx, "set_permission_mode", {"mode": "default"}).ok
    assert write(ctx).ok


def test_the_mode_cannot_change_without_a_conversation(call):
    assert "no conversation" in call("set_permission_mode", mode="audit")["error"]
