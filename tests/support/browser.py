"""JupyterLab in Chromium, driven as a person would drive it."""

import contextlib
import os
import uuid
from pathlib import Path
from urllib.parse import quote

import nbformat
from playwright.sync_api import expect, sync_playwright

from support.waiting import eventually

LOAD = "%load_ext jupyter_agent"
MILLISECONDS = int(os.environ.get("TEST_MILLISECONDS", 90_000))
VIEWPORT = {"width": 1280, "height": 800}
# No address but loopback resolves, so neither Chromium nor a page can call outside.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"


@contextlib.contextmanager
def open_browser(program):
    """Its pages share a cache, so that only the first must fetch and compile all of Lab."""
    expect.set_options(timeout=MILLISECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=[OFFLINE, "--no-proxy-server"]
        )
        try:
            yield browser.new_context(viewport=VIEWPORT)
        finally:
            browser.close()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


class Lab:
    """One page. `Lab(browser, server).notebook("a.ipynb", "%agent hello").run_all()`."""

    def __init__(self, browser, server):
        self.server = server
        self.page = browser.new_page()
        self.page.set_default_timeout(MILLISECONDS)
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        self.panel = self.page.locator("#jupyter-agent-panel")
        self._workspace = f"{server.url}lab/workspaces/{uuid.uuid4().hex}"

    def close(self):
        self.page.close()
        self.shut_down_kernels()

    def shut_down_kernels(self):
        for session in self.server.request("GET", "api/sessions")[1]:
            self.server.request("DELETE", f"api/sessions/{session['id']}")

    def open(self, path):
        self.file = self.server.root / path
        self.visit(f"/tree/{quote(path)}")
        self.wait_for_kernel()
        return self

    def notebook(self, path, *sources):
        """Write a notebook that loads the magics, and open it."""
        self.write(path, *sources)
        return self.open(path)

    def write(self, path, *sources, first=LOAD):
        """Its cells' ids are `c0`, `c1` and so on."""
        cells = [
            nbformat.v4.new_code_cell(source, id=f"c{number}")
            for number, source in enumerate((first, *sources))
        ]
        spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        file = self.server.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), file)

    def switch_to(self, path):
        """Open a notebook in another tab of the same page, or go to its tab."""
        self.file = self.server.root / path
        self.page.evaluate(
            "path => jupyterapp.commands.execute('docmanager:open', {path}).then(() => null)", path
        )
        shown = "jupyterapp.shell.currentWidget?.context?.path"
        eventually(lambda: self.page.evaluate(shown) == path, "The notebook's tab")
        self.wait_for_kernel()
        return self

    def visit(self, rest=""):
        self.go_to(f"{self._workspace}{rest}")

    def go_to(self, url):
        self.page.goto(f"{url}?token={self.server.token}" if self.server.token else url)
        self._wait_for_lab()

    def reload(self):
        self.page.once("dialog", lambda dialog: dialog.accept())
        self.page.reload()
        self._wait_for_lab()

    def wait_for_kernel(self):
        session = "jupyterapp.shell.currentWidget?.sessionContext"
        eventually(
            lambda: self.page.evaluate(f"{session}?.kernelDisplayStatus") == "idle", "A kernel"
        )

    def wait_for_connection(self):
        """To a kernel that may be busy."""
        kernel = "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel"
        eventually(lambda: self.page.evaluate(f"{kernel}?.connectionStatus") == "connected", "It")

    def command(self, name, **arguments):
        """Start one of Lab's commands, as its menus do."""
        self.page.evaluate("([n, a]) => void jupyterapp.commands.execute(n, a)", [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")
        return self

    def cell(self, index):
        """A cell, counting the one that loads the magics as 0."""
        return self.page.locator(
            f'.jp-Notebook:visible .jp-Cell[data-windowed-list-index="{index}"]'
        )

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def card(self, index):
        return self.cell(index).locator(".ja-card")

    def run(self, index):
        self.cell(index).locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")

    def sources(self):
        cells = "jupyterapp.shell.currentWidget.model.sharedModel.cells"
        return self.page.evaluate(f"{cells}.map(cell => cell.getSource())")

    def save(self):
        """Save the notebook, and return what is then on disk."""
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.file, 4)

    def show_panel(self):
        self.command("jupyter-agent:show-panel")
        expect(self.panel).to_be_visible()
        return self.panel

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def screenshots(self, name):
        """With TEST_SCREENSHOTS set to a folder, save the page there in both themes."""
        if folder := os.environ.get("TEST_SCREENSHOTS"):
            for theme in ("Dark", "Light"):
                self.theme(theme)
                self.page.wait_for_timeout(700)
                self.page.screenshot(path=Path(folder, f"{name}-{theme.lower()}.png"))

    def _wait_for_lab(self):
        # Polled from here, since Lab's content security policy may forbid Playwright's own way.
        eventually(lambda: self.page.evaluate("Boolean(window.jupyterapp)"), "JupyterLab")
        self.page.evaluate("jupyterapp.restored.then(() => null)")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
