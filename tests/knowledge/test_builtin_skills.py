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

OTHERS = "references/other-scripts.md"


@pytest.fixture
def birds(root):
    rng = np.random.default_rng(0)
    sites = {"007": (3700, 300, 40), "north $1 or $2": (3850, 500, 30), "south": (5000, 400, 35)}
    frame = pd.concat(
        pd.DataFrame({"species": site, "body_mass_g": rng.normal(*shape).round()})
        for site, shape in sites.items()
    ).reset_index(drop=True)
    frame.loc[0, "body_mass_g"] = frame.loc[1, "species"] = None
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
    """Run a skill's example, as the agent would."""

    def example(skill, inputs, path="SKILL.md", language="python"):
        code = blocks(skill, language, path)[0]
        where = {"script_type": language, "container_template_id": "host"}
        run = call("analyze", name=skill, code=code, inputs=inputs, **where)
        assert run.get("success") and "Warning" not in run["log"], run
        return run | {each["name"]: each["path"] for each in run["outputs"]}

    return example


@pytest.fixture
def sales(root):
    (root / "sales.csv").write_text("store,revenue\n007,5\n007,6\n008,9\n008,1\n009,\n")
    return "@file:sales.csv"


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


def test_write_script(example, sales):
    run = example("write-script", {"sales": sales, "minimum": 2})
    assert Path(run["table-1.csv"]).read_text() == "store,rows,total\n007,2,11\n008,1,9\n"
    assert (run["values"], run["warnings"]) == ({"best": "007"}, ["1 of 5 rows have no revenue."])


@pytest.mark.parametrize("language", ["shell", pytest.param("r", marks=pytest.mark.slow)])
def test_write_script_in_other_languages(example, sales, language):
    if language == "r":
        require(shutil.which("Rscript"), "R is not installed")
    assert example("write-script", {"sales": sales}, OTHERS, language)["values"] == {"rows": 5}


def test_write_script_with_a_declared_schema(call, blocks, sales):
    [schema], [code] = (blocks("write-script", each, OTHERS) for each in ("json", "python"))
    where = {"script_type": "python", "container_template_id": "host"}
    call("create_script", name="s", content=code, **where, **json.loads(schema))
    request = {"data": {"file": sales, "amount": "revenue"}, "minimum": 7}
    [kept] = call("create_script_analysis", script_id="s", request_param=request)["outputs"]
    assert Path(kept["path"]).read_text() == "store,revenue\n008,9\n"


def test_explore_table_finds_planted_problems(example, root):
    rows = [f"{n},{'Male' if n % 2 else 'male'},{n + 10},{n + 50},x," for n in range(20)]
    rows += ["20,Male,<5,-999,x,"] * 2
    (root / "messy.csv").write_text("\n".join(["id,sex,dose,age,batch,empty", *rows]))
    run = example("explore-table", {"data": "messy.csv"})
    assert "22 rows, 6 columns, 1 repeated rows" in run["log"]
    profile = pd.read_csv(run["table-1.csv"], index_col="column")
    assert profile["notes"].dropna().to_dict() == {
        "sex": "1 differing only in case or spaces",
        "dose": "2 not numeric",
        "age": "2 like a code for missing; 2 far out",
        "batch": "constant",
    }
    assert profile.loc["empty", "missing"] == 22


@pytest.mark.slow
def test_statistical_test_agrees_with_the_formulas(example, birds):
    a, b = (birds[birds.species == site].body_mass_g.dropna() for site in ("007", "north $1 or $2"))
    va, vb = a.var() / len(a), b.var() / len(b)
    t = stats.t((va + vb) ** 2 / (va**2 / (len(a) - 1) + vb**2 / (len(b) - 1)))
    difference, error = b.mean() - a.mean(), (va + vb) ** 0.5
    margin, p = t.ppf(0.975) * error, 2 * t.sf(abs(difference) / error)
    expected = [difference, difference - margin, difference + margin]

    welch = pd.read_csv(example("statistical-test", {"birds": "birds.csv"})["table-2.csv"])
    assert welch["comparison"][0] == "north $1 or $2 - 007"
    assert welch.loc[0, ["difference", "low", "high", "p"]].tolist() == pytest.approx(
        [*expected, p]
    )
    assert sorted(welch["p_holm"] / welch["p"]) == pytest.approx([1, 2, 3])

    request = {"birds": "birds.csv", "reference": "007", "other": "north $1 or $2"}
    run = example("statistical-test", request, "references/without-scipy.md")
    resampled = pd.read_csv(run["table-1.csv"]).loc[0]
    assert resampled[["difference", "low", "high"]].tolist() == pytest.approx(
        expected, abs=margin / 8
    )
    assert resampled["p"] == pytest.approx(p, abs=0.004)


def test_clear_figures(example, birds):
    run = example("clear-figures", {"birds": "birds.csv"})
    summary = pd.read_csv(run["table-1.csv"])
    assert summary["count"].sum() == 103 and summary["50%"].is_monotonic_increasing
    with Image.open(run["figure-1.png"]) as image:
        assert len(image.getcolors(10**6)) > 100


def test_recover_run(example, root):
    (root / "doses.csv").write_text("id,dose\na,7\nb,<5\nc,9\n")
    run = example("recover-run", {"doses": "doses.csv"})
    assert Path(run["table-1.csv"]).read_text() == "dose,count\n<5,1\n"
