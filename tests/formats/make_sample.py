"""Store one of everything with this version: `python tests/formats/make_sample.py NAME`.

Add a sample when a stored format changes. Never make an old one again: it is what users have.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.testing import Call, ScriptedModel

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


def make(folder):
    root = folder / "project"
    root.mkdir()
    (root / "jupyter-agent.toml").write_text(SETTINGS)
    (root / "a.txt").write_text("10\n20\n30\n")
    (root / "b.txt").write_text("300\n400\n")
    with ScriptedModel(*REPLIES) as model:
        os.environ.update(
            model.environ,
            LOGNAME="analyst",
            JUPYTER_AGENT_HOME=str(folder / "home"),
            JUPYTER_AGENT_ALLOW="write,analysis_node",
        )
        conversation = Conversation(ProjectFolder(root))
        for prompt in ("add up @file:a.txt", "set up the rest"):
            turn = conversation.ask(prompt)
            assert all(getattr(step, "ok", True) for step in turn.steps), turn.steps
    export = ["export", "@report:totals", "-o", folder / "totals.zip"]
    subprocess.run([sys.executable, "-m", "jupyter_agent", *export], cwd=root, check=True)
    (root / ".jupyter-agent/reserve").unlink()  # a megabyte of filler


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.gz"), "x:gz") as sample:
            sample.add(scratch, ".")
