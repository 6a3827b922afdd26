"""Record turns that read tables: `python record_tables.py FOLDER`, with release 0.1 on the path.

Never make tables-0.1 again with a later version: it is what users have.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.testing import Call, ScriptedModel

FILES = {
    "clean.csv": "shop,units\na,10\nb,20\n",
    "marked.csv": "# Ticket,units\n#101,5\n#102,6\nEXT-7,10\nEXT-8,20\n",
    "titled.csv": "Sales\n\nshop,units\n" + "a,100\n" * 3 + "\nSource: us\n",
    "jupyter-agent.toml": '[templates.here]\nruntime = "host"\ndefault = true\n',
}
SUM = "awk -F, 'NR > 1 { n += $2 } END { print n }' \"$PARAM_DATA\" | tee output/total.txt"
TURNS = {
    "clean.csv": ({}, 30),
    "marked.csv": ({}, 30),
    "titled.csv": ({"range": "A3:B6"}, 300),
}


def replies(name, options, total):
    inputs, table = [{"name": "data", "type": "table"}], {"file": f"@file:{name}"}
    request = {"data": table | {"options": options}}
    script_id = name.removesuffix(".csv")
    return (
        Call("create_script", name=script_id, script_type="shell", content=SUM, inputs=inputs),
        Call("create_script_analysis", script_id=script_id, request_param=request),
        f"The total is {total}.",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model:
        root = Path(scratch, "project")
        root.mkdir()
        for name, text in FILES.items():
            (root / name).write_text(text)
        grants = "write,analysis_node,unisolated"
        os.environ.update(model.environ, JUPYTER_AGENT_HOME=scratch, JUPYTER_AGENT_ALLOW=grants)
        for name, turn in TURNS.items():
            model.add(*replies(name, *turn))
            turn = Conversation(ProjectFolder(root)).ask(f"add up @file:{name}")
            print(turn.text, [path.read_text() for path in turn.files.values()])
        shutil.copytree(root / "analysis/recordings", sys.argv[1])
