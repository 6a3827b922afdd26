"""The agent reads the notebook on the screen, and mends its cells."""

import json
import re

import pytest
from playwright.sync_api import expect

from jupyter_agent.testing import Call
from support.browser import LOAD, Lab, button

pytestmark = pytest.mark.slow

SALES = 'sales = {"price": [30, 42], "costs": [12, 20]}'
BROKEN = 'margin = sum(sales["price"]) - sum(sales["cost"])\nprint("margin", margin)'
MENDED = BROKEN.replace('"cost"', '"costs"')


def test_a_failed_cell_is_mended_run_and_undone(lab, model):
    model.add(
        Call("edit_cell", cell="c1", code=MENDED),
        Call("insert_cell", code="## Margins", cell_type="markdown", after="c0"),
        "The column is called `costs`.",
    )
    lab.write(lab.path, BROKEN, first=SALES)  # No cell loads the magics.
    lab.open(lab.path).run_all()
    expect(button(lab.cell(1), "Fix with agent")).to_be_visible()
    lab.screenshots("failed-cell")

    button(lab.cell(1), "Fix with agent").click()

    card = lab.card(3)
    expect(card).to_contain_text('+margin = sum(sales["price"]) - sum(sales["costs"])')
    expect(card).to_contain_text("A cell is not isolated")
    assert lab.sources() == [LOAD, SALES, BROKEN, "%agent Fix the error in cell c1, above."]
    state = json.dumps(model.requests[0].body["messages"])
    assert "The cell c1 failed" in state and "----> 1 margin" in state and "\\u001b" not in state
    lab.screenshots("edit-card")
    button(card, "Accept and run").click()
    expect(card).to_contain_text("Insert a Markdown cell")
    assert lab.sources()[2] == MENDED
    expect(lab.output(2)).to_contain_text("KeyError")  # It waits for the turn's end.
    button(card, "Accept").click()

    expect(lab.output(3)).to_have_text("margin 40")
    expect(lab.cell(2).get_by_role("heading", name="Margins")).to_be_visible()
    expect(lab.cell(4)).to_contain_text("The agent changed 2 cells.")
    expect(button(lab.page, "Fix with agent")).to_have_count(0)
    lab.screenshots("mended")
    button(lab.cell(4), "Undo").click()

    assert lab.sources()[1:3] == [SALES, BROKEN]
    expect(lab.output(2)).to_contain_text("KeyError")
    expect(button(lab.cell(2), "Fix with agent")).to_be_visible()

    lab.run(3)

    expect(lab.output(3)).to_contain_text("A replay changes no cell")
    assert lab.sources()[1:3] == [SALES, BROKEN] and len(model.requests) == 3


def test_it_reads_unsaved_edits_and_figures_of_the_tab_that_asked(lab, model, browser):
    plot = "import matplotlib.pyplot as plt\nprint('drawn')\nplt.plot([1, 2]);"
    model.add(
        Call("read_cells", cells=["c1", "c2"]),
        Call("insert_cell", code="added = 1"),
        "It draws a line.",
    )
    lab.notebook(lab.path, plot, "x = 1").run_all()
    expect(lab.output(1).locator("img")).to_be_visible()
    other = Lab(browser, lab.server).open(lab.path)
    lab.cell(2).locator(".cm-content").fill("x = 'unsaved'")

    lab.cell(1).locator(".jp-InputPrompt").click(button="right")
    lab.page.get_by_role("menuitem", name="Explain with agent").click()
    button(other.show_panel(), "Accept").click()

    expect(lab.output(2)).to_contain_text("It draws a line.")
    drawn, unsaved = model.requests[1].results[0]["cells"]
    assert drawn["output"] == "drawn\n[a figure]"
    assert (unsaved["source"], unsaved["status"]) == ("x = 'unsaved'", "edited since it ran")
    assert '"type": "image"' in json.dumps(model.requests[1].body)
    assert lab.sources()[2:4] == ["%agent Explain cell c1, above.", "added = 1"]
    assert other.sources() == [LOAD, plot, "x = 1"]
    other.page.close()

    lab.cell(3).locator(".jp-InputPrompt").click()
    lab.command("notebook:undo-cell-action")
    assert "added = 1" not in lab.sources()


def test_an_edit_never_takes_what_the_person_typed_or_what_is_queued(lab, model):
    edits = [Call("edit_cell", cell=cell, code="x = 2") for cell in ("c3", "c1", "c1")]
    model.add(*edits[:2], Call("read_cells", cells=["c1"]), edits[2], "Done.")
    lab.notebook(lab.path, "x = 1", "%agent make it two", "x = 0").run_all()
    card, editor = lab.card(2), lab.cell(1).locator(".cm-content")
    expect(card).to_contain_text("-x = 1")
    assert "waiting to run" in model.requests[1].results[0]["error"]

    editor.fill("x = 'mine'")
    button(card, "Accept").click()

    expect(card).to_contain_text("-x = 'mine'")
    assert "changed meanwhile" in model.requests[2].results[0]["error"]
    lab.save()
    lab.reload()  # The page that takes over makes the edit.
    lab.wait_for_connection()
    button(card, "Accept").click()
    expect(lab.output(2)).to_contain_text("Done.")
    assert lab.sources()[1] == "x = 2"

    editor.click()
    lab.page.keyboard.press("Control+z")
    expect(editor).to_have_text("x = 'mine'")


def test_an_edit_is_not_reported_once_its_notebook_is_closed(lab, model):
    model.add(Call("edit_cell", cell="c1", code="x = 2"), "Done.")
    lab.notebook(lab.path, "x = 1", "%agent make it two").run_all()
    expect(lab.card(2)).to_be_visible()
    lab.save()
    lab.command("application:close")

    button(lab.show_panel(), "Accept").click()

    expect(lab.panel).to_contain_text("Done.")
    assert "no longer open" in model.requests[-1].results[0]["error"]


def test_a_conversation_belongs_to_its_notebook(lab, model):
    model.add("About apples.", "About plums.", "About pears.")
    other = lab.path.replace("analysis", "other")
    lab.write(other, "%agent pears?")
    lab.notebook(lab.path, "%agent apples?", "%agent --new plums?").run_all()
    expect(lab.output(2)).to_contain_text("About plums.")
    lab.switch_to(other).run_all()
    expect(lab.output(1)).to_contain_text("About pears.")
    renamed = lab.path.replace("analysis", "fruit")
    lab.switch_to(lab.path).page.evaluate(
        "jupyterapp.shell.currentWidget.context.rename('fruit.ipynb')"
    )

    lab.switch_to(renamed).cell(1).locator(".cm-content").fill("%agent --resume")
    lab.run(1)
    expect(lab.output(1)).to_contain_text("About plums.")

    panel = lab.show_panel()
    expect(panel.locator(".ja-p-section").first.locator(".ja-p-main")).to_have_text(
        [re.compile(each) for each in ("pears.*other.ipynb", "plums", "apples.*analysis")]
    )
    panel.get_by_role("button", name="apples?").click()
    button(panel, "Resume").last.click()
    expect(lab.cell(2).locator(".cm-content")).to_be_focused()
    lab.page.keyboard.press("Control+Enter")
    expect(lab.output(2)).to_contain_text("About apples.")
