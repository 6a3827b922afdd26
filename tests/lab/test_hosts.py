"""The main job in the other places where the extension runs: JupyterHub and Jupyter Notebook."""

import json
import shutil
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from jupyter_agent.testing import Call, ScriptedModel
from support.browser import VIEWPORT, Lab, button
from support.hubs import PROXY, Hub
from support.penguin_turn import PENGUINS, PROMPT, analysis
from support.services import require

pytestmark = pytest.mark.slow


def approve_the_analysis(lab):
    for asked in ("Create the script", "Run the script"):
        button(lab.card(1).filter(has_text=asked), "Approve").click()
    expect(lab.output(1).get_by_text("penguins are the heaviest")).to_be_visible()
    expect(lab.output(1).get_by_role("cell", name="5076")).to_be_visible()


@pytest.mark.timeout(900)  # It starts a hub, two servers and two kernels.
def test_two_users_of_a_hub_share_a_project_and_not_their_requests(browser, tmp_path):
    require(PROXY.exists(), "JupyterHub's proxy is missing: run `npm --prefix labextension ci`")
    served = tmp_path / "team"
    (served / "data").mkdir(parents=True)
    (served / "jupyter-agent.toml").touch()
    shutil.copy(PENGUINS, served / "data")
    with ScriptedModel() as model, Hub(tmp_path, served, model.environ) as hub:
        model.add(Call("write_file", path="bob.txt", content="Bob's"), *analysis())
        contexts = {name: browser.browser.new_context(viewport=VIEWPORT) for name in ("ada", "bob")}
        ada, bob = (Lab(each, hub.log_in(each, name)) for name, each in contexts.items())
        bob.notebook("bob.ipynb", "%agent write my file").run_all()
        expect(bob.card(1)).to_contain_text("bob.txt")
        ada.notebook("ada.ipynb", PROMPT).run_all()
        expect(ada.card(1)).to_contain_text("Create the script")

        for lab, own in ((ada, "ada.ipynb"), (bob, "bob.ipynb")):
            expect(lab.show_panel().get_by_text("Turns")).to_be_visible()
            expect(lab.panel.locator(".ja-card")).to_contain_text([own])
            expect(lab.panel.locator(".ja-card")).to_have_count(1)
        bobs = bob.card(1).get_attribute("data-request")
        answer = """([url, id]) => {
            const settings = jupyterapp.serviceManager.serverSettings;
            const headers = { Authorization: `token ${settings.token}` };
            const request = { method: 'POST', headers, body: '{"choice": "approve"}' };
            const route = `${url}jupyter-agent/api/requests/${id}/answer`;
            return fetch(route, request).then(response => response.status);
        }"""
        assert ada.page.evaluate(answer, [ada.server.url, bobs]) == 404

        approve_the_analysis(ada)

        expect(bob.panel.get_by_role("button", name="ada.ipynb")).to_contain_text("mass-by-species")
        expect(bob.panel).not_to_contain_text("heaviest")
        expect(button(bob.card(1), "Approve")).to_be_visible()
        assert not (served / "bob.txt").exists()
        [record] = served.glob("analysis/nodes/*/runs/*/run.json")
        assert json.loads(record.read_text())["supervised_by"] == "server"
        for context in contexts.values():
            context.close()


def test_jupyter_notebook_asks_answers_and_mends(lab, model, server):
    model.add(*analysis(), Call("edit_cell", cell="c2", code="print(1 / 1)"), "Mended.")
    lab.write(lab.path, PROMPT, "print(1 / 0)")
    lab.go_to(f"{server.url}notebooks/{quote(lab.path)}")
    assert lab.page.evaluate("jupyterapp.name") == "Jupyter Notebook"
    lab.wait_for_kernel()
    lab.run_all()

    approve_the_analysis(lab)
    button(lab.cell(2), "Fix with agent").click()
    button(lab.card(3), "Accept and run").click()

    expect(lab.output(2)).to_have_text("1.0")
    expect(lab.show_panel().locator(".ja-p-answer")).to_have_text("Mended.")
    lab.screenshots("notebook-7")
