"""The example notebooks, under papermill, with no key."""

import ast
from concurrent.futures import ThreadPoolExecutor
from shutil import copy

import numpy as np
import pandas as pd
import pytest

from jupyter_agent.agent.replay.answer import OUTDATED
from support.kernels import run_notebook
from support.recordings import BATCH

pytestmark = pytest.mark.slow


def penguins(examples):
    return pd.read_csv(examples / "data/penguins.csv")


def value(cell):
    return ast.literal_eval(cell.text)


def reached(data, minimum):
    return (data["body_mass_g"] >= minimum).groupby(data["species"]).sum().to_dict()


def counts(cell):
    return {row["species"]: row["reached"] for row in value(cell)}


@pytest.mark.parametrize("runtime", ["host", "docker"])
def test_the_quickstarts_figures_are_those_of_pandas(examples, request, runtime):
    if runtime == "docker":
        image = request.getfixturevalue("python_image")
        (examples / "jupyter-agent.toml").write_text(
            f'[templates.box]\nruntime = "docker"\nimage = "{image}"\n'
            'pull_policy = "never"\ndefault = true\n'
        )
    else:
        request.getfixturevalue("bubblewrap")
    turn, _ = run_notebook(examples / "quickstart.ipynb", env={"JUPYTER_AGENT_ALLOW": "recorded"})

    node = examples / "analysis/nodes/mass-by-species"
    masses = penguins(examples).groupby("species")["body_mass_g"]
    direct = masses.agg(n="count", mean="mean", sd="std").round(1)
    table = pd.read_csv(node / "output/means.csv", index_col="species").sort_index()
    pd.testing.assert_frame_equal(table, direct)
    assert f'"runtime": "{runtime}"' in next(node.glob("runs/*/run.json")).read_text()
    assert f"{direct['mean'].max():,.0f} g" in turn.text and "scripted" in turn.text
    assert "<mark" not in turn.html and ("<img" in turn.html or turn.data("image/png"))


def test_without_the_grant_the_cell_fails_and_nothing_ran(examples):
    turn = run_notebook(examples / "quickstart.ipynb", fails=True)[0]
    assert "JUPYTER_AGENT_ALLOW=recorded" in turn.error["evalue"]
    assert [path.name for path in (examples / "analysis").iterdir()] == ["recordings"]


def test_the_batch_report_as_recorded_and_with_a_column_gone(examples):
    turn, table = run_notebook(examples / "batch-report.ipynb", env=BATCH)
    assert counts(table) == reached(penguins(examples), 4500) and "107 of 123" in turn.text

    penguins(examples).drop(columns="body_mass_g").to_csv(examples / "less.csv")
    turn, _ = run_notebook(
        examples / "batch-report.ipynb", env=BATCH, fails=True, data_file="less.csv"
    )
    assert "no column `body_mass_g`" in turn.error["evalue"] and "107" not in turn.text


def test_eight_batches_at_once_in_a_fresh_clone_each_get_their_own_results(examples):
    def batch(number):
        data = penguins(examples).sample(100 + 10 * number, random_state=number)
        data.to_csv(examples / f"data/{number}.csv", index=False)
        notebook = copy(examples / "batch-report.ipynb", examples / f"{number}.ipynb")
        minimum = 3500 + 200 * number
        turn, table = run_notebook(
            notebook, env=BATCH, data_file=f"data/{number}.csv", minimum=minimum
        )
        assert counts(table) == reached(data, minimum)
        assert OUTDATED in turn.text and "These penguins" not in turn.html

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(batch, range(8)))
    for folder in ("scripts", "nodes"):
        assert len(list((examples / "analysis" / folder).iterdir())) == 1


def test_the_fit_in_r_and_quarto_is_that_of_numpy(examples, rscript, quarto):
    turn, table = run_notebook(examples / "r-and-quarto.ipynb", env=BATCH)
    data = penguins(examples).dropna(subset="body_mass_g")
    slope = round(np.polyfit(data["flipper_length_mm"], data["body_mass_g"], 1)[0], 1)
    assert value(table)[0]["slope"] == slope and f"{slope} g for each" in turn.text


def test_the_tour(examples):
    _, _, table, _, workflow, status = run_notebook(examples / "tour.ipynb")
    heavy = {name: n for name, n in reached(penguins(examples), 5500).items() if n}
    assert {row["species"]: row["n"] for row in value(table)} == heavy
    assert "Gentoo" in workflow.text and "heavy" in status.text
    assert len(list(examples.glob("analysis/nodes/thresholds.count.*/output/counts.csv"))) == 3
