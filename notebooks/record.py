"""Make the example notebooks' recordings again: `python notebooks/record.py [NAME ...]`.

The model's replies are scripted below. The scripts really run, and each answer takes its numbers
from its run. `r-and-quarto` needs Rscript and Quarto.
"""

import csv
import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from jupyter_agent.testing import Call, Reply, ScriptedModel

HERE = Path(__file__).resolve().parent

MEANS = '''\
"""The mean of a measurement in each group, highest first, with a figure."""

import json

import pandas as pd

with open("params.json", encoding="utf-8") as file:
    table = json.load(file)["data"]
group, value = table["group"], table["value"]
data = pd.read_csv(table["path"]).dropna(subset=[group, value])
means = data.groupby(group)[value].agg(n="count", mean="mean", sd="std")
means = means.sort_values("mean", ascending=False).round(1)
means.to_csv("output/means.csv")
print(means.to_csv(), end="")

try:
    import matplotlib.pyplot as plt
except ImportError:
    raise SystemExit(0) from None  # The table is the result; the figure is a nicety.
order = means.index[::-1]
figure, axes = plt.subplots(figsize=(6, 2.6), layout="constrained")
for row, name in enumerate(order):
    values = data.loc[data[group] == name, value]
    spread = [row + (n % 9 - 4) / 18 for n in range(len(values))]
    axes.scatter(values, spread, s=12, alpha=0.6, linewidths=0)
axes.scatter(means.loc[order, "mean"], range(len(order)), s=500, c="black", marker="|")
axes.set_yticks(range(len(order)), order)
axes.set(xlabel=value, title=f"{value} by {group}, with means")
axes.spines[["top", "right"]].set_visible(False)
figure.savefig("output/means.png", dpi=120)
'''

COUNTS = '''\
"""How many rows of each group reach a minimum."""

import json

import pandas as pd

with open("params.json", encoding="utf-8") as file:
    params = json.load(file)
table = params["data"]
data = pd.read_csv(table["path"]).dropna(subset=[table["value"]])
reached = data[table["value"]] >= params["minimum"]
counts = reached.groupby(data[table["group"]]).agg(measured="count", reached="sum")
counts = counts.sort_values("reached", ascending=False)
counts.to_csv("output/counts.csv")
print(counts.to_csv(), end="")
'''

FIT = """\
---
title: A straight-line fit
---

```{r}
table <- jsonlite::read_json("params.json")$data
data <- read.csv(table$path, check.names = FALSE)
x <- data[[table$x]]
y <- data[[table$y]]
fit <- lm(y ~ x)
result <- data.frame(
  n = nobs(fit),
  slope = round(coef(fit)[[2]], 1),
  low = round(confint(fit)[2, 1], 1),
  high = round(confint(fit)[2, 2], 1)
)
write.csv(result, "output/fit.csv", row.names = FALSE)
knitr::kable(result)
```

```{r}
plot(x, y, xlab = table$x, ylab = table$y, pch = 16, col = "#1f77b499")
abline(fit)
```
"""


def table_of(*aliases):
    return {"name": "data", "type": "table", "columns": [{"name": name} for name in aliases]}


def printed(request):
    # A first import of matplotlib may add a line of its own to the log.
    lines = [line for line in request.results[0]["log"].splitlines() if line.count(",") > 1]
    return list(csv.DictReader(io.StringIO("\n".join(lines))))


def heaviest(request):
    first, *others = printed(request)
    rest = " and ".join(f"{float(row['mean']):,.0f} g for {row['species']}" for row in others)
    return (
        f"**{first['species']} penguins are the heaviest**, with a mean body mass of "
        f"{float(first['mean']):,.0f} g (n = {first['n']}), against {rest}. "
        "Penguins with no recorded mass are left out."
    )


def counted(request):
    rows = printed(request)
    each = ", ".join(f"{row['reached']} of {row['measured']} {row['species']}" for row in rows)
    return f"These penguins reach the minimum: {each}. Those with no recorded mass are left out."


def fitted(request):
    fit = request.results[0]["sheets"][0]["rows"][0]
    return (
        f"Body mass rises by **{fit['slope']} g for each millimetre** of flipper length (95% CI "
        f"{fit['low']} to {fit['high']}, n = {fit['n']}). The species are pooled, so part of that "
        "is the difference between them."
    )


PENGUINS = "@file:data/penguins.csv"
MASS = {"group": "species", "value": "body_mass_g"}
SCRIPTS = {
    "quickstart": [
        Reply(Call("read_file_by_id", file_id=PENGUINS), Call("list_project_scripts")),
        Call(
            "create_script",
            name="Means by group",
            description="The mean of a measurement in each group, with a figure.",
            script_type="python",
            content=MEANS,
            inputs=[table_of("group", "value")],
            outputs=[
                {"name": "means", "path": "means.csv", "role": "TABLE"},
                {"name": "figure", "path": "means.png", "role": "FIGURE", "required": False},
            ],
        ),
        Call(
            "create_script_analysis",
            script_id="means-by-group",
            node_name="Mass by species",
            request_param={"data": {"file": PENGUINS, **MASS}},
        ),
        heaviest,
    ],
    "batch-report": [
        Call("read_file_by_id", file_id="@file:$data_file"),
        Call(
            "create_script",
            name="Count from a minimum",
            description="How many rows of each group reach a minimum.",
            script_type="python",
            content=COUNTS,
            inputs=[table_of("group", "value"), {"name": "minimum", "type": "number"}],
            outputs=[{"name": "counts", "path": "counts.csv", "role": "TABLE"}],
        ),
        Call(
            "create_script_analysis",
            script_id="count-from-a-minimum",
            node_name="Heavy penguins",
            request_param={"data": {"file": "@file:$data_file", **MASS}, "minimum": "@var:minimum"},
        ),
        counted,
    ],
    "r-and-quarto": [
        Call(
            "create_script",
            name="Straight-line fit",
            description="A linear fit of one column on another, as a Quarto page.",
            script_type="qmd",
            content=FIT,
            inputs=[table_of("x", "y")],
            outputs=[{"name": "fit", "path": "fit.csv", "role": "TABLE"}],
        ),
        Call(
            "create_script_analysis",
            script_id="straight-line-fit",
            node_name="Mass on flipper length",
            request_param={
                "data": {"file": PENGUINS, "x": "flipper_length_mm", "y": "body_mass_g"}
            },
        ),
        Call("read_file_by_id", file_id="analysis/nodes/mass-on-flipper-length/output/fit.csv"),
        fitted,
    ],
}


def record(name):
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel(*SCRIPTS[name]) as model:
        project = Path(scratch, "project")
        shutil.copytree(HERE, project, ignore=shutil.ignore_patterns("analysis", ".*"))
        variables = model.environ | {
            "JUPYTER_AGENT_HOME": str(Path(scratch, "home")),
            "JUPYTER_AGENT_ALLOW": "write,analysis_node",
            "JUPYTER_AGENT_MODEL": "scripted",
        }
        command = [sys.executable, "-m", "papermill", f"{name}.ipynb", "out.ipynb"]
        subprocess.run(command, cwd=project, env=os.environ | variables, check=True)
        folder = "analysis/recordings"
        shutil.copytree(project / folder, HERE / folder, dirs_exist_ok=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or SCRIPTS:
        record(name)
