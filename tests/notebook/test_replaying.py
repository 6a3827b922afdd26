"""Replays, checked numbers and `%agent_freeze`, as a notebook shows them."""

import re
from urllib.parse import unquote

import pytest

from jupyter_agent.testing import Call, ScriptedModel
from support.kernels import Kernel
from support.recordings import ON_HOST

BIRDS = "species,mass\nAdelie,3700\nAdelie,3800\nGentoo,5076.4\n"
MEANS = """\
import csv, json, statistics

params = json.load(open("params.json"))
rows = list(csv.DictReader(open(params["birds"]["path"])))
by = params["birds"]["group"]
with open("output/means.csv", "w") as file:
    print("group,mass", file=file)
    for group in sorted({row[by] for row in rows}):
        mean = statistics.mean(float(row["mass"]) for row in rows if row[by] == group)
        print(group, round(mean, params["digits"]), sep=",", file=file)
print(repr(params["title"]))
"""
TITLE = 'Bob\'s "birds"\n007'
PROMPT = "%agent heaviest in @file:$path?"
ANSWER = "Gentoo, at 5,076 g, ahead by 9999 g."


def analysis(name, node_name=""):
    inputs = [
        {"name": "birds", "type": "table", "columns": [{"name": "group"}]},
        {"name": "digits", "type": "integer", "default": 1},
        {"name": "title", "type": "text"},
    ]
    outputs = [{"name": "means", "path": "means.csv"}]
    values = {"birds": {"file": "@file:$path", "group": "species"}, "title": TITLE}
    script = {"script_type": "python", "inputs": inputs, "outputs": outputs, "content": MEANS}
    return (
        Call("create_script", name=name, **script),
        Call("create_script_analysis", script_id=name, node_name=node_name, request_param=values),
        ANSWER,
    )


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / "jupyter-agent.toml").write_text(ON_HOST)
    (root / "birds.csv").write_text(BIRDS)
    (root / "other.csv").write_text("species,mass\nEmperor,23000\n")
    env = {
        "JUPYTER_AGENT_HOME": str(tmp_path_factory.mktemp("home")),
        "JUPYTER_AGENT_ALLOW": "write,analysis_node,unisolated",
    }
    with ScriptedModel() as model, Kernel(root, env | model.environ) as kernel:
        yield root, model, kernel


@pytest.fixture
def model(shared):
    yield shared[1]
    assert not shared[1].rejections and not shared[1].remaining


@pytest.fixture
def kernel(shared):
    shared[2].run("%agent --new\npath = 'birds.csv'")
    return shared[2]


def test_numbers_are_marked_and_the_same_cell_replays(shared, kernel, model):
    model.add(*analysis("means"))
    live = kernel.run(PROMPT, cell_id="a")
    asked = len(model.requests)
    again = kernel.run(PROMPT, cell_id="a")
    assert len(model.requests) == asked and "1 turn " in kernel.run("%agent_log").text
    assert "--fresh" in again.text and "no model was asked" in again.text
    assert "replayed" not in live.text
    for cell in (live, again):
        assert re.findall("<mark[^>]*>([^<]*)", cell.html) == ["9999"]
        assert cell.text.count(ANSWER) == 1 and "No result holds this number: 9999" in cell.text
        [href] = re.findall('href="([^"]*)"[^>]*>5,076<', cell.html)
        assert (shared[0] / unquote(href)).is_file()

    kernel.run("%agent_config replay=only\npath = 'other.csv'")
    changed = kernel.run(PROMPT, cell_id="a")
    kernel.run("%agent_config replay=auto")
    assert "23000" in changed.text and "Gentoo" not in changed.html


def test_each_prompt_has_its_place_and_fresh_asks_again(kernel, model):
    model.add("One.", "Two.", "Three.", "Anew.")
    both = "%agent say one\n%agent and then?"
    kernel.run(both, cell_id="a")
    assert "Two." in kernel.run(both, cell_id="a", person=False).text
    assert "Three." in kernel.run("%agent and then?", cell_id="b").text
    assert "Anew." in kernel.run("%agent --fresh and then?", cell_id="b").text
    assert "3 turns" in kernel.run("%agent_log").text


@pytest.mark.parametrize(
    ("name", "node_name", "magics"),
    [("frozen", "", ["%%script"]), ("apart", "its-node", ["%%script", "%agent_run"])],
)
def test_frozen_cells_do_the_same_with_no_model(kernel, model, name, node_name, magics):
    model.add(*analysis(name, node_name))
    kernel.run(f"%agent {name} means of @file:$path")
    *earlier, last = cells = kernel.run("%agent_freeze").inserted
    assert [cell.split()[0] for cell in cells] == magics and MEANS.strip() in cells[0]

    kernel.run("path = 'other.csv'")
    for cell in earlier:
        kernel.run(cell)
    shown = kernel.run(last).text
    assert "Emperor  23000" in shown and repr(TITLE) in shown


@pytest.mark.parametrize("name", ["saved", "analyzed"])
def test_a_frozen_cell_that_is_run_unchanged_is_no_edit(kernel, model, name):
    inputs = {"birds": "@file:$path", "least": 3750, "title": "Heavy", "kinds": ["a", "b"]}
    analyzed = Call("analyze", name=name, code="birds[birds.mass > least]", inputs=inputs), "Two."
    model.add(*(analysis(name) if name == "saved" else analyzed))
    prompt = f"%agent the {name} birds of @file:$path"
    kernel.run(prompt, cell_id="a")
    for cell in kernel.run("%agent_freeze").inserted:
        kernel.run(cell)
    again = kernel.run(prompt, cell_id="a").text
    assert "no model was asked" in again and not re.search("was edited|turn changed", again)


def test_freeze_takes_its_line_out_of_a_cell_that_holds_more(kernel, model):
    model.add(Call("run_python", code="n = 4"), "Set.")
    kernel.run("%agent set four")
    assert kernel.run("# Keep this.\n%agent_freeze").inserted == ["# Keep this.", "n = 4"]


def test_frozen_cells_bind_what_the_prompt_bound(kernel, model):
    model.add(*analysis("bound", "bound-node"))
    kernel.run("%agent --into means bind the means of @file:$path")
    frozen = kernel.run("%agent_freeze")
    assert "Delete the %agent cell" in frozen.text
    for cell in ["del means; path = 'other.csv'", *frozen.inserted]:
        kernel.run(cell)
    assert "Emperor" in kernel.value("means.files['means'].read_text()")


def test_an_output_is_shown_once_and_named_without_its_run(kernel, model):
    def preview(asked):
        return Call("read_file_by_id", file_id=asked.results[0]["outputs"][0]["path"])

    model.add(*analysis("once")[:2], preview, "Seen.")
    shown = kernel.run("%agent look at the means of @file:$path").text
    assert "✓ Preview once/means.csv" in shown and shown.count("5076.4") == 1


def test_a_report_on_other_results_is_warned_of_once(kernel, model):
    report = Call("save_report", title="Told", items=[{"name": "M", "analysis_node_id": "told"}])
    text = Call("write_file", path="analysis/reports/told/output.md", content="Gentoo leads.")
    model.add(*analysis("told")[:2], report, text, "Written.")
    kernel.run("%agent report on @file:$path", cell_id="a")
    kernel.run("path = 'other.csv'\n%agent_config replay=only")
    shown = kernel.run("%agent report on @file:$path", cell_id="a").text
    kernel.run("%agent_config replay=auto")
    assert re.findall("Warning: (.*) was written for", shown) == ["The report `told`"]


def test_a_turn_that_only_wrote_asks_for_no_new_answer(kernel, model):
    model.add(*analysis("summed"))
    kernel.run("%agent sum up @file:$path", cell_id="a")
    model.add(Call("write_file", path="summary.md", content="Gentoo leads."), "Written.")
    kernel.run("%agent write that down", cell_id="b", answers=["y"])
    model.add("Emperor.")
    kernel.run("path = 'other.csv'")
    kernel.run("%agent sum up @file:$path", cell_id="a")
    asked = len(model.requests)
    assert "ask with --fresh" in kernel.run("%agent write that down", cell_id="b").text
    assert len(model.requests) == asked


def test_a_frozen_path_into_a_run_follows_its_node(kernel, model):
    def load(asked):
        return Call(
            "run_python", code=f"text = open({asked.results[0]['outputs'][0]['path']!r}).read()"
        )

    model.add(*analysis("loaded")[:2], load, "Loaded.")
    kernel.run("%agent load the means of @file:$path")
    for cell in ["path = 'other.csv'", *kernel.run("%agent_freeze").inserted]:
        kernel.run(cell)
    assert "Emperor" in kernel.value("text")


def test_freeze_keeps_python_and_names_what_it_leaves_out(kernel, model):
    assert "no finished turn" in kernel.run("%agent_freeze", fails=True).error["evalue"]
    model.add(Call("create_dataset", name="rings"), Call("run_python", code="n = 3"), "Set.")
    kernel.run("%agent set things up")
    cell = kernel.run("%agent_freeze")
    assert cell.inserted == ["n = 3"] and "Not repeated: the call of create_dataset" in cell.text


def test_a_replay_that_stops_gives_its_advice_once(kernel, model):
    model.add("It has birds.")
    kernel.run("%agent guess what is in @file:$path", cell_id="a")
    kernel.run("path = 'other.csv'")
    stopped = kernel.run(
        "%agent guess what is in @file:$path", cell_id="a", person=False, fails=True
    )
    assert stopped.error["evalue"].count("--fresh") == 1


def test_a_progress_line_is_not_taken_for_what_run_python_printed(kernel, model):
    # The step's line is held back for this long, so it is due while the code sleeps.
    pause = "__import__('sys').modules['jupyter_agent.notebook.output'].SECONDS_BETWEEN_FRAMES"
    usual = kernel.value(pause)
    kernel.run(f"{pause} = 0.5")
    model.add(Call("run_python", code="__import__('time').sleep(0.7); print('made')"), "Done.")
    cell = kernel.run("%agent --into made make a variable")
    kernel.run(f"{pause} = {usual}")
    assert kernel.value("made.calls[0].result['output']") == repr("made\n")
    assert any("● Run Python" in frame["text/plain"] for frame in cell.frames)
