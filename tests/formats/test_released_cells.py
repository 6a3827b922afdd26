"""Cells that version 0.1 saved give the outputs that they gave then.

The sample has what that version stored for the cells of its scripts' folders, and its recording of
a turn, with scripted replies, that ran `first`, `second` and `in-r`.
"""

import subprocess
from pathlib import Path

import pandas as pd
import pytest

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.tools.actions.typed import run_cell
from support.analyses import make_analyses, text_of


@pytest.fixture
def study(request, root, rscript):
    subprocess.run(["tar", "-xf", Path(__file__).with_name("cells") / "0.1.tar.gz"], check=True)
    return make_analyses(request, root)


def test_they_show_nothing_and_get_their_inputs_as_they_did(study):
    assert [each["name"] for each in study.run("first")["outputs"]] == ["figure-1.png", "kept.csv"]
    assert text_of(study.run("second")) == "3"  # without the blank row
    in_r = study.run("in-r")
    assert (in_r["outputs"], in_r["log"]) == ([], "  sex mass\n1   f  3.0\n2   m  5.5\n")

    ages = pd.DataFrame({"age": [3, 7, 15]})
    study.variables |= {
        "df": pd.DataFrame({"revenue": [15.5]}, index=[2019]),
        "s": pd.Series([1, 2], ["a", "b"]),
        "c": ages.assign(band=pd.cut(ages.age, [0, 5, 10, 60])),
    }
    result = study.run("vars")
    assert text_of(result, "df.csv") == ",revenue\n0,15.5\n"
    assert [line[0] for line in text_of(result, "c.csv").splitlines()[1:]] == ["0", "2", "1"]
    study.variables["df"].index = [2020]  # which must not change the hash that recordings hold
    assert study.run("vars")["cached"]


def test_a_recorded_answer_stays_current_also_once_the_cell_has_run_again(study):
    def replayed():
        study.project.configure({"replay": "only", "allow": "recorded,unisolated"})
        turn = Conversation(study.project).ask("run the three scripts")
        return turn.replayed, turn.outdated, turn.text

    assert replayed() == (True, False, "All three ran.")
    code = (study.root / "analysis/scripts/first/main.py").read_text().partition("\n")[2]
    again = run_cell(study.ctx(), "first", code, inputs=["birds=@file:birds.csv", "n=2"]).result
    assert "table-1.csv" in [each["name"] for each in again["outputs"]]
    assert replayed() == (True, False, "All three ran.")
