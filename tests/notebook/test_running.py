"""Runs from a notebook: typed by a person, or asked for by the model."""

import os
import subprocess
import sys

import nbformat
import pytest

from jupyter_agent.testing import Call, ScriptedModel
from support.kernels import Kernel, run_notebook, write_notebook
from support.recordings import ON_HOST

SECRET = "hunter2-is-my-password"
BIRDS = "species,mass\nAdelie,3700\nAdelie,3800\nGentoo,5076\n"
# `unisolated` is needed only where bubblewrap does not work.
GRANTS = {"JUPYTER_AGENT_ALLOW": "write,analysis_node,unisolated"}
MEANS = """\
import json
import pandas as pd
from PIL import Image

birds = pd.read_csv(json.load(open("params.json"))["birds"]["path"])
birds.groupby("species").mean().to_csv("output/means.csv")
Image.new("RGB", (8, 8)).save("output/plot.png")
"""


def furnish(root):
    (root / "jupyter-agent.toml").write_text(ON_HOST)
    (root / "birds.csv").write_text(BIRDS)
    return root


def analysis():
    inputs = [{"name": "birds", "type": "table"}]
    return (
        Call("create_script", name="means", script_type="python", inputs=inputs, content=MEANS),
        Call("create_script_analysis", script_id="means", request_param={"birds": "birds.csv"}),
        "Gentoo is heaviest.",
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return furnish(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def kernel(folder, tmp_path_factory):
    env = {"JUPYTER_AGENT_HOME": str(tmp_path_factory.mktemp("home")), "DB_PASSWORD": SECRET}
    with Kernel(folder, env) as kernel:
        yield kernel


def test_a_script_takes_a_frame_and_brings_a_table_back(kernel):
    kernel.run("import pandas as pd; df = pd.DataFrame({'id': [2**63 - 1, 1], 'n': [1, 5]})")
    source = (
        "%%script --name scale -i sales=@var:df -i by=3 -i 'note=$x {y}?' -o out=out.csv --into r\n"
        "print(params['note'])\n"
        "sales.assign(n=sales.n * params['by']).to_csv('output/out.csv', index=False)"
    )
    cell = kernel.run(source)
    assert "$x {y}?" in cell.text and "9223372036854775807" in cell.html
    assert kernel.value("r.tables['out'].values.tolist()") == f"[[{2**63 - 1}, 3], [1, 15]]"
    assert 'href="analysis/scripts/scale/main.py"' in cell.html and "before" not in cell.text
    assert "cached" in kernel.run(source).text.splitlines()[0]
    assert "cached" not in kernel.run(source.replace("--into", "--force --into")).text

    assert kernel.complete("%agent_run @script:sc") == ["%agent_run @script:scale"]
    assert kernel.complete("%agent_run @script:scale b") == ["%agent_run @script:scale by="]
    kernel.run("%agent_run @script:scale sales=@var:df by=10 note=why? --into again")
    assert kernel.value("again.tables['out'].n.tolist()") == "[10, 50]"
    script = kernel.run("%agent_show @script:scale").text
    assert "sales  table" in script and "sales.assign" in script
    assert "9223372036854775807" in kernel.run("%agent_show @analysis_node:scale").text
    assert "scale  success" in kernel.run("%agent_show").text


def test_a_failed_script_fails_the_cell_and_shows_the_end_of_its_log(kernel):
    cell = kernel.run("%%script --name broken\nprint(*range(99), sep='\\n')\n1 / 0", fails=True)
    assert "98\n" in cell.text and "\n  12\n" not in cell.text
    assert "line 2: ZeroDivisionError" in cell.text and "line 3 of this cell" in cell.text
    assert len(cell.error["traceback"]) == 1
    assert "ZeroDivisionError" in kernel.run("%agent_show @analysis_node:broken").text


def test_results_show_inline_as_text_and_without_credentials(kernel):
    cell = kernel.run(
        "%%script --name mixed\n"
        "from PIL import Image\n"
        "for name in ('inside', 'alone'): Image.new('RGB', (4, 4)).save(f'output/{name}.png')\n"
        "open('output/output.md', 'w').write('# Report\\n![p](inside.png) ![q](../run.json)')\n"
        f"open('output/<u>t.csv', 'w').write('a,b\\n<u>x,{SECRET}\\n')\n"
        "open('output/model.bin', 'w').write('12345')\n"
        f"print('<u>log {SECRET}')"
    )
    assert "<h1>Report</h1>" in cell.html and cell.html.count('src="data:image/png') == 1
    assert len(cell.data("image/png")) == 1
    assert "<u>" not in cell.html and cell.html.count("&lt;u&gt;") == 3
    assert "model.bin (5 bytes)" in cell.text
    assert SECRET not in str(cell.frames)


def test_the_log_is_live_and_interrupt_stops_the_run(kernel):
    source = "%%script --name slow --type shell\necho step $((40 + 2))\nsleep 600"
    cell = kernel.run(source, interrupt_when=lambda cell: "step 42" in cell.text, fails=True)
    assert cell.error["traceback"] == ["Interrupted."] and cell.text.startswith("■")
    assert "step 42" in cell.text
    kernel.run("%agent_show @analysis_node:slow")
    assert "cancelled" in kernel.run("%agent_show").text


def test_show_attaches_to_a_background_run_and_leaves_it_going(kernel, folder):
    wait = 'echo waiting; until [ -e "$OUTPUT_DIR/go" ]; do sleep 0.05; done; echo released'
    cell = kernel.run(f"%%script --name later --type shell --background\n{wait}")
    assert "%agent_show @analysis_node:later" in cell.text
    show = "%agent_show @analysis_node:later"
    kernel.run(show, interrupt_when=lambda cell: "waiting" in cell.text, fails=True)
    (folder / "analysis/nodes/later/output/go").touch()
    assert "released" in kernel.run(show).text


def test_no_run_only_saves(kernel, folder):
    kernel.run("%%script --name kept --no-run\nprint('never')")
    assert "print('never')" in (folder / "analysis/scripts/kept/main.py").read_text()
    assert "has not run" in kernel.run("%agent_show @analysis_node:kept").text


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("%%script --name a\n", "no code"),
        ("%%script --name a --background --into r\npass", "no result yet"),
        ("%%script --name a -i x=@file:absent.csv\npass", "absent.csv"),
        ("%%script --name a --template nowhere\npass", "nowhere"),
        ("%%script --name lazy -o t=t.csv\npass", "t.csv"),
        ("%agent_run @script:absent", "no script `absent`"),
        ("%agent_run @script:absent --form", "needs a person"),
    ],
)
def test_a_mistake_gets_one_line(kernel, code, said):
    [line] = kernel.run(code, person=False, fails=True).error["traceback"]
    assert said in line and "\n" not in line


def test_the_main_job_with_a_person_approving(root):
    with ScriptedModel(*analysis()) as model, Kernel(furnish(root), model.environ) as kernel:
        cell = kernel.run("%agent --into r heaviest in @file:birds.csv?", answers=["y", "y"])
        assert kernel.value("r.tables['means.csv'].mass.tolist()") == "[3750.0, 5076.0]"
    assert "Gentoo   5076" in cell.text and len(cell.data("image/png")) == 1
    assert "groupby" in cell.html and "groupby" not in cell.text  # folded away
    assert "Thinking" not in cell.text and "●" not in cell.text


@pytest.mark.slow
def test_under_papermill_with_the_grants_and_then_exported(root):
    from nbconvert import HTMLExporter

    path = write_notebook(furnish(root) / "a.ipynb", "%agent heaviest in @file:birds.csv?")
    with ScriptedModel(*analysis()) as model:
        [cell] = run_notebook(path, env=model.environ | GRANTS)
    # The steps' own outputs are emptied once they fold, since a kernel cannot remove one.
    shown = [output["data"] for output in cell.outputs if any(output["data"].values())]
    assert len(shown) == 3 and all(data["text/plain"] for data in shown)
    assert "widget" not in str(cell.outputs)
    page, _ = HTMLExporter().from_notebook_node(nbformat.read(root / "a.out.ipynb", 4))
    assert "Gentoo is heaviest." in page and ">5076<" in page
    assert cell.data("image/png")[0].strip() in page


def test_under_papermill_a_missing_grant_fails_at_once(root):
    path = write_notebook(furnish(root) / "a.ipynb", "%agent heaviest?", "print('later')")
    with ScriptedModel(*analysis()) as model:
        cell, later = run_notebook(path, env=model.environ, fails=True)
    assert "JUPYTER_AGENT_ALLOW=write" in cell.error["evalue"]
    assert len(model.requests) == 1 and not later.outputs
    assert not (root / "analysis/scripts").exists() and not (root / "analysis/nodes").exists()


@pytest.mark.slow
def test_in_terminal_ipython(root, tmp_path):
    (furnish(root) / "cells.ipy").write_text(
        "%agent heaviest in @file:birds.csv?\n%agent_show absent.csv\n"
    )
    with ScriptedModel(*analysis()) as model:
        done = subprocess.run(
            [sys.executable, "-m", "IPython", "--ext=jupyter_agent", "cells.ipy"],
            env=os.environ | model.environ | GRANTS | {"IPYTHONDIR": str(tmp_path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    lines = done.stdout.splitlines()
    assert "Gentoo   5076" in lines and lines.count("Gentoo is heaviest.") == 1
    assert lines[-1].startswith("There is no file `absent.csv`") and done.returncode == 1
    assert "<div" not in done.stdout
