"""Turns whose scripts really run, on `host`."""

import json
import os
import re
import signal

import pytest

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.layers import render
from jupyter_agent.runs.reading import list_runs
from jupyter_agent.runs.waiting import follow
from jupyter_agent.testing import Call, Fault
from support.people import Typist


@pytest.fixture(autouse=True)
def granted(conversation):
    conversation.configure({"allow": "write,analysis_node,unisolated"})


def script(name, content, **arguments):
    where = {"script_type": "python", "container_template_id": "host"}
    return Call("create_script", name=name, content=content, **where, **arguments)


def example(instructions):
    """The prompt and the call. A small model is shown the call in the form that it must write."""
    text = render(instructions)
    prompt = re.search(r'For "(.*?)", ', text)[1]
    if instructions == "core":
        return prompt, json.loads(re.search(r"<tool_call>\n(.*)", text)[1])["arguments"]
    inputs, code = re.search(r'For ".*?`inputs` ({.*?}).*?```python\n(.*?)```', text, re.S).groups()
    return prompt, {"name": "top-region", "inputs": json.loads(inputs), "code": code}


@pytest.mark.parametrize("instructions", ["analyst", "core"])
def test_the_example_that_the_model_is_shown_takes_one_approval_and_follows_new_data(
    ask, conversation, kernel, root, instructions
):
    conversation.configure({"allow": ""})
    (root / "sales.csv").write_text("region;amount\nnorth;5\nnorth;20\nsouth;30\nsouth;12\n")
    kernel.variables |= {"data_file": "sales.csv", "cutoff": 10}
    prompt, call = example(instructions)
    turn = ask(prompt, Call("analyze", **call), "{{ best }} sold {{ total }}.", person=Typist("y"))
    assert turn.text == "south sold 42."
    if instructions == "analyst":
        assert turn.tables["table-1.csv"].values.tolist() == [["south", 42], ["north", 20]]

    for name in ("april.csv", "sales.csv"):
        (root / name).write_text("amount,region\n37,east\n3,east\n")
    kernel.variables |= {"data_file": "april.csv", "cutoff": 5}
    conversation.configure({"replay": "only"})
    total = 37 if "@var:cutoff" in call["inputs"].values() else 40
    again = Conversation(conversation.project).ask(prompt, notebook=kernel)
    assert again.text == f"east sold {total}."


def test_the_same_error_in_two_runs_asks_for_a_lesson(ask, model):
    ask(
        "go",
        script("broken", "{}['mass']"),
        Call("create_script_analysis", script_id="broken"),
        Call("run_analysis_node", analysis_node_id="broken"),
        "It fails.",
    )
    assert ["come twice" in request.prompt for request in model.requests[2:]] == [False, True]


def test_a_run_left_going_is_in_the_state_and_an_interrupt_stops_only_its_own_turns(
    ask, model, project, call
):
    def start(name):
        return Call(
            "create_agent_analysis",
            name=name,
            command="sleep 200",
            container_template_id="host",
            timeout_seconds=1,
        )

    def interrupt(request):
        os.kill(os.getpid(), signal.SIGINT)
        return Fault.stall()

    try:
        ask("start one", start("earlier"), "It is going.")
        with pytest.raises(KeyboardInterrupt):
            ask("and another", start("later"), interrupt)
        assert "Running nodes\n- earlier" in model.requests[2].prompt
        *_, later = follow(project, list_runs(project, "later")[0])
        assert later.status == "cancelled"
        assert [run.node_id for run in list_runs(project, active=True)] == ["earlier"]
    finally:
        for node in ("earlier", "later"):
            call("stop_analysis_node", analysis_node_id=node)
    ask("and now?", "Nothing runs.")
    assert "Running nodes\nNone now." in model.requests[-1].prompt
