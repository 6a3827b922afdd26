"""The example notebooks, under papermill, with no key."""

import ast
import runpy
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from jupyter_agent.testing import ScriptedModel
from support.commands import cli
from support.kernels import Kernel, run_notebook
from support.recordings import BATCH

pytestmark = pytest.mark.slow


def penguins(examples):
    return pd.read_csv(examples / "data/penguins.csv")


def value(cell):
    return ast.literal_eval(cell.text)


def reached(data, minimum):
    return (data["body_mass_g"] >= minimum).groupby(data["species"]).sum().to_dict()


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
    direct = masses.agg(["count", "mean", "std"]).round(1)
    table = pd.read_csv(node / "output/table-1.csv", index_col="species").sort_index()
    pd.testing.assert_frame_equal(table, direct)
    assert f'"runtime": "{runtime}"' in next(node.glob("runs/*/run.json")).read_text()
    assert f"{direct['mean'].max():,.0f} g" in turn.text and "scripted" in turn.text
    assert "<mark" not in turn.html and ("<img" in turn.html or turn.data("image/png"))


def test_without_the_grant_the_cell_fails_and_nothing_ran(examples):
    turn = run_notebook(examples / "quickstart.ipynb", fails=True)[0]
    assert "JUPYTER_AGENT_ALLOW=recorded" in turn.error["evalue"]
    assert [path.name for path in (examples / "analysis").iterdir()] == ["recordings"]


def test_the_quickstarts_question_takes_two_requests_and_one_approval(examples, bubblewrap):
    recorder = runpy.run_path(str(examples / "record.py"))
    shutil.rmtree(examples / "analysis")
    with (
        ScriptedModel(*recorder["SCRIPTS"]["quickstart"]) as model,
        Kernel(examples, model.environ) as kernel,
    ):
        cell = kernel.run(
            "%agent which species is heaviest in @file:data/penguins.csv?", answers="y"
        )
    assert len(model.requests) == 2 and len(cell.prompts) == 1 and "5,076 g" in cell.text
    # All that the script assumes was in the first request.
    assert all(name in str(model.requests[0].body) for name in ("species", "body_mass_g"))
    assert len(recorder["MEANS"].splitlines()) == 5


def test_four_batches_at_once_in_a_fresh_clone_each_get_their_own_results(examples):
    february = pd.read_csv(examples / "data/february.csv")

    def batch(number):
        sales = february.assign(revenue=february["revenue"] + number)
        sales.to_csv(examples / f"data/{number}.csv", index=False)
        values = f"data_file=data/{number}.csv", "-o", f"{number}.html"
        done = cli("batch", "monthly.ipynb", *values, cwd=examples, **BATCH)
        assert done.returncode == 0, done.stderr
        assert f"{sales['revenue'].sum() + 0.001:,.0f}" in (examples / f"{number}.html").read_text()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(batch, range(4)))
    for folder in ("scripts", "nodes"):
        assert len(list((examples / "analysis" / folder).iterdir())) == 2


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


def test_the_database_notebook_for_another_month_is_what_pandas_gives(examples):
    _, turn, _, script = run_notebook(examples / "database.ipynb", env=BATCH, month="2025-03")
    with closing(sqlite3.connect(examples / "data/shop.db")) as shop:
        orders, lines = (pd.read_sql(f"select * from {e}", shop) for e in ("orders", "order_lines"))
    paid = orders.query("month == '2025-03' and status == 'paid'")
    sold = lines[lines["order_id"].isin(paid["id"])]
    revenue = (sold["units"] * sold["price"]).sum() + paid["shipping"].sum()
    assert f"{revenue:,.2f}" in turn.text and "Leeds earned the most" in turn.text
    assert str(sold.groupby("product")["units"].sum()["mug"]) in script.text
