"""What holds for every tool, by every way in."""

import asyncio
import json
import os

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from jupyter_agent.cli import main
from jupyter_agent.errors import NobodyToAsk
from jupyter_agent.testing import Call, ScriptedModel
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.tools.registry import builtin_tools
from support.commands import COMMAND
from support.kernels import Kernel
from support.servers import Server

TOOLS = builtin_tools()
ALL_GRANTS = "write,execute,analysis_node,network,unisolated,recorded"
READ_BIRDS = "import jupyter_agent; birds = jupyter_agent.read_table('birds.csv')"
KEY = "sk-ant-api03-" + "a1B2c3D4" * 5


def contents(root, home):
    """Every file and link, but for the records that a refusal itself adds to."""
    records = (root / ".jupyter-agent/state.db", home / "audit", home / "servers")
    return {
        path: path.readlink() if path.is_symlink() else path.read_bytes()
        for path in (*root.rglob("*"), *home.rglob("*"))
        if (path.is_file() or path.is_symlink())
        and not any(path.is_relative_to(each) for each in records)
    }


def by_model(root, calls):
    """Each call in a turn of its own, in a real kernel with nobody there.

    Returns the results, all that was sent, and all that the notebook showed.
    """
    results, shown = {}, []
    with ScriptedModel(default="Done.") as model, Kernel(root, model.environ) as kernel:
        kernel.run(READ_BIRDS)
        for name, arguments in calls.items():
            model.add(Call(name, **arguments))
            shown.append(kernel.run(f"%agent Use {name}.", person=False, fails=None))
            seen = model.requests[-1].results  # none, if it ended for want of a person
            results[name] = seen[0] if seen else {"error": "The turn ended."}
    assert not model.rejections
    return results, "".join(request.text for request in model.requests), str(shown)


def by_cli(root, calls):
    runner = CliRunner()
    for command in (["run", "@script:s", "--force"], ["run", "@workflow:w"], ["clean"]):
        assert "refused" in runner.invoke(main, command).output
    return {
        name: json.loads(runner.invoke(main, ["call", name, json.dumps(arguments)]).stdout)
        for name, arguments in calls.items()
    }


def by_http(root, calls):
    with Server(root) as server:
        return {name: server.api("POST", f"tools/{name}", each)[1] for name, each in calls.items()}


def by_mcp(root, calls):
    async def ask():
        server = StdioServerParameters(
            command=COMMAND[0], args=[*COMMAND[1:], "mcp"], env=dict(os.environ), cwd=root
        )
        async with Client(server) as client:
            replies = {name: await client.call_tool(name, each) for name, each in calls.items()}
        return {name: json.loads(each.content[0].text) for name, each in replies.items()}

    return asyncio.run(ask())


@pytest.mark.parametrize("setting", ["MODE", "ROLE"])
@pytest.mark.parametrize(
    "way",
    [
        by_cli,
        pytest.param(lambda *given: by_model(*given)[0], id="by_model", marks=pytest.mark.slow),
        pytest.param(by_http, marks=pytest.mark.slow),
        pytest.param(by_mcp, marks=pytest.mark.slow),
    ],
)
def test_readonly_changes_nothing(root, home, every_call, weather, monkeypatch, setting, way):
    monkeypatch.setenv(f"JUPYTER_AGENT_{setting}", "readonly")
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", ALL_GRANTS)
    before = contents(root, home)
    results = way(root, every_call)
    assert contents(root, home) == before
    assert weather.queries == []
    assert results["read_file_by_id"]["format"] == "csv"
    for name, each in TOOLS.items():
        if not each.needs.only_reads:
            assert "error" in results[name], name
            if not each.needs_notebook and not each.needs.changes_mode:
                assert f"the {setting.lower()} `readonly`" in results[name]["error"], name


@pytest.mark.parametrize("setting", ["mode", pytest.param("role", marks=pytest.mark.slow)])
def test_readonly_holds_for_what_a_person_types(root, home, every_call, setting):
    before = contents(root, home)
    with Kernel(root) as kernel:
        kernel.run(f"%agent_config {setting}=readonly")
        for cell in (
            "%%script --name new\nprint(1)",
            "%%script --name new --no-run\nprint(1)",
            "%agent_run @script:s --force",
            "%agent_run @analysis_node:c",
            "%agent_run @workflow:w --background",
        ):
            assert "readonly" in kernel.run(cell, fails=True).error["evalue"]
    assert contents(root, home) == before


def test_no_tool_starts_a_run_on_a_write_grant_alone(root, project, every_call):
    project.configure({"allow": "write"})
    runs = set(root.glob("analysis/nodes/*/runs/*"))
    stopped = {
        name
        for name, arguments in every_call.items()
        if isinstance(call_tool(Context(project, "python"), name, arguments).error, NobodyToAsk)
    }
    assert set(root.glob("analysis/nodes/*/runs/*")) == runs
    assert stopped == {
        *("analyze", "create_agent_analysis", "create_script_analysis"),
        *("update_agent_analysis", "update_script_analysis"),
        *("run_analysis_node", "stop_analysis_node", "run_workflow"),
        *("terminal_exec", "get_weather"),
    }


@pytest.mark.slow
@pytest.mark.parametrize("share", ["schema", "sample"])
def test_cells_reach_the_model_only_if_shared_and_a_key_never(
    analyses, root, every_call, monkeypatch, share
):
    with (root / "birds.csv").open("a") as table:
        table.write(f"{KEY},1\nplanted-password,2\n")
    monkeypatch.setenv("DB_PASSWORD", "planted-password")
    monkeypatch.setenv("JUPYTER_AGENT_SHARE", share)
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", ALL_GRANTS)
    results, sent, shown = by_model(root, every_call)
    assert results["read_file_by_id"]["sheets"][0]["columns"] == ["species", "mass"]
    assert results["update_agent_analysis"]["exit_code"] == 3
    assert ("MARKER" in sent) == (share == "sample")
    assert "MARKER" in shown
    kept = "".join(path.read_text() for path in root.glob("analysis/recordings/*"))
    for secret in (KEY, "planted-password"):
        assert secret not in sent + kept + shown
    assert "MARKER" not in kept
