"""The built-in skills are true of the product, and their examples give right answers."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from jupyter_agent.knowledge.skills import Skills
from jupyter_agent.tools.registry import builtin_tools
from support.services import require

GROUPED = {"file": "birds.csv", "group": "site", "value": "mass (g)"}


@pytest.fixture
def birds(root):
    rng = np.random.default_rng(0)
    sites = {"007": (3700, 300, 40), "north $1 or $2": (3850, 500, 30), "south": (5000, 400, 35)}
    frame = pd.concat(
        pd.DataFrame({"site": site, "mass (g)": rng.normal(*shape).round()})
        for site, shape in sites.items()
    ).reset_index(drop=True)
    frame.loc[0, "mass (g)"] = frame.loc[1, "site"] = None
    frame.to_csv(root / "birds.csv", index=False)
    return frame


@pytest.fixture
def blocks(call):
    def blocks(skill, language, path="SKILL.md"):
        text = call("load_skill_resource", name=skill, path=path)["content"]
        return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)

    return blocks


@pytest.fixture
def example(call, blocks):
    """Make a script of a skill's example and run it, as the agent would."""

    def example(skill, request, path="SKILL.md", language="python", succeeds=True):
        script = call(
            "create_script",
            name=skill,
            script_type=language,
            container_template_id="host",
            content=blocks(skill, language, path)[0],
            **json.loads(blocks(skill, "json", path)[0]),
        )
        run = call("create_script_analysis", script_id=script["script_id"], request_param=request)
        assert run.get("success") == succeeds, run
        assert "Warning" not in run["log"]
        return run | {each["name"]: each["path"] for each in run["outputs"]}

    return example


def test_all_load_and_fit_in_one_result(project, call):
    skills = Skills(project)
    assert skills.warnings == [] and len(skills.with_mode("auto")) == 7
    for skill in skills:
        assert skill.name == skill.folder.name
        assert call("get_skill", name=skill.name)["instructions"] == skill.body
        assert sorted(set(re.findall(r"references/[\w.-]+md", skill.body))) == skill.resources()


@pytest.mark.parametrize(
    "name", ["write-script", "explore-table", "clear-figures", "recover-run", "write-report"]
)
def test_every_tool_that_a_skill_names_exists(project, name):
    tools = set(builtin_tools())
    verbs = "build|create|edit|get|inspect|list|load|project|read|run|save|stop|update|view|write"
    named = set(re.findall(rf"`((?:{verbs})_\w+)`", Skills(project).get(name).body))
    assert named and named - tools == set()


def test_write_script(example, birds):
    data = {"file": "@file:birds.csv", "group": "site", "amount": "mass (g)"}
    totals = pd.read_csv(example("write-script", {"data": data})["totals"])
    assert totals["site"].fillna("").tolist() == ["007", "north $1 or $2", "south", ""]
    assert (totals["rows"].sum(), totals["total"].sum()) == (104, birds["mass (g)"].sum())


@pytest.mark.parametrize("language", ["shell", pytest.param("r", marks=pytest.mark.slow)])
def test_write_script_in_other_languages(example, birds, language):
    if language == "r":
        require(shutil.which("Rscript"), "R is not installed")
    run = example("write-script", {"data": "birds.csv"}, "references/other-languages.md", language)
    assert Path(run["rows"]).read_text() == "105\n"


def test_explore_table_finds_planted_problems(example, root):
    rows = [f"{n},{'Male' if n % 2 else 'male'},{n + 10},{n + 50},x," for n in range(20)]
    rows += ["20,Male,<5,-999,x,"] * 2
    (root / "messy.csv").write_text("\n".join(["id,sex,dose,age,batch,empty", *rows]))
    run = example("explore-table", {"data": "messy.csv"})
    assert "22 rows, 6 columns, 1 repeated rows" in run["log"]
    profile = pd.read_csv(run["profile"], index_col="column")
    assert profile["notes"].dropna().to_dict() == {
        "sex": "1 differing only in case or spaces",
        "dose": "2 not numeric",
        "age": "2 like a code for missing; 2 far out",
        "batch": "constant",
    }
    assert profile.loc["empty", "missing"] == 22


@pytest.mark.slow
def test_statistical_test_agrees_with_the_formulas(example, birds):
    a, b = (birds[birds.site == site]["mass (g)"].dropna() for site in ("007", "north $1 or $2"))
    va, vb = a.var() / len(a), b.var() / len(b)
    t = stats.t((va + vb) ** 2 / (va**2 / (len(a) - 1) + vb**2 / (len(b) - 1)))
    difference, error = b.mean() - a.mean(), (va + vb) ** 0.5
    margin, p = t.ppf(0.975) * error, 2 * t.sf(abs(difference) / error)
    expected = [difference, difference - margin, difference + margin]

    welch = pd.read_csv(example("statistical-test", {"data": GROUPED})["comparisons"])
    assert welch["comparison"][0] == "north $1 or $2 - 007"
    assert welch.loc[0, ["difference", "low", "high", "p"]].tolist() == pytest.approx(
        [*expected, p]
    )
    assert sorted(welch["p_holm"] / welch["p"]) == pytest.approx([1, 2, 3])

    request = {"data": GROUPED, "reference": "007", "other": "north $1 or $2"}
    run = example("statistical-test", request, "references/without-scipy.md")
    resampled = pd.read_csv(run["comparisons"]).loc[0]
    assert resampled[["difference", "low", "high"]].tolist() == pytest.approx(
        expected, abs=margin / 8
    )
    assert resampled["p"] == pytest.approx(p, abs=0.004)


def test_clear_figures(example, birds):
    run = example("clear-figures", {"data": GROUPED, "axis_label": "Body mass (g)"})
    summary = pd.read_csv(run["summary"])
    assert summary["count"].sum() == 104 and summary["50%"].is_monotonic_increasing
    with Image.open(run["figure"]) as image:
        assert image.width == 1050 and len(image.getcolors(10**6)) > 100


def test_recover_run(example, blocks, call, root):
    (root / "doses.csv").write_text("id,dose\na,7\nb,<5\nc,9\n")
    request = {"data": {"file": "doses.csv", "value": "dose"}}
    failed = example("recover-run", request, succeeds=False)
    assert "ValueError: Unable to parse string" in failed["log"]
    assert {"status", "cause", "error", "log_path"} <= set(failed)

    script, mend = blocks("recover-run", "python")
    call("edit_file", path=failed["script_file_path"], old=script.splitlines()[-1], new=mend)
    node = {"analysis_node_id": failed["analysis_node_id"]}
    assert "1 of 3 are not numbers" in call("run_analysis_node", **node)["log"]
    assert call("run_analysis_node", **node)["cached"] is True
