"""What a cell shows: previews, forms, live runs, and what is left of them in a saved notebook."""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect

from jupyter_agent.testing import Call
from support.browser import button
from support.penguin_turn import PROMPT, analysis
from support.waiting import eventually

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=window.pwned=1>"
FORM_INPUTS = [
    {
        "name": "data",
        "type": "table",
        "label": "Measurements",
        "columns": [{"name": "group", "label": "Group by"}, {"name": "value", "label": "Average"}],
    },
    {"name": "digits", "type": "integer", "label": "Decimals", "default": 0, "min": 0, "max": 6},
    {"name": "order", "type": "select", "options": ["up", "down"], "default": "up"},
    {"name": "counts", "type": "boolean", "default": False, "description": "Also count the rows"},
    {"name": "title", "type": "string", "required": False},
]
FORM_CODE = """\
import json
import pandas as pd

params = json.load(open("params.json"))
data = params["data"]
means = pd.read_csv(data["path"]).groupby(data["group"])[data["value"]].mean()
means.round(params["digits"]).to_csv("output/means.csv")
"""


@pytest.fixture
def make_script(call):
    return lambda name, **given: call("create_script", name=name, script_type="python", **given)


@pytest.fixture
def outside():
    """A server at another origin, which records what is asked of it."""

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        def log_message(self, *_):
            pass

    asked = []
    with HTTPServer(("127.0.0.1", 0), Recorder) as listener:
        threading.Thread(target=listener.serve_forever).start()
        yield f"http://127.0.0.1:{listener.server_port}", asked
        listener.shutdown()


def test_a_warning_is_settled_by_a_click_in_a_narrow_window(lab, root):
    rows = "".join(
        f"03/04/2025;{number % 3 + 1},{number % 2 + 5};Köln\n4/5/2025;2;Bonn\n"
        for number in range(9)
    )
    (root / "data" / "may.csv").write_text(f"day;ticked;town\n{rows}")
    lab.notebook(lab.path, "%agent_show @file:data/may.csv").run_all()
    lab.page.set_viewport_size({"width": 520, "height": 1000})
    preview = lab.output(1).locator(".ja-w-preview")
    preview.get_by_role("button", name="Day first").click()
    expect(preview.locator("tbody tr").first).to_contain_text("2025-04-03")
    assert preview.get_by_text("Rows 1 to 10 of 18").bounding_box()["height"] < 25
    lab.screenshots("preview-remedies")
    preview.get_by_role("button", name="Save for").click()
    expect(preview).to_contain_text("corrections saved for data/may.csv")
    (root / "analysis/table-corrections.json").unlink()


def test_the_preview_pages_and_summarises(lab, root):
    rows = "".join(f"{number};{number % 7},5\n" for number in range(1, 2501))
    (root / "data" / "long.csv").write_text(f"id;size\n{rows}")
    book = openpyxl.Workbook()
    book.active.title = "North"
    for sheet in (book.active, book.create_sheet("South")):
        sheet.append([f"Sales of the {sheet.title}"])
        sheet.append([])
        sheet.append(["shop", "sold", "open"])
        for number in range(3):
            sheet.append([f"{sheet.title} {number}", 10.5 * number, number > 0])
    book.save(root / "data" / "sales.xlsx")
    files = ("penguins.csv", "sales.xlsx", "long.csv")
    lab.notebook(lab.path, *(f"%agent_show @file:data/{name}" for name in files)).run_all()
    penguins, sales, long = (lab.output(n).locator(".ja-w-preview") for n in (1, 2, 3))

    expect(long).to_contain_text("semicolon-separated")
    expect(long).to_contain_text("from a sample: the first 1,000 rows")
    expect(penguins).to_contain_text("Rows 1 to 10 of 344")
    penguins.get_by_title("Next rows").click()
    expect(penguins).to_contain_text("Rows 11 to 20 of 344")
    frame = pd.read_csv(root / "data" / "penguins.csv")
    expect(penguins.locator("tbody tr").first).to_contain_text(f"{frame.bill_length_mm[10]}")
    penguins.get_by_text("from all 344 rows").click()
    mass = frame.body_mass_g
    summary = f"{mass.min():g} to {mass.max():g}, median {mass.median():g}"
    expect(penguins.get_by_text(summary)).to_be_visible()
    lab.cell(0).click()
    lab.screenshots("preview")

    expect(sales.get_by_text("South 2", exact=True)).to_be_hidden()
    sales.get_by_role("tab", name="South").click()
    expect(sales.get_by_text("South 2", exact=True)).to_be_visible()
    lab.screenshots("preview-workbook")

    lab.save()
    lab.reload()
    penguins.get_by_title("Next rows").press("Enter")
    expect(penguins).to_contain_text("Rows 21 to 30 of 344")
    lab.page.keyboard.press("Escape")
    expect(lab.cell(1)).to_be_focused()


def test_the_form_checks_runs_and_gives_its_line(lab, root, make_script):
    make_script("averages", inputs=FORM_INPUTS, content=FORM_CODE)
    lab.notebook(lab.path, "%agent_run @script:averages --form order=down", "").run_all()
    form = lab.output(1).locator(".ja-w-form")

    def field(label):
        return form.locator(".ja-w-field", has_text=label)

    field("Decimals").locator("input").fill("9")
    expect(field("Decimals").get_by_role("alert")).to_have_text("It must be at most 6.")
    button(form, "Run").click()
    expect(field("Measurements").get_by_role("alert")).to_have_text("It is required.")
    field("Measurements").locator("select").select_option("data/penguins.csv")
    form.get_by_label("Group by").select_option("species")
    expect(field("Measurements").get_by_role("alert")).to_have_text("Choose a column for Average.")
    lab.screenshots("form-wrong")
    assert not (root / "analysis" / "nodes").exists()

    form.get_by_label("Average").select_option("body_mass_g")
    field("Decimals").locator("input").fill("1")
    expect(form.get_by_role("alert")).to_have_count(0)
    button(form, "Run").click()

    expect(lab.output(1).get_by_role("cell", name="3700.7")).to_be_visible()
    expect(lab.output(1).get_by_role("link", name="script")).to_be_visible()
    lab.screenshots("form")
    line = form.locator("pre").inner_text()
    assert "digits=1" in line and "order=down" in line
    saved = json.dumps(lab.save().cells[1].outputs)
    assert "3700.7" in saved and "digits=1" in saved
    lab.cell(2).locator(".cm-content").fill(line)
    lab.page.keyboard.press("Control+Enter")
    expect(lab.output(2)).to_contain_text("cached")
    expect(lab.output(2).get_by_role("cell", name="3700.7")).to_be_visible()

    lab.save()
    lab.reload()
    field("Decimals").locator("input").fill("2")
    expect(form).to_contain_text("The results below are of the earlier values.")
    button(form, "Run").click()
    expect(lab.output(1).get_by_role("cell", name="3700.66")).to_be_visible()
    expect(form).not_to_contain_text("earlier values")
    saved = json.dumps(lab.save().cells[1].outputs)
    assert "3700.66" in saved and "digits=2" in saved and "digits=1" not in saved


def test_a_live_card_shows_the_log_and_stops_its_run(lab, root):
    loop = "for step in $(seq 600); do echo step $step; sleep 0.5; done"
    lab.notebook(lab.path, f"%%script --name count --type shell\n{loop}").run_all()
    card = lab.output(1).locator(".ja-w-run")

    expect(card).to_contain_text(re.compile(r"running · \d.*step \d", re.DOTALL))
    lab.screenshots("run")
    button(card, "Stop").click()

    expect(card).to_have_count(0)
    expect(lab.output(1)).to_contain_text("stopped")
    [run] = lab.server.api("GET", "runs", path=lab.path)[1]["runs"]
    assert run["status"] == "cancelled"


def test_a_run_from_a_form_has_a_card_too(lab, make_script):
    make_script("nap", content="import time\nprint('asleep', flush=True)\ntime.sleep(600)\n")
    lab.notebook(lab.path, "%agent_run @script:nap --form").run_all()
    output = lab.output(1)

    button(output, "Run").click()
    expect(output.locator(".ja-w-run")).to_contain_text("asleep")
    button(output, "Stop").click()

    expect(output).to_contain_text("stopped")
    expect(button(output, "Run")).to_be_enabled()


def test_a_saved_notebook_shows_everything_without_a_kernel(lab, model, root, make_script):
    make_script("averages", inputs=FORM_INPUTS, content=FORM_CODE)
    model.add(*analysis())
    lab.notebook(lab.path, PROMPT, "%agent_run @script:averages --form").run_all()
    card = lab.card(1)
    expect(card).to_contain_text("Create the script")
    lab.screenshots("approval")
    button(card, "Allow for this conversation").click()
    expect(card).to_contain_text(
        "Asking because it would save files in the project and run scripts."
    )
    lab.screenshots("approval-run")
    button(card, "Approve").click()
    expect(lab.output(2).locator(".ja-w-form")).to_be_visible()
    lab.cell(1).scroll_into_view_if_needed()
    lab.screenshots("answer")
    saved = lab.save()
    assert "vnd.jupyter.widget" not in json.dumps(saved)

    def shows_everything(page):
        expect(page.get_by_text("penguins are the heaviest")).to_be_visible()
        answer = page.get_by_text("penguins are the heaviest").bounding_box()
        assert answer["y"] < page.get_by_role("cell", name="5076").first.bounding_box()["y"]
        preview = page.get_by_text("Torgersen").first
        expect(preview).to_be_hidden()
        page.get_by_text("3 steps").click()
        expect(preview).to_be_visible()
        figure = page.locator(".jp-OutputArea-output img[src^='data:image/png']").first
        assert figure.evaluate("image => image.naturalWidth") > 100
        expect(page.locator(".ja pre", has_text="%agent_run @script:averages")).to_be_visible()
        expect(page.locator(".jupyter-widgets")).to_have_count(0)
        assert "widget" not in page.locator("body").inner_text().lower()

    lab.shut_down_kernels()
    lab.page.set_viewport_size({"width": 1280, "height": 2000})
    lab.visit()
    lab.command("application:close-all")
    lab.command("docmanager:open", path=lab.path, kernelPreference={"shouldStart": False})
    shows_everything(lab.page)
    assert lab.server.request("GET", "api/kernels")[1] == []
    lab.output(1).get_by_role("link", name="means.csv").first.click()
    expect(lab.page.locator(".jp-CSVViewer")).to_be_visible()
    lab.command("docmanager:open", path=lab.path)
    lab.output(1).locator("a[href*='main.py']:visible").first.click()
    expect(lab.page.locator(".jp-FileEditor")).to_contain_text('groupby("species")')

    export = [sys.executable, "-m", "nbconvert", "--to", "html", str(lab.file)]
    subprocess.run(export, check=True, capture_output=True)
    lab.page.goto(lab.file.with_suffix(".html").as_uri())
    shows_everything(lab.page)


def test_html_stays_text_and_an_answer_fetches_nothing(lab, model, root, outside, make_script):
    url, asked = outside
    name = f"{HOSTILE}.csv"
    (root / name).write_text(f"{HOSTILE}a,b\n{HOSTILE}cell,1\nplain,2\n")
    inputs = [{"name": "data", "type": "table", "label": HOSTILE, "columns": [{"name": "x"}]}]
    make_script("picky", inputs=inputs, content="pass")
    answer = (
        f"{HOSTILE}answer ![a]({url}/markdown.png) <img src='{url}/tag.png'> ![b][far] "
        f"$\\style{{background:url({url}/math.png)}}{{x}}$\n\n[far]: {url}/reference.png\n\n"
        f"<style>body {{ background: url({url}/style.png) }}</style>"
    )
    command = f"echo '{HOSTILE}log'; until [ -e '{root}/data/go' ]; do sleep 0.1; done"
    model.add(
        Call("read_file_by_id", file_id=name),
        Call("create_agent_analysis", name=f"{HOSTILE}node", command=command),
        answer,
    )
    form = f"%agent_run @script:picky --form 'data={name}'"
    lab.notebook(lab.path, f"%agent {HOSTILE}prompt", form).run_all()
    output, panel = lab.output(1), lab.show_panel()

    expect(output.locator(".ja-w-preview")).to_contain_text(name)
    expect(output.locator(".ja-w-preview")).to_contain_text(f"{HOSTILE}cell")
    expect(panel.locator(".ja-card")).to_contain_text(f"{HOSTILE}log")
    expect(lab.card(1)).to_contain_text(f"{HOSTILE}log")
    button(lab.card(1), "Approve").click()
    expect(output.locator(".ja-w-run")).to_contain_text(f"{HOSTILE}log")
    panel.get_by_role("button", name="node running").click()
    expect(panel.locator(".ja-p-log")).to_contain_text(f"{HOSTILE}log")
    (root / "data" / "go").touch()
    expect(output).to_contain_text(f"{HOSTILE}answer")
    expect(panel.locator(".ja-p-answer")).to_contain_text(f"{HOSTILE}answer")
    expect(panel).to_contain_text(f"{HOSTILE}prompt")
    expect(lab.output(2).locator(".ja-w-form")).to_contain_text(f"{HOSTILE}a")

    # An image that the page does ask for shows that the listener would have heard the others.
    lab.page.evaluate("url => { new Image().src = url }", f"{url}/control.png")
    eventually(lambda: asked, "The control's request")
    assert asked == ["/control.png"]
    assert lab.page.evaluate("window.pwned") is None
    expect(lab.page.locator(".jp-Notebook img, #jupyter-agent-panel img")).to_have_count(0)
