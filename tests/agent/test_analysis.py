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


def test_the_example_that_the_model_is_shown_takes_two_approvals_and_follows_new_data(
    ask, conversation, kernel, root
):
    conversation.configure({"allow": ""})
    (root / "sales.csv").write_text("region;sales\nnorth;5\nnorth;20\nsouth;30\nsouth;12\n")
    kernel.variables |= {"data_file": "sales.csv", "cutoff": 10}
    arguments, code, request = re.findall(r"```\w+\n(.*?)```", render("analyst"), re.DOTALL)
    values = json.loads(request)
    turn = ask(
        "total the sales in @file:$data_file from @var:cutoff up",
        Call("create_script", content=code, **json.loads(arguments)),
        Call("create_script_analysis", script_id="totals-by-group", request_param=values),
        lambda request: request.results[0]["log"].splitlines()[0],
        person=Typist("y", "y"),
    )
    assert turn.text == "3 of 4 rows kept; 0 have no sales"
    assert turn.tables["totals"].values.tolist() == [["north", 1, 20], ["south", 2, 42]]
    assert [run["status"] for run in turn.runs] == ["success"]
    assert turn.calls[1].arguments["request_param"] == values

    (root / "april.csv").write_text("sales,region\n7,east\n3,east\n")
    kernel.variables |= {"data_file": "april.csv", "cutoff": 5}
    conversation.configure({"replay": "only"})
    later = Conversation(conversation.project).ask(turn.prompt, notebook=kernel)
    assert later.tables["totals"].values.tolist() == [["east", 1, 7]]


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
