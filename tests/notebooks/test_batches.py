"""Notebooks recorded in a kernel, and run again under papermill."""

import pytest

from jupyter_agent.testing import Call, ScriptedModel
from support.kernels import Kernel, run_notebook, write_notebook
from support.recordings import BATCH, GRANTS, ON_HOST, clone, total

pytestmark = pytest.mark.slow

PARAMETERS = "path = 'a.txt'"
CELLS = (
    "%agent --into first add up @file:$path",
    "%agent --into second load it as n",
    "print(n, first.text, second.text, sep='|')",
)


@pytest.fixture
def model(root):
    (root / "jupyter-agent.toml").write_text(ON_HOST)
    (root / "a.txt").write_text("10\n20\n30\n")
    (root / "b.txt").write_text("300\n400\n")
    with ScriptedModel() as model:
        yield model
    assert not model.rejections and not model.remaining


def load(root):
    """As a model does it: by the absolute path that the run's result gave."""
    [output] = root.glob("analysis/nodes/total/runs/*/output/total.txt")
    return Call("run_python", code=f"n = int(open({str(output)!r}).read())\nn")


def test_approved_once_it_runs_in_batch_in_a_clone_and_on_new_data(root, model, tmp_path):
    model.add(*total(), lambda _: load(root), "`n` is 60.")
    with Kernel(root, model.environ) as kernel:
        kernel.run(PARAMETERS)
        kernel.run(CELLS[0], answers="yy")
        kernel.run(CELLS[1], answers="y")
        live = kernel.run(CELLS[2]).text
    asked = len(model.requests)
    notebook = write_notebook(root / "sums.ipynb", *CELLS, parameters=PARAMETERS)

    new = run_notebook(notebook, path="b.txt")  # no grant, and no key
    assert new[2].text.startswith("700|") and not any("is 60" in cell.text for cell in new)

    other = clone(root, tmp_path / "clone")
    theirs = model.environ | BATCH | {"JUPYTER_AGENT_HOME": str(tmp_path / "their-home")}
    theirs["JUPYTER_AGENT_REPLAY"] = "auto"
    assert run_notebook(other / "sums.ipynb", env=theirs)[2].text == live
    assert live == "60|The total is 60.|`n` is 60." and len(model.requests) == asked


def test_restart_and_run_all_makes_no_request_after_a_prompt_was_edited(root, model):
    variables = model.environ | {"JUPYTER_AGENT_ALLOW": GRANTS}
    cells = {"a": "%agent say one", "b": "%agent now double it", "c": "%agent now double it"}
    model.add("One.", "Tree.", "Two.", "Four.")
    with Kernel(root, variables) as kernel:
        kernel.run(cells["a"], cell_id="a")
        kernel.run("%agent now trebble it", cell_id="b")
        for cell_id in "bc":
            kernel.run(cells[cell_id], cell_id=cell_id)
    with Kernel(root, variables) as kernel:
        # Words alone are asked again only for a person who has a model.
        shown = [kernel.run(code, cell_id=at, person=False).text for at, code in cells.items()]
    assert all(map(str.__contains__, shown, ["One.", "Two.", "Four."]))
    assert len(model.requests) == 4
