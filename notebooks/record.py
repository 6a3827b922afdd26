"""Make the example notebooks' recordings again: `python notebooks/record.py [NAME ...]`.

The model's replies are scripted below. The scripts really run, and each answer takes its numbers
from its run. `r-and-quarto` needs Rscript and Quarto.
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from jupyter_agent.testing import Call, ScriptedModel

HERE = Path(__file__).resolve().parent

MEANS = """\
means = penguins.groupby("species")["body_mass_g"].agg(["count", "mean", "std"]).round(1)
means = means.sort_values("mean", ascending=False)
glue("ranking", means.reset_index().to_dict("records"))
penguins.plot.box(column="body_mass_g", by="species", ylabel="Body mass (g)", figsize=(6, 3))
means
"""
HEAVIEST = (
    "**{{ ranking[0].species }} penguins are the heaviest**, with a mean body mass of "
    "{{ ranking[0].mean | number(0) }} g (n = {{ ranking[0]['count'] }}), against "
    "{% for each in ranking[1:] %}{{ each.mean | number(0) }} g for {{ each.species }}"
    "{% if not loop.last %} and {% endif %}{% endfor %}. "
    "Penguins with no recorded mass are left out."
)

TARGETS = """\
import warnings

import matplotlib.pyplot as plt

unknown = sales.loc[~sales["store"].isin(stores["store"]), "store"]
if len(unknown):
    names = ", ".join(unknown.unique())
    warnings.warn(f"{len(unknown)} orders are left out, because {names} has no target.")

table = stores.set_index("store").join(sales.groupby("store")["revenue"].sum()).fillna(0)
table = table.sort_values("revenue", ascending=False)[["revenue", "target"]]
gap = table["revenue"] / table["target"] - 1
glue("month", sales["date"].max())
glue("total", table["revenue"].sum())
glue("gap", table["revenue"].sum() / table["target"].sum() - 1)
glue("met", int((gap >= 0).sum()))
glue("stores", len(table))
glue("best", gap.idxmax())
glue("best_gap", gap.max())
glue("worst", gap.idxmin())
glue("worst_gap", gap.min())

table = table.rename(columns=str.title).rename_axis("Store")
axes = table.plot.bar(color=["#1a63b8", "#c9ced6"], rot=0, xlabel="", figsize=(7, 2.8), width=0.7)
axes.yaxis.set_major_formatter("£{x:,.0f}")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
plt.show()
table.round().add_suffix(" (£)").assign(**{"Difference (%)": (100 * gap).round(1)})
"""
AGAINST_TARGET = """\
**Revenue for {{ month | date("%B %Y") }} was £{{ total | number(0) }}, \
{{ gap | abs | percent(1) }} {% if gap >= 0 %}above{% else %}below{% endif %} target.** \
Targets were met by {{ met }} of the {{ stores }} stores.

{{ best }} did best, at {{ best_gap | abs | percent(1) }} \
{% if best_gap >= 0 %}above{% else %}below{% endif %} its target. {{ worst }} came last, at \
{{ worst_gap | abs | percent(1) }} {% if worst_gap >= 0 %}above{% else %}below{% endif %}.
"""

PRODUCTS = """\
table = sales.groupby("product")[["units", "revenue"]].sum().sort_values("revenue", ascending=False)
share = table["revenue"] / table["revenue"].sum()
glue("first", share.index[0])
glue("first_share", share.iloc[0])
glue("second", share.index[1])
glue("second_share", share.iloc[1])

table = table.round().assign(share=(100 * share).round(1)).rename_axis("Product")
table.set_axis(["Units", "Revenue (£)", "Share (%)"], axis="columns")
"""
TOP_PRODUCTS = (
    "**{{ first }}** earned the most, with {{ first_share | percent(1) }} of all revenue. "
    "{{ second }} came next, with {{ second_share | percent(1) }}."
)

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


def fitted(request):
    fit = request.results[0]["sheets"][0]["rows"][0]
    return (
        f"Body mass rises by **{fit['slope']} g for each millimetre** of flipper length (95% CI "
        f"{fit['low']} to {fit['high']}, n = {fit['n']}). The species are pooled, so part of that "
        "is the difference between them."
    )


PENGUINS = "@file:data/penguins.csv"
SALES = "@file:$data_file"
SCRIPTS = {
    "database": runpy.run_path(str(HERE / "shop.py"))["REPLIES"],
    "quickstart": [
        Call("analyze", name="Mass by species", code=MEANS, inputs={"penguins": PENGUINS}),
        HEAVIEST,
    ],
    "monthly": [
        Call(
            "analyze",
            name="Revenue against target",
            description="Each store's revenue beside its target. A store with no orders has zero.",
            code=TARGETS,
            inputs={"sales": SALES, "stores": "@file:data/stores.csv"},
        ),
        AGAINST_TARGET,
        Call(
            "analyze",
            name="Revenue by product",
            description="Units and revenue for each product, over all orders.",
            code=PRODUCTS,
            inputs={"sales": SALES},
        ),
        TOP_PRODUCTS,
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
