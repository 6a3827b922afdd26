"""A small analysis of the penguins, as a model would ask for it."""

from pathlib import Path

from jupyter_agent.testing import Call

PENGUINS = Path(__file__).parents[2] / "notebooks" / "data" / "penguins.csv"
PROMPT = "%agent which species is heaviest in @file:data/penguins.csv?"
ANSWER = "**Gentoo** penguins are the heaviest, at 5,076 g on average."
CODE = """\
import json
import pandas as pd

params = json.load(open("params.json"))
penguins = pd.read_csv(params["data"]["path"])
means = penguins.groupby("species")["body_mass_g"].mean().round()
means.to_csv("output/means.csv")
print(means)
axes = means.plot.barh(figsize=(5, 1.8), xlabel="Mean body mass (g)")
axes.figure.savefig("output/means.png", bbox_inches="tight")
"""


def analysis():
    """The script of a turn that previews a table, writes a script, runs it and answers."""
    return (
        Call("read_file_by_id", file_id="data/penguins.csv"),
        Call(
            "create_script",
            name="Mass by species",
            script_type="python",
            inputs=[{"name": "data", "type": "table"}],
            content=CODE,
        ),
        Call(
            "create_script_analysis",
            script_id="mass-by-species",
            request_param={"data": "data/penguins.csv"},
        ),
        ANSWER,
    )
