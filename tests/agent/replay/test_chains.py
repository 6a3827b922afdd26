"""Work that takes other work's outputs gets those of this replay."""

import shutil

import pytest

from jupyter_agent.agent.replay.references import CannotFollow
from jupyter_agent.errors import NobodyToAsk
from jupyter_agent.testing import Call
from support.recordings import DATA, DOUBLE, TOTAL, made, notices, run, script, total

PROMPT = "add up @file:$path"
OUTPUT = "analysis/nodes/total/output/total.txt"
ALL = "add up each of @var:files"


def output_id(analyst, number=-1):
    """As a model reads it in a result: within one run."""
    runs = sorted((analyst.root / "analysis/nodes/total/runs").iterdir())
    return f"analysis/nodes/total/runs/{runs[number].name}/output/total.txt"


def test_a_script_a_command_and_a_link_that_name_a_run_follow_it(analyst, elsewhere):
    analyst.ask(PROMPT, *total())
    analyst.restart()
    analyst.ask(PROMPT)
    old = output_id(analyst)
    analyst.ask(
        "double it",
        script("double", DOUBLE, DATA),
        run("double", data=str(analyst.root / old)),
        Call("create_agent_analysis", name="show", command=f'cat "$PROJECT_DIR/{old}"'),
        Call("terminal_exec", command=f"cat {analyst.root / old}"),
        f"Twice [the total]({old}) is 120.",
    )
    elsewhere()
    analyst.ask(PROMPT)
    assert analyst.ask("double it").text == f"Twice [the total]({output_id(analyst)}) is 120."
    analyst.restart(path="b.txt")
    analyst.ask(PROMPT)
    said = [c.result.get("log") or c.result["output"] for c in analyst.ask("double it").calls]
    assert [each.strip() for each in said] == ["1400", "700", "700"]


@pytest.mark.parametrize("second", ["parameters", "code"])
def test_two_runs_of_one_node_are_told_apart(analyst, elsewhere, second):
    again = [
        Call(
            "update_script_analysis",
            analysis_node_id="total",
            request_param={"data": "a.txt", "minimum": 25},
        )
    ]
    if second == "code":
        edit = {"path": "analysis/scripts/total/main.sh", "old": "PARAM_MINIMUM", "new": "25"}
        again = [Call("edit_file", **edit), Call("run_analysis_node", analysis_node_id="total")]
    analyst.ask(
        PROMPT,
        *total()[:2],
        *again,
        script("both", 'cat "$PARAM_DATA" "$PARAM_TOO" | xargs', DATA, DATA | {"name": "too"}),
        lambda _: run("both", data=output_id(analyst, 0), too=output_id(analyst, 1)),
        "60 and 30.",
    )
    analyst.write("b.txt", 1, 100)
    elsewhere(path="b.txt")
    assert analyst.ask(PROMPT).runs[-1]["log"] == "101 100\n"


def test_a_follow_up_stops_if_its_question_now_runs_another_node(analyst, batch):
    analyst.ask(PROMPT, *total(), cell="a")
    analyst.ask("double it", script("double", DOUBLE, DATA), run("double", data=OUTPUT), "120.")
    analyst.ask(PROMPT, run("total", "anew", data="a.txt"), "60.", cell="a", fresh=True)
    batch(path="b.txt")
    analyst.ask(PROMPT)
    with pytest.raises(CannotFollow, match="builds on a run of `total`"):
        analyst.ask("double it")


def test_a_batch_takes_its_own_output_though_another_has_run_since(analyst, batch):
    analyst.ask(PROMPT, *total())
    analyst.ask(
        "show it",
        Call("view_file", path=OUTPUT),
        Call("create_agent_analysis", name="show", command=f'cat "$PROJECT_DIR/{OUTPUT}"'),
        "60.",
    )
    batch(path="b.txt")
    analyst.ask(PROMPT)
    first = analyst.conversation
    batch(path="a.txt")
    analyst.ask(PROMPT)
    analyst.conversation = first
    viewed, shown = analyst.ask("show it").calls
    assert viewed.result["content"] == shown.result["log"] == "700\n"


def save_workflow(minimum=0, data=None):
    bindings = {"data": data or {"input": "files"}, "minimum": {"value": minimum}}
    return Call(
        "save_workflow",
        name="sums",
        inputs=[] if data else [{"name": "files", "type": "file", "multiple": True}],
        steps=[{"id": "sum", "script_id": "total", "each": "data", "with": bindings}],
    )


def sums(turn):
    return sorted(int(each) for each in made(turn).values())


def test_a_workflow_follows_new_files_in_the_version_that_its_turn_had(analyst, elsewhere):
    analyst.restart(files=["a.txt"])
    go = Call("run_workflow", workflow_id="sums", request_param={"files": ["a.txt"]})
    live = analyst.ask(
        ALL,
        script("total", TOTAL),
        *(save_workflow(99), go, save_workflow(), go),
        lambda asked: Call("view_file", path=asked.results[0]["outputs"][0]["path"]),
        "It is 60.",
    )
    assert analyst.steps(live) == ["script", "workflow", "run_workflow", "view_file"]
    analyst.ask("leave out the small ones", save_workflow(25), go, "It is 30.")

    elsewhere()
    assert analyst.ask(ALL).text == "It is 60."
    assert analyst.ask("leave out the small ones").text == "It is 30."
    analyst.restart(files=["b.txt"])
    turn = analyst.ask(ALL)
    assert sums(turn) == [700] and [call.tool for call in turn.calls] == ["run_workflow"]

    for folder in ("scripts", "workflows"):
        shutil.rmtree(analyst.root / "analysis" / folder)
    assert sums(analyst.ask(ALL)) == [700] and analyst.ids("workflows") == ["sums"]
    analyst.write("analysis/scripts/total/main.sh", "echo 1 > output/total.txt")
    with pytest.raises(NobodyToAsk):
        analyst.ask(ALL)
    assert "script `total` was edited" in notices(analyst.conversation.last)


def test_a_workflow_that_holds_an_earlier_prompts_file_stops(analyst, batch):
    analyst.ask(PROMPT, *total())
    saved = save_workflow(data={"value": ["a.txt"]})
    analyst.ask("make it a workflow", saved, Call("run_workflow", workflow_id="sums"), "Done.")
    batch(path="b.txt")
    analyst.ask(PROMPT)
    with pytest.raises(CannotFollow, match="old value is written into"):
        analyst.ask("make it a workflow")
