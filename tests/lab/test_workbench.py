"""The side panel, the file browser's menu, the shared terminal and inserted cells."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.terminal.persistent import Terminal
from jupyter_agent.testing import Call
from support.browser import LOAD, button
from support.waiting import eventually

pytestmark = pytest.mark.slow


def test_the_panel_lists_opens_inserts_and_stops(lab, call):
    call("create_script", name="Tidy", script_type="python", content="print('tidy')\n")
    call("create_dataset", name="Field notes")
    call("add_file_to_dataset", dataset_id="field-notes", path="data/penguins.csv")
    report = call("save_report", title="Findings", items=[{"name": "a", "content": "b"}])
    Path(report["output_path"]).write_text("# What we found\n")
    call("create_agent_analysis", name="broken", command="echo no such table; exit 3")
    progress = r"printf '10%%\r\033[32mbegun\033[0m\n'; sleep 600"
    call("create_agent_analysis", name="long", command=progress, timeout_seconds=1)
    lab.notebook(lab.path, "%agent use")
    panel = lab.show_panel()

    panel.get_by_role("button", name="broken failed").click()
    expect(panel).to_contain_text("no such table")
    panel.get_by_role("button", name="long running").click()
    expect(panel.locator(".ja-p-log", has_text="begun")).to_have_text("begun")
    lab.screenshots("panel")
    button(panel, "Stop long").click()
    expect(panel.get_by_role("button", name="long cancelled")).to_be_visible()

    lab.cell(1).locator(".jp-InputPrompt").click()  # It is chosen, and not being edited.
    button(panel, "Insert @script:tidy").click()
    button(panel, "Insert @dataset:field-notes").press("Enter")
    lab.page.keyboard.type("please")
    assert lab.sources()[1] == "%agent use @script:tidy @dataset:field-notes please"
    button(panel, "tidy").click()
    expect(lab.page.locator(".jp-FileEditor")).to_contain_text("print('tidy')")
    panel.get_by_title("Open findings").click()
    page = lab.page.frame_locator(".ja-report")
    expect(page.get_by_role("heading", name="What we found")).to_be_visible()
    lab.screenshots("report")
    with lab.page.expect_download() as download:
        button(lab.page, "Export as a page").click()
    assert "What we found" in download.value.path().read_text()
    button(panel, "field-notes").click()
    button(panel, "data/penguins.csv").click()
    expect(lab.page.locator(".jp-CSVViewer")).to_be_visible()


def test_the_panel_marks_what_is_stale_and_shows_every_output(lab, root):
    script = (
        "%%script --name parts -i birds=@file:data/penguins.csv\n"
        "import os\n"
        "birds.to_parquet('output/all.parquet')\n"
        "for n in range(22):\n"
        "    os.mkdir(f'output/p{n:02}')\n"
        "    birds.head(n).to_csv(f'output/p{n:02}/summary.csv')"
    )
    lab.notebook(lab.path, script).run_all()
    panel = lab.show_panel()
    expect(lab.output(1)).to_contain_text("all.parquet")
    runs = panel.get_by_role("button", name=re.compile(r"^parts \d+:\d\d"))
    expect(runs).to_contain_text("analysis.ipynb")

    runs.click()
    button(panel, "3 more files").click()
    expect(button(panel, "p21/summary.csv")).to_be_visible()
    button(panel, "all.parquet").click()
    expect(lab.page.get_by_role("dialog")).to_contain_text("100 of 344 rows")
    lab.screenshots("table-output")
    button(lab.page, "Close").click()

    data = root / "data" / "penguins.csv"
    data.write_text("".join(data.read_text().splitlines(keepends=True)[:50]))
    expect(panel).to_contain_text("input birds changed (last read from data/penguins.csv)")
    runs.scroll_into_view_if_needed()
    lab.screenshots("panel-stale")
    button(panel, "Run parts again").click()
    expect(runs).to_have_count(2)
    expect(panel.locator(".ja-p-stale")).to_have_count(0)

    lab.page.route("**/jupyter-agent/api/**", lambda route: route.abort())
    expect(panel.get_by_role("alert").first).to_contain_text("cannot be reached")
    expect(runs).to_have_count(2)


def test_the_panel_says_what_is_wrong_with_the_settings(lab, root):
    (root / "jupyter-agent.toml").write_text("modle = 'x'\n")
    lab.notebook(lab.path)

    expect(lab.show_panel().get_by_role("alert")).to_contain_text("modle is not a setting")


def test_the_file_browser_begins_a_prompt_in_a_new_notebook(lab, model, server, root):
    (root / "data" / "my table.csv").write_text("a,b\n1,2\n")
    model.add("It has one row.", "It has more.")
    lab.visit(f"/tree/{root.relative_to(server.root)}/data")

    lab.page.locator(".jp-DirListing-item", has_text="my table.csv").click(button="right")
    lab.page.get_by_role("menuitem", name="Ask the agent about this file").click()

    expect(lab.cell(1).locator(".cm-content")).to_be_focused()
    lab.page.keyboard.type("how long is it?")
    assert lab.sources() == [LOAD, '%agent @file:"data/my table.csv" how long is it?']
    lab.wait_for_kernel()  # Lab runs no cell while the kernel is starting.
    lab.page.keyboard.press("Control+Enter")
    expect(lab.output(1)).to_contain_text("It has one row.")

    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    lab.wait_for_kernel()
    lab.page.locator(".jp-DirListing-item", has_text="penguins.csv").click(button="right")
    lab.page.get_by_role("menuitem", name="Ask the agent about this file").click()
    expect(lab.cell(2).locator(".cm-content")).to_be_focused()
    lab.page.keyboard.type("and this?")
    lab.page.keyboard.press("Control+Enter")
    expect(lab.output(2)).to_contain_text("It has more.")


def test_a_prompt_completes_references_and_wraps_as_prose(lab):
    lab.notebook(lab.path, "", "print('in Python')").run_all()
    expect(lab.output(2)).to_contain_text("in Python")
    editor, keyboard = lab.cell(1).locator(".cm-content"), lab.page.keyboard

    editor.click()
    keyboard.type("%agent what's in @file:data/p")
    keyboard.press("Tab")
    lab.page.locator(".jp-Completer-item", has_text="@file:data/penguins.csv").click()
    expect(editor).to_have_text("%agent what's in @file:data/penguins.csv")
    keyboard.insert_text("? " + "And is it any good for a report? " * 8)

    expect(editor.locator(".ja-prompt-reference")).to_have_text("@file:data/penguins.csv")
    scroller = lab.cell(1).locator(".cm-scroller")
    assert scroller.evaluate("box => box.scrollWidth <= box.clientWidth && box.clientHeight > 50")
    expect(lab.cell(2).locator(".ja-prompt")).to_have_count(0)
    lab.screenshots("prompt")

    for line in ("%agent_show @script:a-b", """%%script --name n -i t='{"file": "@script:a-b"}'"""):
        keyboard.press("Control+a")
        keyboard.insert_text(line)
        expect(editor.locator(".ja-prompt-magic")).to_have_text(line.split()[0])
        expect(editor.locator(".ja-prompt-reference")).to_have_text("@script:a-b")


def test_frozen_cells_take_the_place_of_the_magic(lab, model):
    model.add(*(Call("run_python", code=code) for code in ("a = 1", "b = 2", "c = 3")), "Set.")
    lab.notebook(lab.path, "%agent set three", "%agent_freeze", "print('last')").run_all()

    button(lab.card(1), "Allow for this conversation").click()

    expect(lab.output(5)).to_contain_text("last")
    assert lab.sources()[2:6] == ["a = 1", "b = 2", "c = 3", "print('last')"]


def test_inserted_cells_come_below_in_order_and_are_not_run(lab, model):
    model.add(
        Call("insert_cell", code="first = 1"), Call("insert_cell", code="second = 2"), "Added."
    )
    lab.notebook(lab.path, "%agent add cells", "print('first' in dir())").run_all()

    for code in ("first = 1", "second = 2"):
        button(lab.card(1).filter(has_text=code), "Accept").click()

    expect(lab.output(4)).to_contain_text("False")
    assert lab.sources()[1:5] == [
        "%agent add cells",
        "first = 1",
        "second = 2",
        "print('first' in dir())",
    ]


def test_the_person_and_the_agent_share_a_terminal(lab, model, root, request, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_HOME", lab.server.env["JUPYTER_AGENT_HOME"])
    request.addfinalizer(Terminal(ProjectFolder(root), "host").close)

    def shell(command):
        return Call("terminal_exec", command=command, persistent=True)

    model.add(shell("agent=41; echo ready"), "Opened.", shell("echo got $person"), "Read it.")
    screen = []
    lab.page.on(
        "websocket",
        lambda socket: "terminals" in socket.url and socket.on("framereceived", screen.append),
    )

    def shows(text):
        lab.page.wait_for_timeout(20)  # lets Playwright deliver its events
        return text in "".join(screen)

    lab.notebook(lab.path, "%agent open a terminal", "%agent read my variable")
    lab.command("notebook:run-cell-and-select-next")
    lab.command("notebook:run-cell-and-select-next")
    button(lab.card(1), "Allow for this conversation").click()
    expect(lab.output(1)).to_contain_text("Opened.")
    tab = lab.page.get_by_role("tab", name="Agent terminal")
    expect(tab).to_be_visible()
    eventually(lambda: shows("ready"), "The agent's command on the screen")
    expect(lab.page.locator(".xterm-helper-textarea")).not_to_be_focused()

    lab.page.locator(".jp-Terminal").click()
    lab.page.keyboard.type("person=$((agent + 1)); echo set $person\n")
    eventually(lambda: shows("set 42"), "The person's command")
    lab.cell(2).locator(".cm-content").click()
    lab.page.keyboard.press("Control+Enter")

    expect(lab.output(2)).to_contain_text("Read it.")
    assert "got 42" in model.requests[-1].results[0]["output"]
    eventually(lambda: shows("got 42"), "The agent's second command on the screen")
    expect(tab).to_have_count(1)
    lab.screenshots("terminal")

    model.add(shell("echo again"), "Again.")
    lab.save()
    lab.reload()
    expect(lab.page.locator(".jp-Terminal")).to_be_visible()
    lab.switch_to(lab.path).cell(2).locator(".cm-content").fill("%agent once more")
    lab.page.keyboard.press("Shift+Enter")
    lab.page.keyboard.press("Enter")
    expect(lab.output(2)).to_contain_text("Again.")
    expect(tab).to_have_count(1)
    lab.page.keyboard.type("mine = 1")
    assert lab.sources()[3].strip() == "mine = 1"
    lab.page.locator(".jp-Terminal").click()
    lab.page.keyboard.type("exit\n")
    expect(tab).to_have_count(0)
