"""`jupyter-agent batch`, with real kernels. The monthly example has tests of its own."""

import base64
import io

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell
from PIL import Image

from jupyter_agent.batch.exhibits import _cells
from jupyter_agent.testing import Call, ScriptedModel
from support.commands import cli
from support.kernels import run_notebook, write_notebook
from support.recordings import GRANTS, ON_HOST

slow = pytest.mark.slow
CLEAN = """\
%%script --name clean -i sales=@file:$path
import warnings
if sales["store"].isna().any():
    warnings.warn("<b>Some</b> orders have no store")
sales.dropna().to_csv("output/clean.csv", index=False)
"""
CLEANED = "@file:analysis/nodes/clean/output/clean.csv"
TOTAL = """\
glue("total", sales["revenue"].sum())
sales.groupby("store")["revenue"].sum()
"""
REPORT = "{# fixed #}\n# The write-up\n\nIn all it was {{ total | number }}.\n"


def write_sales(path, month, title="", last=""):
    rows = [f"{('Leeds', '<i>York')[row % 2]},{1000 * month + row}" for row in range(60)]
    path.write_text("\n".join(filter(None, [title, "store,revenue", *rows, last])))


@pytest.fixture
def notebook(root):
    """Recorded on jan.csv: a cleaning cell, a question, a write-up, and cells of plain Python."""
    (root / "jupyter-agent.toml").write_text(ON_HOST)
    write_sales(root / "jan.csv", 1)
    path = write_notebook(
        root / "monthly.ipynb",
        "%agent_show @file:$path",
        CLEAN,
        f"%agent add up {CLEANED}",
        "%agent write it up",
        "import pandas as pd\nprint('a stray print')\npd.DataFrame({'own': ['frame']})",
        parameters="path = 'jan.csv'",
    )
    picture = io.BytesIO()
    Image.new("RGB", (2, 2)).save(picture, "PNG")
    attached = {"a b.png": {"image/png": base64.b64encode(picture.getvalue()).decode()}}
    saved = nbformat.read(path, 4)
    text = "# Sales <script>x</script>\n<!-- a comment -->\n![logo](attachment:a%20b.png)"
    saved.cells[:0] = [
        new_markdown_cell(text, attachments=attached),
        new_markdown_cell("Only for me", metadata={"tags": ["remove-cell"]}),
    ]
    nbformat.write(saved, path)
    item = {"name": "Total", "analysis_node_id": "total"}
    with ScriptedModel(
        Call("analyze", name="total", code=TOTAL, inputs={"sales": CLEANED}),
        "Revenue was {{ total | number }}.",
        Call("save_report", title="Write-up", items=[item]),
        Call("write_file", path="analysis/reports/write-up/output.md", content=REPORT),
        "{# fixed #}It is written.",
    ) as model:
        run_notebook(path, env=model.environ | {"JUPYTER_AGENT_ALLOW": GRANTS})
    return path


def batch(*arguments, **variables):
    return cli("batch", *arguments, **{"JUPYTER_AGENT_ALLOW": "recorded,unisolated"} | variables)


@slow
def test_a_clean_month_a_doubtful_one_and_a_failure(notebook, root):
    write_sales(root / "feb.csv", 2)
    done = batch(notebook, "path=feb.csv")
    assert (done.returncode, done.stderr) == (0, "")
    page = (root / "monthly.html").read_text()
    body, _, methods = page.partition("<body")[2].partition('id="methods"')
    assert "<h1>Sales &lt;script&gt;" in body and 'src="data:image/png' in body
    assert body.count("121,770") == 2 and "61,770" not in page
    assert "&lt;i&gt;York" in body and "60,900" in body and "frame</td>" in body
    left_out = ["<aside", "2,059", "@file", "Replay", "cached", "stray", "comment", "Only for me"]
    assert [each for each in left_out if each in body] == [] and "href" not in body.split("<main")[
        1
    ]
    assert "feb.csv" in methods and "groupby" in methods

    write_sales(root / "mar.csv", 3, last=",5")
    done = batch(notebook, "path=mar.csv")
    assert (done.returncode, done.stderr) == (3, "Warning: <b>Some</b> orders have no store\n")
    page = (root / "monthly.html").read_text()
    assert page.partition("<main")[0].count("&lt;b&gt;Some&lt;/b&gt; orders have no store") == 1

    done = batch(notebook, "path=missing.csv")
    assert done.returncode == 1 and done.stderr.startswith("Error: Cell 5 failed. ")
    assert not (root / "monthly.html").exists() and (root / "monthly.html.old").read_text() == page


@slow
def test_it_writes_the_notebook_instead_also_if_that_fails(root):
    code = "import warnings\nwarnings.warn(f'odd {x!r}')\n1 / int(x)"
    path = write_notebook(root / "{n}.ipynb", "%agent_config", code, parameters="x = '1'")
    done = batch(path, "x=012", "-o", "out/{x}.ipynb")
    assert (done.returncode, done.stderr) == (3, "Warning: odd '012'\n")
    text = (root / "out/{x}.ipynb").read_text()
    assert "0.0833" in text and "jupyter_agent_summary" not in text
    done = batch(path, "x=0", "-o", "out/{x}.ipynb")
    assert done.stderr == "Error: Cell 4 failed. ZeroDivisionError: division by zero\n"
    assert "An Exception was encountered" in (root / "out/{x}.ipynb").read_text()


@slow
@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("%agent a prompt that was never asked", "has no recording"),
        ("raise SystemExit(0)", "ended the notebook early"),
        ("import os; os._exit(1)", "kernel stopped"),
        ("import os, time; os.kill(os.getppid(), 15); time.sleep(60)", "was stopped"),
    ],
)
def test_a_notebook_that_does_not_reach_its_end_gives_no_page(root, code, says):
    (root / "n.html").write_text("Last month's")
    done = batch(write_notebook(root / "n.ipynb", code, "1"), JUPYTER_AGENT_REPLAY="auto")
    assert done.returncode == 1 and says in done.stderr and "Traceback" not in done.stderr
    assert not (root / "n.html").exists()


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["none.ipynb"], "No such file"),
        (["jupyter-agent.toml"], "is not a notebook"),
        (["n.ipynb", "x=1"], "no cell tagged `parameters`"),
        (["n.ipynb", "-o", "n.ipynb"], "the notebook itself"),
        (["n.ipynb", "-o", "n.pdf"], "NAME.html"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(root, arguments, says):
    from click.testing import CliRunner

    from jupyter_agent.cli import main

    text = write_notebook(root / "n.ipynb").read_text()
    done = CliRunner().invoke(main, ["batch", *arguments])
    assert done.exit_code == 1 and says in done.output and done.output.count("\n") == 1
    assert (root / "n.ipynb").read_text() == text


@pytest.mark.parametrize(
    ("name", "values", "cells"),
    [
        ("revenue", [12345.678, 0.5, None], ["12,345.68", "0.50", None]),
        ("units", [1200.0, 30000.0], ["1,200", "30,000"]),
        ("year", [2024, 2025], ["2024", "2025"]),
        ("store_id", [10001], ["10001"]),
        ("p", [0.00123, 0.5], ["0.0012", "0.5000"]),
        ("p", [3e-12, 0.5], ["3e-12", "0.5"]),
        ("day", ["2025-01-31T00:00:00"], ["2025-01-31"]),
    ],
)
def test_a_tables_numbers_are_set_for_a_reader(name, values, cells):
    assert _cells(name, values) == cells


@slow
def test_a_closing_summary_follows_the_month_and_cells_out_of_order_are_named(root):
    (root / "jupyter-agent.toml").write_text(ON_HOST)
    for month, name in enumerate(["jan.csv", "feb.csv"], 1):
        write_sales(root / name, month)
    count = f"%%script --name count -i sales={CLEANED}\nlen(sales)"
    cells = "%agent add up @file:$path", "%agent and in a word?", CLEAN, count
    path = write_notebook(root / "n.ipynb", *cells, parameters="path = 'jan.csv'\n")
    adding = Call("analyze", name="total", code=TOTAL, inputs={"sales": "@file:$path"})
    with ScriptedModel(adding, "It was {{ total }}.", "In short, {{ total | number }}.") as model:
        run_notebook(path, env=model.environ | {"JUPYTER_AGENT_ALLOW": GRANTS})
    saved = nbformat.read(path, 4)
    saved.cells[-2:] = saved.cells[-1], saved.cells[-2]
    nbformat.write(saved, path)
    done = batch(path, "path=feb.csv")
    assert done.returncode == 3 and done.stderr.count("\n") == 1, done.stderr
    assert "an earlier run of `clean`" in done.stderr
    page = (root / "n.html").read_text()
    assert "121,770" in page and "Move" in page.partition("<main")[0]


@pytest.fixture
def two_questions(root):
    """Recorded on jan.csv: a total, a count, and a report of both. The count needs `store`."""
    (root / "jupyter-agent.toml").write_text(ON_HOST)
    for month, name in enumerate(["jan.csv", "feb.csv"], 1):
        write_sales(root / name, month)
    (root / "bad.csv").write_text("shop,revenue\n" + "".join(f"x,{n}\n" for n in range(3000, 3060)))
    cells = "%agent add up @file:$path", "%agent count @file:$path", "%agent write it up"
    path = write_notebook(root / "n.ipynb", *cells, parameters="path = 'jan.csv'")
    codes = {"total": 'glue("total", sales.revenue.sum())', "n": 'glue("n", sales.store.count())'}
    total, count = (
        Call("analyze", name=name, code=code, inputs={"sales": "@file:$path"})
        for name, code in codes.items()
    )
    items = [{"name": name, "analysis_node_id": name} for name in codes]
    with ScriptedModel(
        *(total, "It was {{ total }}.", count, "There were {{ n }}."),
        Call("save_report", title="Both", items=items),
        Call("write_file", path="analysis/reports/both/output.md", content="{{ total / n }} each."),
        "{# fixed #}It is written.",
    ) as model:
        run_notebook(path, env=model.environ | {"JUPYTER_AGENT_ALLOW": GRANTS})
    return path


def change_cell(path, start, source):
    saved = nbformat.read(path, 4)
    next(cell for cell in saved.cells if cell.source.startswith(start)).source = source
    nbformat.write(saved, path)


@slow
def test_after_a_batch_that_stops_half_way_nothing_passes_for_current(two_questions, root):
    def recordings():
        return {each: each.read_bytes() for each in root.glob("analysis/recordings/*")}

    assert batch(two_questions, "path=bad.csv", JUPYTER_AGENT_CHECKS="fail").returncode == 1
    export = "export", "@report:both", "--check", "-o", root / "both.html"
    done = cli(*export)
    assert done.returncode == 3 and "ran on different values of `path`" in done.stderr
    assert batch(two_questions, "path=feb.csv").returncode == 0
    assert cli(*export).returncode == 0

    before = recordings()
    assert batch(two_questions, "path=bad.csv", "--accept").returncode == 1
    assert recordings() == before


@slow
def test_a_batch_tells_of_what_was_changed_by_hand(two_questions, root):
    change_cell(two_questions, "%agent add", "%agent --accept add up @file:$path")
    change_cell(two_questions, "%agent write", "%agent_show @report:both")
    change_cell(two_questions, "%agent count", "pass")
    (root / "feb.csv").write_text("store,revenue\nLeeds,60000\n")
    [main] = root.glob("analysis/scripts/total/*.py")
    main.write_text(main.read_text() + "\n# edited\n")
    done = batch(two_questions, "path=feb.csv")
    assert done.returncode == 1 and "The script `total` was edited" in done.stderr
    done = batch(two_questions, "path=feb.csv", JUPYTER_AGENT_ALLOW=GRANTS)
    assert done.returncode == 3 and "the table has 1 row" in done.stderr
    assert "an earlier run of `n`, with an earlier value of `path`" in done.stderr
    assert "Edited since the wording was recorded" in (root / "n.html").read_text()


def test_the_notebooks_own_warnings_count_and_a_librarys_do_not(root):
    (root / "helper.py").write_text("import warnings\ndef check(): warnings.warn('in a module')")
    code = """\
import helper, logging, warnings
class Doubt(UserWarning): pass
logging.getLogger(__name__).warning("from a %s", "logger")
warnings.warn("of its own kind", Doubt)
warnings.warn("at run time", RuntimeWarning)
warnings.warn("a library will change", FutureWarning)
helper.check()
logging.warning("from the root")
"""
    done = batch(write_notebook(root / "n.ipynb", code))
    said = ["from a logger", "of its own kind", "at run time", "in a module", "from the root"]
    assert done.returncode == 3
    assert sorted(done.stderr.splitlines()) == sorted(f"Warning: {each}" for each in said)
