"""Approvals and questions, inside a running cell and in the panel."""

import json
import os
import re
import shutil
import signal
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
CLICK_THE_LAST_CARD = """(panel, [x, y]) => new Promise(done => {
    const look = () => {
        if (panel.querySelectorAll('.ja-card').length > 1) return requestAnimationFrame(look);
        const button = document.elementFromPoint(x, y);
        if (button.textContent !== 'Approve') throw new Error('No button is under the pointer.');
        done(button.dispatchEvent(new MouseEvent('click', { bubbles: true, detail: 1 })));
    };
    look();
})"""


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
    expect(lab.card(2)).to_contain_text("This is a.txt")
    expect(lab.cell(3).locator(".jp-InputPrompt")).to_have_text("[*]:")
    assert not (root / "a.txt").exists()
    button(lab.card(2), "Approve").click()
    lab.card(4).get_by_label("Reason to deny").fill("b is not wanted")
    button(lab.card(4), "Deny").click()

    expect(lab.output(5)).to_contain_text("[True, False]")
    assert "b is not wanted" in model.requests[-1].results[0]["error"]
    assert [cell.execution_count for cell in lab.save().cells[:6]] == [1, 2, 3, 4, 5, 6]
    expect(lab.page.locator(".ja-card")).to_have_count(0)


def test_interrupt_while_waiting_ends_the_turn_and_the_queue(lab, model, root, ipykernel):
    model.add(write("a.txt"), "Still here.")
    lab.notebook(lab.path, VERSION, "%agent write a", "print('queued')", "%agent hello").run_all()
    expect(lab.output(1)).to_contain_text(f"ipykernel {ipykernel}")
    expect(button(lab.card(2), "Approve")).to_be_visible()

    lab.command("notebook:interrupt-kernel")

    expect(lab.page.locator(".ja-card")).to_have_count(0)
    expect(lab.cell(4).locator(".jp-InputPrompt")).to_have_text("[ ]:")
    expect(lab.output(3)).to_have_text("")
    assert lab.server.api("GET", "requests")[1] == {"requests": []}
    assert not (root / "a.txt").exists()
    lab.cell(4).locator(".cm-content").click()
    lab.page.keyboard.press("Control+Enter")
    expect(lab.output(4)).to_contain_text("Still here.")


def test_after_a_reload_the_card_is_back_and_the_answer_reaches_its_cell(lab, model, ipykernel):
    model.add(*analysis())
    lab.notebook(lab.path, PROMPT).run_all()
    expect(button(lab.card(1), "Approve")).to_be_visible()
    lab.save()

    lab.reload()

    expect(lab.page.locator(".lm-TabBar-tab[data-waiting='1']")).to_be_visible()
    button(lab.card(1).filter(has_text="Create the script"), "Approve").click()
    # The next one is asked of a page that never saw the cell start.
    request = lab.show_panel().locator(".ja-card", has_text="Run the script")
    expect(request.locator("pre")).to_be_in_viewport()
    lab.screenshots("panel-approval")
    button(request, "Approve").click()

    expect(lab.panel.locator(".ja-p-answer")).to_contain_text("Gentoo penguins are the heaviest")
    expect(lab.output(1).get_by_text("penguins are the heaviest")).to_be_visible()
    figure = lab.panel.get_by_role("img", name="means.png")
    eventually(lambda: figure.evaluate("image => image.naturalWidth"), "The figure")
    assert "5076" in json.dumps(lab.save().cells[1].outputs)
    lab.screenshots("panel-result")
    button(lab.panel, "means.csv").click()
    expect(lab.page.locator(".jp-CSVViewer")).to_be_visible()


def test_one_card_saves_and_runs_and_the_answer_comes_first(lab, model):
    code = (
        'mass = penguins.groupby("species")["body_mass_g"].agg(["mean", "count"]).round()\n'
        'glue("heaviest", mass["mean"].idxmax())\n'
        'glue("grams", mass["mean"].max())\n'
        'mass["mean"].plot.barh(figsize=(5, 1.8), xlabel="Mean body mass (g)")\n'
        "mass"
    )
    inputs = {"penguins": "@file:data/penguins.csv"}
    answer = "**{{ heaviest }}** penguins are the heaviest, at {{ grams | number }} g on average."
    model.add(Call("analyze", name="mass-by-species", code=code, inputs=inputs), answer)
    lab.notebook(lab.path, PROMPT).run_all()
    expect(lab.card(1)).to_contain_text("penguins: @file:data/penguins.csv")
    lab.screenshots("approval-analyze")

    button(lab.card(1), "Approve").click()

    text = lab.output(1).get_by_text("penguins are the heaviest, at 5,076 g")
    expect(lab.output(1).get_by_text("1 step")).to_be_in_viewport()
    expect(text).to_be_in_viewport()
    assert text.bounding_box()["y"] < lab.output(1).locator("img").bounding_box()["y"]
    expect(lab.show_panel().get_by_role("img")).to_be_visible()
    lab.screenshots("answer-analyze")


def test_two_notebooks_wait_at_once_and_a_double_click_moves_one(lab, model, root):
    model.add(write("a.txt"), write("b.txt"), "Wrote a.", "Left b.")
    other = lab.path.replace("analysis", "other")
    lab.write(other, "%agent write b")
    lab.notebook(lab.path, "%agent write a").run_all()
    expect(lab.card(1)).to_contain_text("This is a.txt")
    lab.switch_to(other).run_all()

    toast = lab.page.locator(".jp-Notification-Toast-info")
    expect(toast).to_have_text(re.compile("approval in analysis.ipynb"))
    first, second = (lab.show_panel().locator(".ja-card").nth(n) for n in (0, 1))
    expect(first).to_contain_text("analysis.ipynb · write a")
    expect(second).to_contain_text("other.ipynb · write b")
    expect(button(second, "Deny")).to_be_in_viewport(ratio=1)
    lab.screenshots("two-waiting")
    expect(button(first, "Approve")).to_be_enabled()
    place = button(first, "Approve").bounding_box()
    point = (place["x"] + 5, place["y"] + 5)
    lab.page.mouse.click(*point)
    # The other card slides under the pointer, and is clicked in the very frame that shows it.
    lab.panel.evaluate(CLICK_THE_LAST_CARD, point)

    eventually((root / "a.txt").exists, "The approved file")
    eventually(lambda: len(model.requests) == 3, "The first notebook's answer")
    button(first, "Deny").click()
    expect(lab.panel.locator(".ja-card")).to_have_count(0)
    assert not (root / "b.txt").exists()


def test_a_long_card_fits_the_window_and_is_found_wherever_it_hides(lab, model, root):
    code = "".join(f"print({number})\n" for number in range(80))
    inputs = [{"name": "data", "type": "table", "columns": ["group", "amount"]}]
    model.add(Call("create_script", name="long", script_type="python", inputs=inputs, content=code))
    model.add("I will leave it.", write("a.txt"))
    lab.notebook(lab.path, "%agent write much", "%agent write a", *["1"] * 12).run_all()
    card, toast = lab.card(1), lab.page.locator(".jp-Notification-Toast-info")

    for part in (card.get_by_text("Create the script long"), button(card, "Approve")):
        expect(part).to_be_in_viewport(ratio=1)
    expect(card).to_contain_text("data: table; with the columns group, amount")
    expect(card).to_contain_text("Asking because it would save files in the project.")
    lab.screenshots("approval-long")
    lab.command("notebook:clear-all-cell-outputs")
    button(card, "Deny").click()
    expect(lab.output(1).get_by_text("I will leave it.")).to_be_in_viewport()

    expect(button(lab.card(2), "Approve")).to_be_visible()
    lab.save()
    lab.command("application:close")
    expect(toast).to_contain_text("approval in analysis.ipynb")
    toast.get_by_role("button", name="Show").click()
    expect(button(lab.panel, "Approve")).to_be_focused()


def test_a_crash_ends_the_request_and_its_turn(lab, model, root):
    model.add(write("a.txt"))
    lab.notebook(lab.path, "import os; print(os.getpid())", "%agent write a").run_all()
    panel = lab.show_panel()
    expect(panel.locator(".ja-card")).to_be_visible()
    expect(panel.get_by_role("button", name="write a running")).to_be_visible()

    os.kill(int(lab.output(1).inner_text()), signal.SIGKILL)

    expect(lab.page.locator(".ja-card")).to_have_count(0)
    expect(panel).to_contain_text("Its kernel ended before the turn did.")
    assert lab.server.api("GET", "requests")[1] == {"requests": []}


def test_the_quickstart_asks_and_replays_with_no_key(lab, server, root):
    shutil.copytree(EXAMPLES, root, dirs_exist_ok=True)
    server.give_kernels({})
    lab.open(f"{root.relative_to(server.root)}/quickstart.ipynb").run_all()
    notebook = lab.page.locator(".jp-Notebook")

    button(notebook.locator(".ja-card"), "Approve").click()

    expect(notebook.locator(".ja-prose")).to_contain_text("Gentoo")
    expect(notebook).to_contain_text("Name: body_mass_g")  # the check against pandas
    lab.screenshots("quickstart")


def test_allowing_for_the_conversation_saves_asking_again(lab, model, root):
    model.add(Call("create_dataset", name="one"), Call("create_dataset", name="two"), "Made both.")
    lab.notebook(lab.path, "%agent make two datasets").run_all()

    button(lab.card(1), "Allow for this conversation").click()

    expect(lab.output(1)).to_contain_text("Made both.")
    assert sorted(each.name for each in root.glob("analysis/datasets/*")) == ["one", "two"]


def test_the_keyboard_alone_approves_and_denies(lab, model, root):
    (root / "b.txt").write_text("This was b.txt\nand more\n")
    model.add(write("a.txt"), write("b.txt"), "Done.")
    lab.notebook(lab.path, "%agent write both").run_all()
    keyboard, card = lab.page.keyboard, lab.card(1)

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
        Call("ask_user", question="What title?", options=["Birds", "Penguins"]),
        "Thanks.",
    )
    lab.notebook(lab.path, "%agent ask me").run_all()
    card = lab.card(1)

    button(card, "Answer").click()
    expect(card.get_by_role("alert")).to_have_text("Choose an option, or type an answer.")
    card.get_by_label("<b>Gentoo</b>").check()
    card.get_by_label("Adelie").check()
    lab.screenshots("question")
    button(card, "Answer").click()
    birds = card.get_by_label("Birds")
    birds.check()
    birds.click()
    expect(birds).not_to_be_checked()
    birds.check()
    card.get_by_label("Or your own answer").fill("企鹅")
    card.get_by_label("Or your own answer").press("Enter")

    expect(lab.output(1)).to_contain_text("Thanks.")
    chosen, typed = (str(request.results[0]) for request in model.requests[1:])
    assert "Adelie" in chosen and "<b>Gentoo</b>" in chosen and "Chinstrap" not in chosen
    assert "企鹅" in typed and "Birds" not in typed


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
