"""The real command, through the official client."""

import asyncio
import base64
import io
import json
import os
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from PIL import Image

from jupyter_agent.guard.audit import AuditChain
from support.commands import COMMAND, cli

COUNT_ROWS = """\
import json, pathlib
path = json.load(open("params.json"))["data"]["path"]
pathlib.Path("output/n.txt").write_text(str(len(open(path).readlines()) - 1))
"""
WAITS = '''\
import pathlib, time
from jupyter_agent import tool

@tool(operations=["read"])
def wait_for(name: str) -> dict:
    """Wait until a file exists."""
    print("stray output", flush=True)
    while not pathlib.Path(name).exists():
        time.sleep(0.02)
    return {"found": name}
'''


@pytest.fixture
def talk(root):
    """Hold a conversation with a server that was started outside the project."""
    (root / "birds.csv").write_text("species,mass\nMARKER,3750\nGentoo,5000\n")

    def talk(conversation, mode="auto", **variables):
        server = StdioServerParameters(
            command=COMMAND[0],
            args=[*COMMAND[1:], "mcp", "--project", str(root)],
            env=os.environ | variables,
            cwd=root.parent,
        )

        async def run():
            async with asyncio.timeout(120), Client(server, mode=mode) as client:
                await conversation(client)

        asyncio.run(run())

    return talk


@pytest.mark.parametrize("mode", ["auto", pytest.param("legacy", marks=pytest.mark.slow)])
def test_it_lists_tools_previews_a_file_and_shows_an_image(talk, root, mode):
    Image.new("RGB", (30, 20), "red").save(root / "plot.png")

    async def conversation(client):
        assert "explore-table" in client.instructions
        tools = {each.name: each for each in (await client.list_tools()).tools}
        hints = {
            name: (each.annotations.read_only_hint, each.annotations.destructive_hint)
            for name, each in tools.items()
        }
        assert hints["read_file_by_id"] == (True, False)
        assert hints["save_memory"] == (False, False)
        assert hints["write_file"] == hints["save_report"] == (False, True)
        assert tools["read_file_by_id"].input_schema["required"] == ["file_id"]
        assert "run_python" not in tools

        preview = await client.call_tool("read_file_by_id", {"file_id": "birds.csv"})
        assert preview.structured_content == json.loads(preview.content[0].text)
        assert preview.structured_content["sheets"][0]["columns"] == ["species", "mass"]

        text, image = (await client.call_tool("view_file", {"path": "plot.png"})).content
        assert Image.open(io.BytesIO(base64.b64decode(image.data))).size == (30, 20)
        assert image.mime_type == "image/png" and image.data not in text.text

        for name, arguments, words in [
            ("view_fil", {}, "view_file"),
            ("view_file", None, "`path` is required"),
            ("view_file", {"path": "../x"}, "outside the project"),
            ("set_permission_mode", {"mode": "audit"}, "no conversation"),
        ]:
            failed = await client.call_tool(name, arguments)
            assert failed.is_error and words in failed.content[0].text

    talk(conversation, mode)


def test_it_runs_a_node_with_no_grant_and_audits_that(talk, project):
    async def conversation(client):
        script = {
            "name": "count",
            "script_type": "python",
            "container_template_id": "host",
            "content": COUNT_ROWS,
            "inputs": [{"name": "data", "type": "table"}],
        }
        assert not (await client.call_tool("create_script", script)).is_error
        node = {"script_id": "count", "request_param": {"data": "birds.csv"}}
        run = await client.call_tool("create_script_analysis", node)
        assert not run.is_error, run
        [output] = run.structured_content["outputs"]
        assert Path(output["path"]).read_text() == "2"

        command = {"name": "fails", "command": "exit 3", "container_template_id": "host"}
        failed = await client.call_tool("create_agent_analysis", command)
        assert failed.is_error and failed.structured_content["exit_code"] == 3

    talk(conversation)
    entries = AuditChain(project).entries(-1)
    assert {(each["way_in"], each["rule"]) for each in entries} == {("mcp", "confirmed")}
    assert ("create_script_analysis", "success") in [(e["tool"], e["outcome"]) for e in entries]


@pytest.mark.slow
def test_a_run_outlives_the_client(talk, root):
    go = root / "signals/go"  # in a folder, since a run's view of the top level is fixed
    go.parent.mkdir()
    command = f"until [ -e '{go}' ]; do sleep 0.05; done"
    node = {"name": "waits", "command": command, "container_template_id": "host"}

    async def status(client):
        found = await client.call_tool("get_analysis_node", {"analysis_node_id": "waits"})
        return found.structured_content.get("status")

    async def leave(client):
        waiting = asyncio.create_task(client.call_tool("create_agent_analysis", node))
        while await status(client) != "running":
            assert not waiting.done(), waiting.result()
            await asyncio.sleep(0.05)
        waiting.cancel()

    async def come_back(client):
        assert await status(client) == "running"
        go.touch()
        while (last := await status(client)) == "running":
            await asyncio.sleep(0.05)
        assert last == "success"

    try:
        talk(leave)
        talk(come_back)
    finally:
        go.touch()


def test_role_mode_denials_and_share_apply_as_the_settings_change(talk, root, project):
    settings = root / "jupyter-agent.toml"
    (root / "notes.txt").write_text("key: planted-token-123")
    Image.new("RGB", (3, 2)).save(root / "plot.png")

    async def conversation(client):
        for text, listed, words in [
            ('role = "readonly"', False, "role"),
            ('mode = "readonly"', True, "mode"),
            ('tools.write_file = "deny"', False, "[tools]"),
        ]:
            settings.write_text(text)
            names = [each.name for each in (await client.list_tools()).tools]
            assert ("write_file" in names) == listed
            refused = await client.call_tool("write_file", {"path": "a.txt", "content": "a"})
            assert refused.is_error and words in refused.structured_content["error"]

        viewed = await client.call_tool("view_file", {"path": "notes.txt"})
        assert viewed.structured_content["content"] == "key: [redacted]"

        settings.write_text('share = "schema"')
        preview = await client.call_tool("read_file_by_id", {"file_id": "birds.csv"})
        assert "species" in str(preview) and "MARKER" not in str(preview)
        assert len((await client.call_tool("view_file", {"path": "plot.png"})).content) == 1

        settings.write_text("shar = 1")
        broken = await client.call_tool("list_files")
        assert broken.is_error and "share" in broken.content[0].text

    talk(conversation, WAREHOUSE_TOKEN="planted-token-123")
    assert not (root / "a.txt").exists()
    assert [each["outcome"] for each in AuditChain(project).entries(-1)] == ["refused"] * 3


@pytest.fixture
def waiting_tool(tmp_path):
    """The variables under which the server has a tool that takes as long as a test wants."""
    record = tmp_path / "site/waits-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: waits\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[jupyter_agent.tools]\nwaits = waits\n")
    (record.parent / "waits.py").write_text(WAITS)
    return {"PYTHONPATH": str(record.parent)}


@pytest.mark.slow
def test_a_long_call_reports_progress_and_holds_up_no_other(talk, waiting_tool):
    async def conversation(client):
        going = asyncio.Event()

        async def progressed(*news):
            going.set()

        long = asyncio.create_task(
            client.call_tool("wait_for", {"name": "go.txt"}, progress_callback=progressed)
        )
        await going.wait()
        assert not long.done()
        await client.call_tool("write_file", {"path": "go.txt", "content": ""})
        assert (await long).structured_content == {"found": "go.txt"}

    talk(conversation, **waiting_tool)


@pytest.mark.slow
def test_the_server_ends_with_its_client_though_a_call_is_going(root, waiting_tool):

    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "wait_for", "arguments": {"name": "x"}},
        },
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = os.environ | waiting_tool
    with subprocess.Popen([*COMMAND, "mcp"], env=env, text=True, **pipes) as server:
        try:
            for message in messages:
                print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            assert server.stderr.readline() == "stray output\n"
            server.stdin.close()
            assert server.wait(30) == 0
        finally:
            server.kill()


def test_it_does_not_take_the_home_folder_for_a_project(tmp_path):
    done = cli("mcp", cwd=tmp_path, HOME=str(tmp_path))
    assert done.returncode == 1 and "--project" in done.stderr


def test_an_old_sdk_gets_one_line(root, tmp_path):
    record = tmp_path / "mcp-1.9.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: mcp\nVersion: 1.9\n")
    [line] = cli("mcp", PYTHONPATH=str(tmp_path)).stderr.splitlines()
    assert "pip install 'jupyter-agent[mcp]'" in line
