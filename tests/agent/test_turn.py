from pathlib import Path

import pytest

from jupyter_agent.agent.messages import Message, Text, ToolResult
from jupyter_agent.agent.repeats import Cycles
from jupyter_agent.agent.transcript import transcript
from jupyter_agent.agent.turn import CallStep, Turn
from jupyter_agent.project.references import Reference
from jupyter_agent.tools.effects import Effects


def run(node, run_id, *outputs, status="success"):
    files = [
        {"name": name, "path": f"/{run_id}/{file}", "file_id": f"{run_id}/{file}"}
        for name, file in outputs
    ]
    effects = Effects(
        status=status,
        subject=Reference("analysis_node", node),
        runs=[(node, run_id)],
        outputs=files if status == "success" else None,
    )
    return CallStep(tool="run_analysis_node", arguments={}, result={}, effects=effects)


def test_files_are_those_of_each_nodes_last_successful_run():
    turn = Turn(
        steps=[
            run("a", "1", ("old", "old.csv")),
            run("a", "2", ("means", "m.csv"), ("plots", "x.png"), ("plots", "y.png")),
            run("b", "3", ("means", "m.csv")),
            run("b", "4", ("means", "m.csv"), status="failed"),
        ]
    )
    assert turn.files == {
        "means": Path("/3/m.csv"),
        "a/means": Path("/2/m.csv"),
        "x.png": Path("/2/x.png"),
        "y.png": Path("/2/y.png"),
    }
    assert set(turn.tables) == {"means", "a/means"}
    assert len(turn.runs) == 4
    with pytest.raises(KeyError, match="Did you mean 'means'"):
        turn.tables["mean"]


def test_waiting_for_a_long_run_is_not_a_loop():
    cycles = Cycles()
    assert [cycles.count([run("a", "1", status="timeout")]) for _ in range(5)] == [0] * 5
    assert [cycles.count([run("a", n, status="failed")]) for n in "234"] == [1, 2, 3]


def test_a_transcript_cuts_results_before_what_was_said():
    said = Text("Compare by sex. " * 40)
    result = ToolResult("a", [Text("start" + "x" * 90_000 + "the error")])
    messages = [Message("user", [result, said])] * 3
    text = transcript(messages, 6_000)
    assert 5_900 < len(text) <= 6_000
    assert [text.count(part) for part in (said.text, "start", "the error")] == [3, 3, 3]
    assert len(transcript(messages * 500, 6_000)) <= 6_000
