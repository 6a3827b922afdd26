import base64
import io
import os
import signal
import sys

import pytest
from PIL import Image

from jupyter_agent import tool
from jupyter_agent.agent.active import Stopped
from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.history import History
from jupyter_agent.agent.model import ModelError
from jupyter_agent.agent.turn import Listener
from jupyter_agent.errors import NobodyToAsk
from jupyter_agent.testing import Call, Fault, Reply
from jupyter_agent.tools.context import Observer
from support.people import Typist


@pytest.mark.every_wire
def test_several_calls_in_one_reply_and_a_follow_up(ask, model, root):
    (root / "a.txt").write_text("alpha")
    turn = ask(
        "what is here?",
        Reply("Looking.", Call("list_files", pattern="*.txt"), Call("view_file", path="nope.txt")),
        lambda request: f"{request.results[0]['total']} file. {request.results[1]['error']}",
    )
    assert turn.text == "1 file. There is no file `nope.txt`."
    assert [(call.tool, call.ok) for call in turn.calls] == [
        ("list_files", True),
        ("view_file", False),
    ]
    assert (turn.status, turn.usage.requests) == ("done", 2)
    ask("thanks", "Welcome.")
    assert model.requests[2].extends(model.requests[1])


@pytest.mark.parametrize(
    "fault",
    [
        Fault.status(429, retry_after=0),
        Fault.status(529),
        Fault.mid_stream("So", Call("tick", label="b")),
        Fault.early_close("So", Call("tick", label="b")),
    ],
)
@pytest.mark.every_wire
def test_a_fault_is_survived_with_no_tool_run_twice(ask, ticks, fault):
    turn = ask("go", Call("tick", label="a"), fault, Call("tick", label="b"), fault, "Done.")
    assert (ticks, turn.text) == (["a", "b"], "Done.")


@pytest.mark.every_wire
def test_a_whole_call_runs_though_a_gateway_ends_it_with_end_turn(ask, ticks):
    turn = ask("go", Reply("Let me look.", Call("tick", label="a"), stop_reason="end_turn"), "One.")
    assert (ticks, turn.text) == (["a"], "One.")


@pytest.mark.parametrize("reason", ["max_tokens", "pause_turn"])
@pytest.mark.every_wire
def test_a_cut_off_call_never_runs(ask, model, ticks, reason):
    cut = Reply(Call("tick", label="whole"), Call("tick", size=1, label="cut"), stop_reason=reason)
    ask("go", cut, Call("tick", label="again"), "Done.")
    assert ticks == ["again"]
    assert all("not run" in result["error"] for result in model.requests[1].results)


def test_a_cut_off_answer_is_continued_but_not_for_ever(ask):
    assert ask("go", Reply("The mean ", stop_reason="max_tokens"), "is 4.").text == "The mean is 4."
    with pytest.raises(Stopped, match="4 unfinished replies"):
        ask("go", *[Reply(stop_reason="pause_turn")] * 4)


@pytest.mark.parametrize(
    ("reason", "words"),
    [("refusal", "declined"), ("schema_enforcement_failed", "schema_"), ("novel", "novel")],
)
@pytest.mark.every_wire
def test_other_stop_reasons_run_nothing_and_say_why(ask, ticks, reason, words):
    with pytest.raises(Stopped, match=words):
        ask("go", Reply(Call("tick"), stop_reason=reason))
    assert ask("again", Reply("Fine.", Call("tick"), stop_reason="stop_sequence")).text == "Fine."
    assert ticks == []


@pytest.mark.parametrize("reply", [Reply(), Reply(" "), Reply(stop_reason="tool_use")])
@pytest.mark.every_wire
def test_an_empty_reply_ends_the_turn_with_a_warning(ask, reply):
    assert "without an answer" in ask("go", reply).steps[-1].text
    assert ask("again", "Here.").text == "Here."


def test_a_lasting_failure_leaves_the_conversation_usable(ask, conversation, ticks):
    with pytest.raises(ModelError):
        ask("go", Call("tick"), *[Fault.status(500)] * 7)
    assert conversation.turns[0].status == "failed"
    assert ask("again", "Here.").text == "Here."


def test_the_limit_on_steps(ask, conversation, ticks):
    conversation.configure({"max_steps": 3})
    with pytest.raises(Stopped, match="3 steps"):
        ask("go", *(Call("tick", label=label) for label in "abc"))
    assert ask("continue", "Done.").text == "Done."


def test_the_limit_on_cost_is_for_one_turn(ask, conversation, ticks):
    conversation.configure({"max_cost": 0.001})
    with pytest.raises(Stopped, match="max_cost"):
        ask("go", Call("tick"))
    assert ask("continue", "Done.").text == "Done."


@pytest.mark.parametrize("cycle", ["a", "ab"])
def test_a_loop_is_warned_and_then_stopped(ask, model, ticks, cycle):
    labels = (cycle * 4)[: len(cycle) * 4]
    with pytest.raises(Stopped, match="repeating"):
        ask("go", *(Call("tick", label=label) for label in labels))
    assert "three times" in model.requests[-1].prompt


def test_the_same_call_with_a_new_result_is_no_loop(ask, kernel):
    pages = iter(range(9))

    @tool(operations=["read"])
    def next_page() -> dict:
        """Read on."""
        return {"rows": next(pages)}

    kernel.variables["next_page"] = next_page
    assert ask("go", *[Call("next_page")] * 5, "Done.").text == "Done."


def test_making_the_same_script_again_and_again_is_a_loop(ask, conversation):
    conversation.configure({"allow": "write"})
    with pytest.raises(Stopped, match="repeating"):
        ask("go", *[Call("create_script", name="sum", script_type="python")] * 4)


def test_with_nobody_to_ask_the_turn_fails_at_once(ask, root, ticks):
    write = Call("write_file", path="analysis/STATE.md", content="x")
    with pytest.raises(NobodyToAsk, match="JUPYTER_AGENT_ALLOW=write"):
        ask("go", Reply(write, Call("tick")))
    assert not (root / "analysis/STATE.md").exists()
    assert ticks == []
    ask("never mind", "Fine.")


def test_the_model_reads_why_it_was_denied(ask):
    turn = ask(
        "go",
        Call("write_file", path="analysis/STATE.md", content="x"),
        lambda request: request.results[0]["error"],
        person=Typist("not today"),
    )
    assert "not today" in turn.text
    assert turn.calls[0].denied


class Interrupter(Listener, Observer):
    """Sends a real SIGINT at the nth thing that happens in a turn."""

    def __init__(self, countdown):
        self.countdown = countdown

    def hit(self, *_):
        self.countdown -= 1
        if self.countdown == 0:
            os.kill(os.getpid(), signal.SIGINT)
        return "y"

    on_text = on_thinking = on_drafting = on_reply = on_notice = started = finished = hit


def test_an_interrupt_at_any_step_leaves_a_history_that_is_accepted(
    conversation, model, kernel, ticks
):
    write = Call("write_file", path="analysis/STATE.md", content="x")
    interrupted = 0
    while True:
        script = iter(
            [
                Reply("First.", Call("tick", label="a"), write, Call("tick"), thinking="Hmm."),
                Fault.mid_stream("So"),
                "Done.",
            ]
        )
        model.default = lambda request, script=script: next(script)
        watcher = Interrupter(interrupted + 1)
        options = {"listener": watcher, "observer": watcher, "person": Typist(watcher.hit)}
        try:
            conversation.ask("go", notebook=kernel, **options)
            break
        except KeyboardInterrupt:
            interrupted += 1
        assert conversation.turns[-1].status == "interrupted"
        model.add("Yes.")
        assert conversation.ask("still there?", notebook=kernel).text == "Yes."
        assert "interrupted" in model.requests[-1].prompt
        assert model.requests[-1].extends(model.requests[-2])
    assert interrupted >= 15


@pytest.mark.slow
def test_an_interrupt_at_any_line_of_the_loop_does_no_harm(model, project, kernel, ticks):
    tried = set()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.endswith("agent/loop.py"):
            return None
        if event == "line" and frame.f_lineno not in tried:
            tried.add(frame.f_lineno)
            raise KeyboardInterrupt
        return trace

    model.default = lambda request: Call("tick") if request.prompt.endswith("go") else "Done."
    project.configure({"replay": "off"})
    while True:
        conversation = Conversation(project)
        sys.settrace(trace)
        try:
            conversation.ask("go", notebook=kernel)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        assert conversation.ask("still there?", notebook=kernel).text == "Done."
    assert len(tried) > 30


def test_a_second_interrupt_during_the_clean_up_spoils_nothing(ask, model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    listener = Listener()
    listener.on_reply = interrupt
    monkeypatch.setattr(History, "end_early", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ask("go", Call("list_files"), listener=listener)
    assert ask("again", lambda request: request.results[0]["error"]).text.startswith("No result")


@pytest.mark.every_wire
def test_an_interrupt_ends_a_stall_and_a_wait(ask):
    def stall(request):
        os.kill(os.getpid(), signal.SIGINT)
        return Fault.stall()

    with pytest.raises(KeyboardInterrupt):
        ask("go", stall)
    with pytest.raises(KeyboardInterrupt):
        ask("go", Fault.status(429, retry_after=100), listener=Interrupter(1))
    assert ask("again", "Here.").text == "Here."


def test_a_bug_in_a_tool_propagates_and_spoils_nothing(ask, kernel):
    @tool(operations=["read"])
    def broken() -> dict:
        """Fail."""
        raise ZeroDivisionError

    kernel.variables["broken"] = broken
    with pytest.raises(ZeroDivisionError):
        ask("go", Call("broken"))
    assert ask("again", "Here.").text == "Here."


@pytest.mark.every_wire
def test_images_arrive_as_images_within_the_limits(ask, model, kernel, root):
    Image.new("RGBA", (3000, 40)).save(root / "wide.png")

    @tool(operations=["read"])
    def draw() -> dict:
        """Draw."""
        data = [base64.b64encode((root / "wide.png").read_bytes()).decode(), "AAAA"]
        images = [{"media_type": "image/gif", "data": each} for each in data]
        return {"images": images, "error": "It failed after it had drawn."}

    kernel.variables["draw"] = draw
    turn = ask("look", Reply(Call("view_file", path="wide.png"), Call("draw")), "Blank.")
    blocks = model.requests[1].messages[-1]["content"]
    parts = [part for block in blocks for part in block.get("content", [block])]
    _, drawn = (part["source"]["data"] for part in parts if part["type"] == "image")
    assert "could not be read" in model.requests[1].text
    sent = Image.open(io.BytesIO(base64.b64decode(drawn)))
    assert sent.getpixel((0, 0)) == (255, 255, 255)
    assert "image" not in turn.calls[0].result
