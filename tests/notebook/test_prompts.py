"""`%agent` and its companions, in a real kernel. Only the model is scripted."""

import base64
import json
import subprocess
import sys
import time

import pytest

from jupyter_agent.testing import Call, Fault, Reply, ScriptedModel
from support.kernels import Kernel

SECRET = "hunter2-is-my-password"
BIRDS = "species,mass,ring\nAdelie,3700,9007199254740993\nGentoo,5076,2\n<b>Emperor</b>,23000,3\n"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / "jupyter-agent.toml").touch()
    (root / "data").mkdir()
    (root / "data/birds.csv").write_text(BIRDS)
    (root / "my notes").mkdir()
    (root / "my notes/a b.md").write_text(f"# Notes\nThe key is {SECRET}.")
    with ScriptedModel() as model:
        home = str(tmp_path_factory.mktemp("home"))
        env = model.environ | {"JUPYTER_AGENT_HOME": home, "DB_PASSWORD": SECRET}
        with Kernel(root / "data", env | {"JUPYTER_AGENT_REPLAY": "off"}) as kernel:
            yield root, model, kernel


@pytest.fixture
def model(shared):
    yield shared[1]
    assert not shared[1].rejections and not shared[1].remaining


@pytest.fixture
def kernel(shared):
    shared[2].run("%agent --new")
    return shared[2]


def test_loading_imports_nothing_heavy():
    code = (
        "import sys; from IPython import InteractiveShell; shell = InteractiveShell.instance()\n"
        "before = set(sys.modules); shell.run_line_magic('load_ext', 'jupyter_agent')\n"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert set(done.stdout.split()) - {"IPython", *sys.stdlib_module_names} == {"jupyter_agent"}


def test_a_turn_shows_its_steps_answer_and_footer(kernel, model):
    model.add(Call("read_file_by_id", file_id="data/birds.csv"), "**Gentoo** costs $5 or $6.")
    cell = kernel.run("%agent --into r what's {1/0} $x in @file:data/birds.csv?", person=False)
    assert "what's {1/0} $x in @file:data/birds.csv?" in model.requests[-2].prompt
    assert cell.text.index("**Gentoo**") < cell.text.index("✓ Preview data/birds.csv")
    assert "<strong>Gentoo</strong> costs $<mark" in cell.html
    assert "No result holds these numbers: 5; 6" in cell.text
    assert "9007199254740993" in cell.html and "&lt;b&gt;Emperor" in cell.html
    assert 'href="birds.csv"' in cell.html  # from the notebook's folder
    assert "tokens in" in cell.text.splitlines()[-1]
    assert cell.html.count("<style>") == 1
    assert kernel.value("r.text, r.usage.requests") == "('**Gentoo** costs $5 or $6.', 2)"


def test_a_reply_shows_while_it_streams_and_interrupt_leaves_it_usable(kernel, model):
    model.add(Fault.stall("The heaviest so far is Gentoo "), "Still here.")
    cell = kernel.run("%agent slowly", interrupt_when=lambda c: "is Gentoo" in c.text, fails=True)
    assert cell.error["traceback"] == ["Interrupted."]
    assert "is Gentoo" in cell.text and "Thinking" not in cell.text
    assert "Still here." in kernel.run("%%agent\nand\nnow?").text
    assert "and\nnow?" in model.requests[-1].prompt


def test_a_long_reply_comes_in_few_frames_and_never_with_half_a_secret(kernel, model):
    model.add(f"It is {SECRET} and " * 400)
    began = time.monotonic()
    cell = kernel.run("%agent tell me")
    assert cell.text.count("[redacted]") == 400
    assert len(cell.frames) < 10 + 20 * (time.monotonic() - began)
    assert SECRET[:5] not in str(cell.frames)


def test_a_broken_stream_leaves_no_void_text(kernel, model):
    model.add(Fault.mid_stream("A false start here "), "The real answer.")
    cell = kernel.run("%agent go")
    assert "The real answer." in cell.text and "false start" not in cell.text


def test_approval_shows_highlighted_code_and_a_denial_reaches_the_model(shared, kernel, model):
    write = Call("write_file", path="helper.py", content="import os  # <i>")
    model.add(write, write, "Done.")
    cell = kernel.run("%agent write it", answers=["no thanks, later", "y"])
    shown = [frame["text/html"] for frame in cell.frames if "Asking because" in frame["text/plain"]]
    assert len(shown) == 2 and '<span class="ja-k">import</span>' in shown[0]
    assert model.requests[-2].results[0]["error"] == "Denied: no thanks, later"
    assert "  Denied: no thanks, later\n" in cell.text and '.py">open</a>' in cell.html
    assert "■ Write helper.py" in cell.text and "✓ Write helper.py" in cell.text
    assert (shared[0] / "helper.py").read_text() == "import os  # <i>"


def test_interrupt_while_asked_does_nothing(shared, kernel, model):
    model.add(Call("write_file", path="never.py", content=""))
    cell = kernel.run("%agent write it", interrupt_when=lambda cell: cell.prompts, fails=True)
    assert cell.error["ename"] == "KeyboardInterrupt"
    assert not (shared[0] / "never.py").exists()


def test_a_question_is_put_to_the_person(kernel, model):
    model.add(Call("ask_user", question="Which group?", options=["sex", "island"]), "Fine.")
    cell = kernel.run("%agent compare", answers=["2"])
    assert model.requests[-1].results[0]["answer"] == "island"
    assert "✓ Ask: Which group? (island)" in cell.text


def test_a_skipped_question_is_no_failure(kernel, model):
    model.add(Call("ask_user", question="Which group?"), "By sex, then.")
    cell = kernel.run("%agent compare", answers=[""])
    assert "■ Ask: Which group?\n  The question was skipped." in cell.text


def test_run_python_returns_output_figures_variables_and_errors(kernel, model):
    draw = "import matplotlib.pyplot as plt\ntotal = 6 * 7\nprint('hi')\nplt.plot([1, 2])\ntotal"
    model.add(Reply(Call("run_python", code=draw), Call("run_python", code="1 / 0")), "Drawn.")
    cell = kernel.run("%agent draw", answers=["a"])
    drawn, failed = model.requests[-1].results
    assert (drawn["output"], drawn["variables"]) == ("hi\n42\n", ["plt", "total"])
    assert failed["exception_type"] == "ZeroDivisionError" and "1 / 0" in failed["output"]
    assert "jupyter_agent" not in failed["output"]
    [figure] = cell.data("image/png")
    assert base64.b64decode(figure).startswith(b"\x89PNG")
    assert '"image/png"' in model.requests[-1].text
    assert kernel.value("total") == "42"


def test_the_model_knows_the_cells_and_the_error_that_a_failed_prompt_followed(kernel, model):
    kernel.run("widths = [1, 2]\nwidths[17]", fails=True)
    kernel.run("%agent fix @file:missing.csv", fails=True)
    model.add("Too short.")
    kernel.run("%agent why did it fail?")
    assert "widths[17]" in model.requests[-1].prompt
    assert "IndexError" in model.requests[-1].prompt


def test_a_sub_agents_calls_fold_into_its_step(kernel, model):
    delegate = Call("run_subagent", agent_type="explore", task="Look around")
    model.add(delegate, Call("read_file_by_id", file_id="data/birds.csv"), "Birds.", "Just birds.")
    cell = kernel.run("%agent explore")
    assert "✓ Delegate: Look around" in cell.text and "Preview" not in cell.text
    assert "Preview data/birds.csv" in cell.html


def test_log_sent_and_resume(kernel, model):
    model.add(Call("list_files"), "Two files.")
    kernel.run("%agent count the files")
    log = kernel.run("%agent_log").text
    assert "1. count the files" in log and "✓ List files" in log and "2 requests" in log
    sent = kernel.run("%agent_log --sent").text
    assert "count the files" in sent and "data/birds.csv" in sent and "create_dataset" in sent
    assert "Two files." not in sent  # it came back, and was never sent

    kernel.run("%reload_ext jupyter_agent")
    assert "no turns" in kernel.run("%agent_log").text
    assert "Two files." in kernel.run("%agent --resume").text
    model.add("Yes.")
    kernel.run("%agent sure?")
    assert "count the files" in model.requests[-1].text


def test_config_shows_and_sets(kernel, model):
    assert "max_steps" in kernel.run("%agent_config").text
    assert kernel.run("%agent_config mode=readonly").text == "mode  readonly"
    model.add(Call("write_file", path="a.txt", content=""), "I may not.")
    assert "readonly" in kernel.run("%agent write").text
    kernel.run("%agent_config mode=default")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("%agent", "needs a prompt"),
        ("%agent --new --resume hi", "not both"),
        ("%agent see @file:data/bird.csv", "data/birds.csv"),
        ("%agent_config shaer=schema", "Did you mean 'share'"),
        ("%agent_show @flie:a", "Did you mean '@file:'"),
        ("%agent_show @var:absent", "no variable `absent`"),
        (f"%agent_show {SECRET}", "no file `[redacted]`"),
    ],
)
def test_a_mistake_gets_one_line(kernel, code, said):
    [line] = kernel.run(code, fails=True).error["traceback"]
    assert said in line and "\n" not in line


def test_show_files_variables_and_templates(kernel):
    def show(what):
        return kernel.run(f"%agent_show {what}", person=False)

    kernel.run("import pandas as pd; path = 'data/birds.csv'; frame = pd.read_csv('birds.csv')")
    assert "3 rows · 3 columns · utf-8 · comma-separated" in show("@file:$path").text
    assert "9007199254740993" in show("@var:frame").text
    assert "<h1>Notes</h1>\n<p>The key is [redacted]." in show('@file:"my notes/a b.md"').html
    assert 'href="../my%20notes/a%20b.md"' in show('"my notes"').html
    assert "python" in show("@container:host").text


def test_ipythons_own_script_magics_still_work(kernel):
    kernel.run("program = 'bash'")
    assert kernel.run("%%script $program\necho one").text == "one"
    assert kernel.run("%%bash\necho two").text == "two"
    assert kernel.run("%%script false --no-raise-error\n%agent skipped?").text == ""
    kernel.run("%unload_ext jupyter_agent")
    assert kernel.run("%%script bash\necho three").text == "three"
    assert kernel.value("get_ipython().find_line_magic('agent')") == "None"
    kernel.run("%load_ext jupyter_agent")


def test_a_tables_warning_is_settled_by_the_line_that_it_offers(shared, kernel):
    (shared[0] / "odd ones").mkdir()
    (shared[0] / "odd ones/it's 1.csv").write_text("day;a = b\n03/04/2025;1,3\n05/06/2025;2\n")
    shown = kernel.run("""%agent_show "odd ones/it's 1.csv" """, person=False).text
    lines = [line for line in shown.splitlines() if line.startswith("%agent_show")]
    assert len(lines) == 4
    kernel.run(f"{lines[0]} --save", person=False)
    assert "Column" not in kernel.run(f"{lines[2]} --into t", person=False).text
    assert kernel.value("t['day'][0].month, t['a = b'][0]") == "(4, '1,3')"
    assert "Removed 1 correction" in kernel.run(f"{lines[2]} --forget", person=False).text
    assert (
        "are for a file" in kernel.run("%agent_show @var:t --dayfirst", fails=True).error["evalue"]
    )


def test_a_long_folder_says_how_to_see_the_rest(shared, kernel):
    (shared[0] / "many").mkdir()
    for number in range(25):
        (shared[0] / f"many/{number:02}.csv").touch()
    line = kernel.run("%agent_show many").text.partition("For more: ")[2]
    rest = kernel.run(line).text
    assert "21 to 25 of 25 files" in rest and "many/24.csv" in rest and "For more" not in rest


def test_a_question_in_the_cell_that_loads_the_magics(kernel, model):
    kernel.run("%unload_ext jupyter_agent")
    model.add("First.", "Second.")
    cell = kernel.run("%load_ext jupyter_agent\n%agent what's {x} in it?\na = %agent why is it?")
    assert kernel.value("a.text") == "'Second.'"
    assert "what's {x} in it?" in model.requests[-2].prompt
    assert "why is it?" in model.requests[-1].prompt and "Second." in cell.text
    assert "not found" in kernel.run("it?").text


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("%agent see @fi", ["%agent see @file:"]),
        ("%agent see @file:da", ["%agent see @file:data/"]),
        ("%%agent\nsee (@file:data/b", ["%%agent\nsee (@file:data/birds.csv"]),
        ("%agent_show @file:my", ['%agent_show @file:"my notes/']),
        ('%agent_show @file:"my notes/', ['%agent_show @file:"my notes/a b.md"']),
        ("%agent see @file:data/pr", []),  # and not `print`
        ("%agent @container:h", ["%agent @container:host"]),
        ("%agent @var:unusual", ["%agent @var:unusual_name"]),
        ("%agent --into r --fr", ["%agent --into r --fresh"]),
        ("%%script --name a --type s", ["%%script --name a --type shell"]),
        ("%agent_config share=sc", ["%agent_config share=schema"]),
        ("%agent --new /zeb", ["%agent --new /zebra-counts"]),
    ],
)
def test_tab_completes(shared, typed, offered):
    root, _, kernel = shared
    skill = root / "analysis/skills/zebra-counts"
    skill.mkdir(parents=True, exist_ok=True)
    (skill / "SKILL.md").write_text("---\nname: zebra-counts\ndescription: Count.\n---\nCount.")
    kernel.run("unusual_name = 1")
    assert kernel.complete(typed) == offered


def test_without_a_key_it_says_what_to_do(root):
    with Kernel(root) as kernel:
        [line] = kernel.run("%agent hello", fails=True).error["traceback"]
    assert "ANTHROPIC_API_KEY" in line and "demo" in line


def test_without_a_page_it_reads_what_ran_and_shows_the_code_of_an_edit(kernel, model):
    plot = "import matplotlib.pyplot as plt\nprint('drawn')\nplt.plot([1, 2]);"
    kernel.run(plot, cell_id="plot")
    kernel.run("1", cell_id="sum")
    kernel.run("import json\njson.loads('{')", cell_id="sum", fails=True)
    model.add(
        Call("read_cells", cells=["plot", "sum"]),
        Call("edit_cell", cell="sum", code="json.loads('{}')"),
        "Close the brace.",
    )

    cell = kernel.run("%agent mend it", answers=["y"])

    assert "The cell sum failed" in str(model.requests[-3].body["messages"])
    drawn, failed = model.requests[-2].results[0]["cells"]
    assert drawn["output"] == "drawn\n[a figure]" and "'image'" in str(model.requests[-2].body)
    assert "json.loads('{')" in failed["traceback"] and "JSONDecodeError" in failed["traceback"]
    assert model.requests[-1].results[0]["changed"] is False
    assert cell.text.endswith("json.loads('{}')") and "New code, to copy into cell [" in cell.text


def test_a_finished_turn_has_its_answer_first_and_only_the_last_results(kernel, model):
    def count(rows):
        code = f"import pandas as pd\npd.DataFrame({{'n': [{rows}]}})"
        return Call("analyze", name="count", code=code)

    model.add(count(111), count(222), "There are 222, or 987.")

    cell = kernel.run("print('before')\n%agent count them", answers=["a"])

    shown, _, folded = cell.html.partition('<details class="ja-steps">')
    assert cell.text.startswith("before")
    assert shown.index("No result holds") < shown.index("There are") < shown.index(">222</td>")
    assert ">111</td>" in folded and ">111</td>" not in shown and "2 steps" in folded


def test_a_long_dataset_is_shown_a_page_at_a_time(shared, kernel):
    folder = shared[0] / "analysis/datasets/many"
    folder.mkdir(parents=True)
    files = [{"file_id": f"f{n}.csv", "name": f"f{n}.csv"} for n in range(21)]
    (folder / "dataset.json").write_text(json.dumps({"name": "many", "files": files}))

    following = kernel.run("%agent_show @dataset:many").text.rpartition("For more: ")[2].strip()

    assert "f20.csv" in kernel.run(following).text
