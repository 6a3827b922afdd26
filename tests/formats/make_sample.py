"""Store one of everything: `PYTHONPATH=tests python tests/formats/make_sample.py NAME`.

Add a sample when a stored format changes. Never make an old one again: it is what users have.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.testing import Call, ScriptedModel
from jupyter_agent.tools.actions.corrections import save_correction
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from support.index import Index

SETTINGS = """\
model = "scripted"

[specs.small]
time_limit = "1m"

[templates.here]
runtime = "host"
spec = "small"
default = true
"""
FILES = [{"name": "files", "type": "file", "multiple": True}]
STEP = {"id": "sum", "script_id": "add", "each": "data", "with": {"data": {"input": "files"}}}
REPLIES = [
    Call(
        "create_script",
        name="Add",
        script_type="shell",
        content='awk "{ n += \\$1 } END { print n }" "$PARAM_DATA" | tee output/total.txt',
        inputs=[{"name": "data", "type": "file"}],
        outputs=[{"name": "total", "path": "total.txt"}],
    ),
    Call("create_script_analysis", script_id="add", request_param={"data": "@file:a.txt"}),
    "The total is 60.",
    Call("create_agent_analysis", name="Greet", command="echo hello > output/hello.txt"),
    Call("create_dataset", name="Raw"),
    Call("add_file_to_dataset", dataset_id="raw", path="a.txt", role="NUMBERS"),
    Call("save_workflow", name="Each", inputs=FILES, steps=[STEP]),
    Call("run_workflow", workflow_id="each", request_param={"files": ["a.txt", "b.txt"]}),
    Call("save_report", title="Totals", items=[{"name": "A", "analysis_node_id": "add"}]),
    Call("write_file", path="analysis/reports/totals/output.md", content="It is 60.\n"),
    Call("save_memory", content="The numbers are in grams.", everywhere=True),
    "That is all set up.",
]
SALES = "store,day,revenue\n" + "".join(
    f"{store},0{day}/02/2025,{revenue}\n"
    for day in range(1, 6)
    for store, revenue in (("Bath", 10), ("York", 30))
)
TAKINGS = "glue('total', sales['revenue'].sum())\nglue('last', sales['day'].max().day)"
ORDERS = {"database": "@file:shop.db", "sql": "select n from orders order by n"}
# An earlier conversation, for the formats that came after version 0.1.
MONTHLY = {
    "total the takings in @file:sales.csv": [
        Call("analyze", name="takings", code=TAKINGS, inputs={"sales": "@file:sales.csv"}),
        "The stores took {{ total }} by day {{ last }}.",
    ],
    "count the orders in @file:shop.db": [
        Call("analyze", name="orders", code="glue('count', len(rows))", inputs={"rows": ORDERS}),
        "There are {{ count }} orders.",
    ],
    "report on @analysis_node:takings": [
        Call("analyze", name="stats", code="import ja_stats", packages=["ja-stats"]),
        Call("save_report", title="Month", items=[{"name": "T", "analysis_node_id": "takings"}]),
        Call("get_report_context", report_id="month"),
        Call("write_file", path="analysis/reports/month/output.md", content="Took {{ total }}.\n"),
        "The report is written.",
    ],
}


def make(folder):
    root = folder / "project"
    root.mkdir()
    (root / "jupyter-agent.toml").write_text(SETTINGS)
    (root / "a.txt").write_text("10\n20\n30\n")
    (root / "b.txt").write_text("300\n400\n")
    (root / "sales.csv").write_text(SALES)
    with closing(sqlite3.connect(root / "shop.db")) as shop:
        shop.executescript("create table orders (n); insert into orders values (1), (2), (3)")
    index = Index()
    index.add("ja-stats", "1.0")
    with ScriptedModel() as model, pytest.MonkeyPatch.context() as patch, closing(index):
        index.only_index(patch, folder / "uv")
        os.environ.update(
            model.environ,
            LOGNAME="analyst",
            JUPYTER_AGENT_HOME=str(folder / "home"),
            JUPYTER_AGENT_ALLOW="write,analysis_node,network",
        )
        ctx = Context(ProjectFolder(root), "python", confirmed=True)
        correction = {"file_id": "sales.csv", "files": "", "sheet": ""}
        assert call_tool(ctx, save_correction, correction | {"options": {"dayfirst": True}}).ok
        model.add(*(reply for replies in MONTHLY.values() for reply in replies), *REPLIES)
        for prompts in (MONTHLY, ("add up @file:a.txt", "set up the rest")):
            conversation = Conversation(ProjectFolder(root))
            for prompt in prompts:
                turn = conversation.ask(prompt)
                assert all(getattr(step, "ok", True) for step in turn.steps), turn.steps
    shutil.rmtree(folder / "uv", ignore_errors=True)
    export = ["export", "@report:totals", "-o", folder / "totals.zip"]
    subprocess.run([sys.executable, "-m", "jupyter_agent", *export], cwd=root, check=True)
    (root / ".jupyter-agent/reserve").unlink()  # a megabyte of filler


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.gz"), "x:gz") as sample:
            sample.add(scratch, ".")
