import json
import re
from pathlib import Path

import pytest

from jupyter_agent.tools.actions.typed import run_cell
from support.analyses import json_of, text_of

AWKWARD = {
    "plain": 'it\'s "quoted" $(touch output/ran) `touch output/ran` \\n $HOME\n\n 企鹅 \n',
    "two words": "-n",
    "名字": "值",
    "$(touch output/ran)'\"\n": "; touch output/ran",
}
PYTHON = """import json
params = json.load(open("params.json", encoding="utf-8"))
json.dump(params, open("output/seen.json", "w"))
"""
R = """params <- jsonlite::read_json("params.json")
jsonlite::write_json(params, "output/seen.json", auto_unbox = TRUE)
"""
slow = pytest.mark.slow
PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\nprint(6 * 7)\n"


def awkward_node(study, kind, code):
    return study.node(code, *({"name": name} for name in AWKWARD), kind=kind, values=AWKWARD)


def assert_arrived(result):
    seen = json_of(result, "seen.json")
    assert {name: seen[name] for name in AWKWARD} == AWKWARD
    assert "ran" not in [each["name"] for each in result["outputs"]]


def assert_readable(result):
    text = text_of(result, "output.md")
    [figure] = re.findall(r"!\[.*?\]\((.*?)\)|<img src=\"(.*?)\"", text)
    assert Path(result["run_dir"], "output", "".join(figure)).read_bytes().startswith(b"\x89PNG")
    assert "42" in text


def test_awkward_names_and_values_reach_a_shell(anywhere):
    code = 'printf %s "$PARAM_PLAIN" >output/a; printf %s "$PARAM_TWO_WORDS" >output/b\n'
    result = awkward_node(anywhere, "shell", code + "cat /proc/self/environ > output/env")
    assert (text_of(result, "a"), text_of(result, "b")) == (AWKWARD["plain"], "-n")
    variables = text_of(result, "env").split("\0")
    assert {f"PARAM_{name.upper()}={value}" for name, value in AWKWARD.items()} <= set(variables)
    assert len(result["outputs"]) == 3


@pytest.mark.parametrize("runtime", ["host", "docker"])
def test_awkward_names_and_values_reach_python(study, request, runtime):
    assert_arrived(awkward_node(study.on(request, runtime, "python_image"), "python", PYTHON))


def test_awkward_names_and_values_reach_r(study, rscript):
    assert_arrived(awkward_node(study, "r", R))


@slow
def test_a_notebook_gets_them_and_leaves_markdown_with_its_figure(study):
    result = awkward_node(study, "jupyter", f"# %% [markdown]\n# Title\n# %%\n{PYTHON}# %%\n{PLOT}")
    assert_arrived(result)
    assert_readable(result)
    assert result["log"].endswith("42\n")


@slow
@pytest.mark.parametrize(
    ("chunk", "code"), [("python", PYTHON + PLOT), ("r", R + "plot(1); 6*7\n")]
)
def test_quarto_gets_them_and_leaves_markdown_with_its_figure(study, quarto, rscript, chunk, code):
    result = awkward_node(study, "qmd", f"---\ntitle: T\n---\n\n```{{{chunk}}}\n{code}```\n")
    assert_arrived(result)
    assert_readable(result)


@slow
@pytest.mark.parametrize("kind", ["jupyter", "qmd"])
def test_a_failing_cell_fails_the_run_with_its_exception(study, quarto, kind):
    code = "{}['key']"
    result = study.node(code if kind == "jupyter" else f"```{{python}}\n{code}\n```\n", kind=kind)
    assert (result["status"], result.get("exception_type")) == ("failed", "KeyError"), result["log"]


@pytest.mark.parametrize(
    "kind", ["python", "shell", "r", *(pytest.param(k, marks=slow) for k in ("qmd", "jupyter"))]
)
def test_each_starter_works(study, request, kind):
    if needs := {"r": "rscript", "qmd": "quarto"}.get(kind):
        request.getfixturevalue(needs)
    result = study.node("", kind=kind)
    assert result["success"], result["log"]


def test_the_default_type_follows_the_template(study, request, quarto):
    made = study.call("create_script", name="a", content="print(1)")
    assert (made["script_type"], "no code chunk" in made["warnings"][0]) == ("qmd", True)
    study.on(request, "docker", "python_image")
    assert study.call("create_script", name="b")["script_type"] == "python"


def test_a_missing_interpreter_is_named_with_its_template_and_command(study, request):
    made = study.on(request, "docker").call("create_script", name="s", script_type="r")
    assert "`box` has no Rscript" in made["warnings"][0]
    result = study.call("create_script_analysis", script_id="s")
    assert result["error"] == "Template `box` has no Rscript."
    assert "apt-get install -y r-base-core" in result["hint"]


def test_a_missing_package_is_named_with_its_template_and_command(study, rscript):
    result = study.node("import absent_here.part", kind="python")
    assert result["error"] == "Template `host` lacks the Python package `absent_here`."
    assert "`--with absent_here`" in result["hint"]
    result = study.node("library(absentHere)", kind="r", name="r")
    assert "R package `absentHere`" in result["error"]
    assert "install" in result["hint"]


def test_a_missing_program_is_named_unless_its_name_is_data(study):
    result = study.node("no-such-tool --help")
    assert result["error"] == "Template `host` has no program `no-such-tool`."
    assert "install" in result["hint"]
    result = study.node("$PARAM_V", {"name": "v"}, name="data", values={"v": "MARKER"})
    assert result["error"] == "The run failed with exit code 127."


def test_a_scripts_other_files_are_beside_it(study):
    study.node("import helper; print(helper.X, open('sub/x.txt').read())", kind="python", run=False)
    study.write("analysis/scripts/s/helper.py", "X = 1")
    study.write("analysis/scripts/s/sub/x.txt", "two")
    assert study.run()["log"] == "1 two\n"


@pytest.mark.parametrize("runtime", ["host", pytest.param("docker", marks=slow)])
def test_a_python_cell_has_its_tables_loaded_and_the_cells_line_numbers(study, request, runtime):
    study.on(request, runtime, "python_image").write("t.csv", "zip,n\n007,1\n010,2\n")
    code = "print(t.zip.tolist(), t.n.sum() * params['k'])\n\n1 / 0\n"
    result = run_cell(study.ctx(), "c", code, inputs=["t=@file:t.csv", "k=2"]).result
    assert result["log"].startswith("['007', '010'] 6\nTraceback")
    assert re.findall(r'File "(.*)", line (\d+)', result["log"]) == [("main.py", "3")]
    assert result["exception_type"] == "ZeroDivisionError"


def test_an_r_cell_has_its_tables_loaded_and_the_cells_line_numbers(study, rscript):
    study.write("t.csv", "zip,名 n\n007,1\n010,2\n")
    code = 'cat(t$zip, sum(t[["名 n"]]) * params$k, "\\n")\nplot(1)\nstop("no")\n'
    inputs = ["t=@file:t.csv", "k=2"]
    result = run_cell(study.ctx(), "c", code, script_type="r", inputs=inputs).result
    assert result["log"].startswith("007 010 6 \n[output/figure-1.png]\nError: no\n")
    assert 'main.R:3: stop("no")' in result["log"]
    assert [each["name"] for each in result["outputs"]] == ["figure-1.png"]


@slow
def test_a_figure_that_a_cell_only_shows_is_saved(study):
    result = run_cell(study.ctx(), "c", PLOT).result
    assert [(each["name"], each["role"]) for each in result["outputs"]] == [
        ("figure-1.png", "FIGURE")
    ]
    assert json.loads(Path(result["params_path"]).read_text())["output_dir"].endswith("/output")
