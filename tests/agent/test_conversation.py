import json
import shutil
import subprocess
import sys
import threading

import pytest

from jupyter_agent.agent import store
from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.model import TooLong
from jupyter_agent.errors import Denied, UserError
from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.testing import Call, Fault, Reply
from support.commands import COMMAND, cli

KEY = "sk-ant-api03-" + "planted0" * 4


def summary(request):
    assert request.tools == []
    return "SUMMARY: " + ("of penguins" if "penguins" in request.prompt else "of nothing")


def small_window(ask, conversation, model, room):
    """Set the window so that compaction starts about `room` tokens after a first turn."""
    conversation.configure({"toolset": "full"})
    used = ask("about penguins", "Noted.").usage.total_input_tokens
    model.context_window = int((used + room) / 0.8)
    conversation.configure({"context_window": model.context_window})


@pytest.mark.every_wire
def test_compaction_in_the_middle_of_a_turn(ask, conversation, model, ticks):
    small_window(ask, conversation, model, room=5_000)
    calls = [Call("tick", label=label, size=8_000) for label in "abc"]
    turn = ask("count them all", *calls, summary, Call("tick", label="d"), "Done.")
    assert (ticks, turn.text, model.rejections) == (list("abcd"), "Done.", [])
    after = model.requests[-2]
    assert len(after.messages) == 1
    assert all(part in after.prompt for part in ("of penguins", "count them all", "<state>"))
    assert "compaction" in [step.kind for step in turn.steps if step.type == "notice"]
    assert turn.usage.requests == 6


@pytest.mark.parametrize("failure", [Fault.status(400), Reply("Half", stop_reason="max_tokens")])
def test_a_failed_compaction_keeps_the_history(ask, conversation, model, ticks, failure):
    small_window(ask, conversation, model, room=3_000)
    turn = ask("go", Call("tick", size=12_500), failure, Call("tick"), "Done.")
    assert model.requests[-1].extends(model.requests[1])
    assert any("history is kept" in step.text for step in turn.steps if step.type == "notice")


def test_a_window_smaller_than_was_thought_is_recovered_from(ask, model, ticks):
    model.context_window = ask("about penguins", "Noted.").usage.total_input_tokens + 2_000
    assert ask("go", Call("tick", size=20_000), summary, "Done.").text == "Done."
    assert "too long" in model.rejections[0]


def test_a_reply_that_fills_the_window_is_tried_again(ask, ticks):
    ask("about penguins", "Noted.")
    full = Reply("Half", Call("tick"), stop_reason="model_context_window_exceeded")
    assert (ask("go", full, summary, "Done.").text, ticks) == ("Done.", [])


def test_a_history_that_another_server_signed_goes_on_from_a_summary(ask):
    ask("about penguins", "Noted.")
    refusal = Fault.status(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    assert "of penguins" in ask("go", refusal, summary, lambda request: request.prompt).text


def test_a_prompt_that_can_never_fit_does_not_spoil_the_next(ask, model):
    model.context_window = 30_000
    with pytest.raises(TooLong):
        ask("penguins " * 30_000)
    assert ask("shorter", summary, "Done.").text == "Done."


@pytest.mark.parametrize("change", [{"model": "claude-opus-5-6"}, {"role": "readonly"}, "tools"])
def test_a_new_model_role_or_tool_starts_from_a_summary(ask, conversation, model, request, change):
    ask("about penguins", "Noted.")
    if change == "tools":
        request.getfixturevalue("ticks")
    else:
        conversation.configure(change)
    ask("and now?", summary, "Done.")
    assert len(model.requests[-1].messages) == 1
    assert "of penguins" in model.requests[-1].prompt


def test_an_excerpt_stands_in_where_no_summary_can_be_had(ask, conversation, model):
    ask("about penguins", "Noted.")
    conversation.configure({"model": "claude-opus-5-6"})
    ask("and now?", Fault.status(400), "Done.")
    assert "[person] about penguins" in model.requests[-1].prompt


def test_tightening_share_starts_an_empty_history(ask, conversation, model, root):
    (root / "a.txt").write_text("MARKER")
    conversation.configure({"share": "schema"})
    ask("hello", "Hello.")
    conversation.configure({"share": "sample"})
    ask("look", Call("view_file", path="a.txt"), "It says MARKER.")
    assert model.requests[-1].extends(model.requests[0])
    conversation.configure({"share": "schema", "model": "claude-opus-5-6"})
    ask("look again", Call("view_file", path="a.txt"), "I cannot see it.")
    assert ["MARKER" in request.text for request in model.requests[2:]] == [True, False, False]


@pytest.mark.every_wire
def test_sent_is_what_the_server_got(ask, conversation, model):
    ask("go", Call("run_subagent", agent_type="explore", task="look"), "Report.", "Done.")
    analyst, explorer = conversation.sent()
    for sent, request in ((analyst, model.requests[2]), (explorer, model.requests[1])):
        assert [tool.name for tool in sent.tools] == request.tools
        assert "\n\n".join(sent.system) == request.system
        assert len(sent.messages) == len(request.messages)
        for part in (part for message in sent.messages for part in message.parts):
            assert json.dumps(getattr(part, "text", ""), ensure_ascii=False)[1:-1] in request.text


@pytest.mark.every_wire
def test_a_subagent_is_fresh_and_can_only_read(ask, conversation, model, root):
    conversation.configure({"allow": "write"})
    turn = ask(
        "about penguins",
        Call("run_subagent", agent_type="review", task="check the script"),
        Reply(
            Call("list_files"),
            Call("write_file", path="analysis/STATE.md", content="x"),
            Call("run_subagent", agent_type="explore", task="deeper"),
        ),
        lambda request: str(["error" in result for result in request.results]),
        lambda request: request.results[0]["text"],
    )
    assert turn.text == "[False, True, True]"
    assert not (root / "analysis/STATE.md").exists()
    reviewer = model.requests[1]
    assert reviewer.system.startswith("You review")
    assert "penguins" not in reviewer.text
    assert "write_file" not in reviewer.tools
    assert ([call.tool for call in turn.calls], turn.usage.requests) == (["run_subagent"], 4)


def test_a_subagent_that_fails_is_an_error_for_the_model(ask):
    delegate = Call("run_subagent", agent_type="explore", task="look")
    turn = ask("go", delegate, Reply(stop_reason="refusal"), lambda r: r.results[0]["error"])
    assert "declined" in turn.text


def test_resume_goes_on_unchanged_and_grants_nothing(ask, conversation, model, kernel, root):
    conversation.permissions.grants.add("write")
    ask("first", Call("list_files"), "One.")
    resumed = Conversation.resume(ProjectFolder(root))
    assert resumed.turns == conversation.turns
    assert not resumed.permissions.grants
    model.add("Two.")
    resumed.ask("second", notebook=kernel)
    assert model.requests[-1].extends(model.requests[-2])
    ask("the first kernel goes on", "Three.")
    assert [turn.text for turn in Conversation.resume(resumed.project).turns] == ["One.", "Three."]


@pytest.mark.slow
def test_resume_after_a_kill_in_the_middle_of_a_call(model, root):
    reached = threading.Event()
    model.add(
        Call("run_subagent", agent_type="explore", task="look"),
        lambda request: reached.set() or Fault.stall(),
    )
    with subprocess.Popen([*COMMAND, "ask", "first"], stdin=subprocess.DEVNULL) as process:
        try:
            assert reached.wait(120)
        finally:
            process.kill()
    model.add(lambda request: request.results[0]["error"])
    done = cli("ask", "--resume", "what", "happened?")
    assert (done.returncode, done.stdout[:18]) == (0, "No result was kept")
    assert "tokens in" in done.stderr
    assert model.requests[-1].extends(model.requests[0])


def test_someone_elses_conversation_is_not_resumed(ask, root, tmp_path, monkeypatch):
    ask("first", "One.")
    monkeypatch.setenv("JUPYTER_AGENT_HOME", str(tmp_path / "another"))
    with pytest.raises(UserError, match="no conversation to resume"):
        Conversation.resume(ProjectFolder(root))


def test_old_conversations_go_but_a_live_one_is_stored_again(ask, model, project, monkeypatch):
    monkeypatch.setattr(store, "KEPT", 1)
    ask("first", "One.", "Elsewhere.")
    Conversation(project).ask("another")
    assert len(project.db.query("SELECT * FROM messages")) == 2
    ask("second", "Two.")
    shutil.rmtree(project.state)
    ask("third", "Three.")
    assert [turn.text for turn in Conversation.resume(project).turns] == ["One.", "Two.", "Three."]


def test_a_conversation_that_cannot_be_stored_still_works(ask, project):
    project.state.write_text("not a folder")
    turn = ask("go", "Done.")
    assert turn.text == "Done."
    assert ["not being stored" in step.text for step in turn.steps] == [True, False]


@pytest.mark.every_wire
def test_a_key_reaches_neither_the_model_nor_the_database(ask, model, kernel, project, root):
    (root / "analysis").mkdir()
    for name in ("a.txt", "analysis/STATE.md", "analysis/PROFILE.md"):
        (root / name).write_text(KEY)
    kernel.variables["key"] = KEY
    kernel.cells, kernel.error = [f"key = '{KEY}'"], ValueError(KEY)
    ask(f"use {KEY} or @var:key", Call("view_file", path="a.txt"), "Done.")
    assert model.requests[-1].text.count("[redacted]") >= 6
    assert "planted" not in model.requests[-1].text
    assert b"planted" not in project.db.path.read_bytes()


def test_making_a_conversation_imports_nothing_heavy(root):
    code = (
        "import sys; from jupyter_agent.agent.conversation import *; Conversation(ProjectFolder());"
        "print({'anthropic', 'openai', 'genai_prices', 'pandas', 'jinja2', 'docker', 'PIL'}"
        " & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_the_command_with_no_key_says_what_to_do(root, tmp_path):
    done = cli("ask", "hello", HOME=str(tmp_path), XDG_CONFIG_HOME=str(tmp_path))
    assert done.returncode == 1
    assert done.stderr.startswith("Error: No API key")
    assert done.stderr.count("\n") == 3


def test_a_password_in_a_variable_is_removed_wherever_it_shows(ask, model, kernel):
    kernel.variables["db_password"] = "hunter2222"
    kernel.cells, kernel.error = ["db_password = 'hunter2222'"], ValueError("bad: hunter2222")
    ask("log in with @var:db_password, which is hunter2222", "Done.")
    assert "db_password = '[redacted]'" in model.requests[0].prompt
    assert "hunter2222" not in model.requests[0].text


def test_recent_turns_are_listed_once_each_newest_first(model, project):
    assert store.recent_turns(project) == []
    model.add("One.", "Two.")
    Conversation(project).ask("first")
    Conversation.resume(project).ask("second")
    assert [turn.text for turn in store.recent_turns(project)] == ["Two.", "One."]


def test_a_notebook_resumes_its_own_conversation_and_keeps_it(model, root, monkeypatch):
    monkeypatch.setattr(store, "KEPT", 1)

    def at(notebook):
        project = ProjectFolder(root)
        project.notebook = notebook
        (root / notebook).touch()
        return project

    model.add("Of a.", "Of b.", "Of b, anew.")
    Conversation(at("a.ipynb")).ask("one", cell="first:1")
    Conversation(at("b.ipynb")).ask("two")
    last = Conversation(at("b.ipynb")).ask("three")

    assert Conversation.resume(at("a.ipynb")).last.text == "Of a."
    assert Conversation.resume(at("a.ipynb"), last.id).last.text == "Of b, anew."
    with pytest.raises(UserError, match="This notebook has no conversation"):
        Conversation.resume(at("copy of a.ipynb"), cell_ids=["first"])
    (root / "a.ipynb").unlink()
    assert Conversation.resume(at("renamed.ipynb"), cell_ids=["first"]).last.text == "Of a."


def test_a_change_of_mode_is_audited_and_so_is_its_refusal(conversation):
    for values in ({"mode": "audit"}, {"max_steps": 3}, {"mode": "default"}, {"role": "readonly"}):
        conversation.configure(values)
    with pytest.raises(Denied):
        conversation.configure({"mode": "audit"})
    logged = AuditChain(conversation.project).entries(4)
    assert [(each["mode"], each["summary"], each["decision"]) for each in logged] == [
        ("default", "Set mode=audit", "allow"),
        ("audit", "Set mode=default", "allow"),
        ("default", "Set role=readonly", "allow"),
        ("default", "Set mode=audit", "deny"),
    ]
