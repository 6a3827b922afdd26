"""Approvals and questions, inside a running cell and in the panel."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from jupyter_agent.testing import Call
from support.browser import button
from support.penguin_turn import PROMPT, analysis
from support.services import require
from support.waiting import eventually

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "notebooks"
VERSION = "import ipykernel; print('ipykernel', ipykernel.version_info[0])"


@pytest.fixture(params=[7, 6], ids="ipykernel{}".format)
def ipykernel(request, server, model):
    if request.param == 6:
        folder = os.environ.get("TEST_IPYKERNEL6")
        require(folder, "TEST_IPYKERNEL6 is not set: see .ci/run")
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        server.give_kernels(model.environ | {"PYTHONPATH": path})
    return request.param


def write(name):
    return Call("write_file", path=name, content=f"This is {name}\n")


def test_approve_and_deny_during_run_all_keep_the_order_of_cells(lab, model, root, ipykernel):
    model.add(write("a.txt"), "Wrote a.", write("b.txt"), "Left b alone.")
    lab.notebook(
        lab.path,
        f"{VERSION}; import os; seen = []",
        "%agent write a",
        "seen.append(os.path.exists('../a.txt'))",
        "%agent write b",
        "print(seen + [os.path.exists('../b.txt')])",
    ).run_all()

    expect(lab.output(1)).to_contain_text(f"ipykernel {ipykernel}")
    expect(lab.output(2).locator(".ja-w-card")).to_contain_text("This is a.txt")
    expect(lab.cell(3).locator(".jp-InputPrompt")).to_have_text("[*]:")
    assert not (root / "a.txt").exists()
    button(lab.output(2), "Approve").click()
    lab.output(4).get_by_label("Reason to deny").fill("b is not wanted")
    button(lab.output(4), "Deny").click()

    expect(lab.output(5)).to_contain_text("[True, False]")
    assert "b is not wanted" in model.requests[-1].results[0]["error"]
    assert [cell.execution_count for cell in lab.save().cells[:6]] == [1, 2, 3, 4, 5, 6]
    expect(lab.page.locator(".ja-w-card")).to_have_count(0)


def test_interrupt_while_waiting_ends_the_turn_and_the_queue(lab, model, root, ipykernel):
    model.add(write("a.txt"), "Still here.")
    lab.notebook(lab.path, VERSION, "%agent write a", "print('queued')", "%agent hello").run_all()
    expect(lab.output(1)).to_contain_text(f"ipykernel {ipykernel}")
    expect(button(lab.output(2), "Approve")).to_be_visible()

    lab.command("notebook:interrupt-kernel")

    expect(lab.page.locator(".ja-w-card")).to_have_count(0)
    expect(lab.cell(4).locator(".jp-InputPrompt")).to_have_text("[ ]:")
    expect(lab.output(3)).to_have_text("")
    assert lab.server.api("GET", "requests")[1] == {"requests": []}
    assert not (root / "a.txt").exists()
    lab.cell(4).locator(".cm-content").click()
    lab.page.keyboard.press("Control+Enter")
    expect(lab.output(4)).to_contain_text("Still here.")


def test_after_a_reload_the_panel_answers_and_shows_the_result(lab, model, root, ipykernel):
    model.add(*analysis())
    lab.notebook(lab.path, PROMPT).run_all()
    expect(button(lab.output(1), "Approve")).to_be_visible()
    lab.save()

    lab.reload()

    expect(lab.output(1)).to_contain_text("answer it in the Agent panel")
    expect(lab.page.locator(".lm-TabBar-tab[data-waiting='1']")).to_be_visible()
    lab.page.locator(".jp-toast-button", has_text="Show").click()
    request = lab.panel.locator(".ja-p-request")
    expect(request).to_contain_text('groupby("species")')
    lab.screenshots("panel-approval")
    first = request.get_attribute("aria-label")
    button(request, "Approve").click()
    # The next one is asked of a page that never saw the cell start.
    expect(request).not_to_have_attribute("aria-label", first)
    button(request, "Approve").click()

    expect(lab.panel.locator(".ja-p-answer")).to_contain_text("Gentoo penguins are the heaviest")
    figure = lab.panel.get_by_role("img", name="means.png")
    eventually(lambda: figure.evaluate("image => image.naturalWidth"), "The figure")
    expect(lab.output(1)).not_to_contain_text("Loading widget")
    lab.screenshots("panel-result")
    button(lab.panel, "means.csv").click()
    expect(lab.page.locator(".jp-CSVViewer")).to_be_visible()


def test_the_quickstart_asks_and_replays_with_no_key(lab, server, root):
    shutil.copytree(EXAMPLES, root, dirs_exist_ok=True)
    server.give_kernels({})
    lab.open(f"{root.relative_to(server.root)}/quickstart.ipynb").run_all()
    notebook = lab.page.locator(".jp-Notebook")

    for asked in ("Create the script", "Runs "):
        button(notebook.locator(".ja-w-card", has_text=asked), "Approve").click()

    expect(notebook.locator(".ja-prose")).to_contain_text("Gentoo")
    expect(notebook).to_contain_text("Name: body_mass_g")  # the check against pandas
    lab.screenshots("quickstart")


def test_allowing_for_the_conversation_saves_asking_again(lab, model, root):
    model.add(Call("create_dataset", name="one"), Call("create_dataset", name="two"), "Made both.")
    lab.notebook(lab.path, "%agent make two datasets").run_all()

    button(lab.output(1), "Allow for this conversation").click()

    expect(lab.output(1)).to_contain_text("Made both.")
    assert sorted(each.name for each in root.glob("analysis/datasets/*")) == ["one", "two"]


def test_the_keyboard_alone_approves_and_denies(lab, model, root):
    (root / "b.txt").write_text("This was b.txt\nand more\n")
    model.add(write("a.txt"), write("b.txt"), "Done.")
    lab.notebook(lab.path, "%agent write both").run_all()
    keyboard, card = lab.page.keyboard, lab.page.locator(".ja-w-card")

    expect(button(card, "Approve")).to_be_visible()
    expect(button(card, "Approve")).not_to_be_focused()
    keyboard.press("Alt+Shift+A")
    expect(button(card, "Approve")).to_be_focused()
    keyboard.press("Enter")
    expect(card).to_contain_text("-This was b.txt")
    expect(button(card, "Approve")).to_be_visible()
    lab.screenshots("approval-diff")
    keyboard.press("Alt+Shift+A")
    expect(button(card, "Approve")).to_be_focused()
    keyboard.press("Tab")
    keyboard.type("a bad idea, dd")  # keys that add and delete cells in command mode
    keyboard.press("Enter")

    expect(lab.output(1)).to_contain_text("Done.")
    assert (root / "a.txt").exists()
    assert "a bad idea, dd" in model.requests[-1].results[0]["error"]
    assert len(lab.sources()) == 2


def test_a_question_takes_options_or_words(lab, model):
    options = ["Adelie", "<b>Gentoo</b>", "Chinstrap"]
    model.add(
        Call("ask_user", question="Which species?", options=options, multiple=True),
        Call("ask_user", question="What title?"),
        "Thanks.",
    )
    lab.notebook(lab.path, "%agent ask me").run_all()
    card = lab.page.locator(".ja-w-card")

    button(card, "Answer").click()
    expect(card.get_by_role("alert")).to_have_text("Choose an option, or type an answer.")
    card.get_by_label("<b>Gentoo</b>").check()
    card.get_by_label("Adelie").check()
    lab.screenshots("question")
    button(card, "Answer").click()
    card.get_by_label("Your answer").fill("企鹅")
    card.get_by_label("Your answer").press("Enter")

    expect(lab.output(1)).to_contain_text("Thanks.")
    chosen, typed = (str(request.results[0]) for request in model.requests[1:])
    assert "Adelie" in chosen and "<b>Gentoo</b>" in chosen and "Chinstrap" not in chosen
    assert "企鹅" in typed


def test_input_takes_over_where_the_page_lacks_the_extension(lab, model, root):
    model.add(write("a.txt"), "Wrote a.")
    lab.page.route("**/extensions/jupyter-agent/**", lambda route: route.abort())
    lab.notebook(lab.path, "%agent write a").run_all()

    field = lab.output(1).locator(".jp-Stdin-input")
    expect(field).to_be_visible()
    expect(lab.output(1)).to_contain_text("This is a.txt")
    field.fill("y")
    field.press("Enter")

    expect(lab.output(1)).to_contain_text("Wrote a.")
    assert (root / "a.txt").exists()
    lab.errors.clear()
