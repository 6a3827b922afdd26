"""Scripts and nodes in a project, made and run through the tools."""

import dataclasses
import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.reading import get_run, list_runs
from jupyter_agent.runs.supervisor import supervisor_of
from jupyter_agent.runs.waiting import follow
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from support.files import put
from support.waiting import eventually

# Says that it began, then waits until the test lets it go on. cached/ is shared with the test.
GATED = """
echo "began $PARAM_N" | tee -a "$NODE_CACHED_DIR/starts"
until [ -e "$NODE_CACHED_DIR/go" ]; do sleep 0.02; done
echo "$PARAM_N" > output/n.txt
echo ended
"""
N = {"name": "n", "type": "integer", "default": 1}


@dataclasses.dataclass
class Variables:
    """A notebook, as far as runs need one."""

    variables: dict


class Analyses:
    def __init__(self, root):
        self.root = root
        self.project = ProjectFolder(root)
        self.variables = {}

    def configure(self, settings):
        with (self.root / "jupyter-agent.toml").open("a") as file:
            file.write(f"{settings}\n")
        self.project.refresh()

    def on(self, request, runtime, image="tiny_image"):
        """Make `host` or `docker` the default, with the fixtures of what it needs."""
        if runtime == "host":
            request.getfixturevalue("bubblewrap")
            return self
        name = request.getfixturevalue(image)
        self.configure(
            f'[templates.box]\nruntime = "docker"\nimage = "{name}"\n'
            'pull_policy = "never"\ndefault = true'
        )
        return self

    def ctx(self, **fields):
        usual = {"confirmed": True, "notebook": Variables(self.variables)}
        return Context(self.project, "python", **(usual | fields))

    def call(self, tool, /, **arguments):
        return call_tool(self.ctx(), tool, arguments).result

    def script(self, code, *inputs, name="s", kind="shell", outputs=()):
        made = self.call(
            "create_script",
            name=name,
            script_type=kind,
            content=code,
            inputs=list(inputs),
            outputs=list(outputs),
        )
        assert "error" not in made, made
        return made["script_id"]

    def node(self, code, *inputs, values=None, run=True, spec="", **script):
        """A script and its node, both named `s` unless told; the result of making the node."""
        script_id = self.script(code, *inputs, **script)
        return self.call(
            "create_script_analysis", script_id=script_id, request_param=values, run=run, spec=spec
        )

    def run(self, node="s", **arguments):
        return self.call("run_analysis_node", analysis_node_id=node, **arguments)

    def update(self, node="s", run=True, **values):
        return self.call(
            "update_script_analysis", analysis_node_id=node, request_param=values, run=run
        )

    def get(self, node="s"):
        return self.call("get_analysis_node", analysis_node_id=node)

    def write(self, file_id, text):
        return put(self.root / file_id, text)

    def starts(self, node="s"):
        path = self.root / f"analysis/nodes/{node}/cached/starts"
        return path.read_text().splitlines() if path.exists() else []

    def began(self, count=1, node="s"):
        eventually(lambda: len(self.starts(node)) >= count)

    def release(self, node="s"):
        self.write(f"analysis/nodes/{node}/cached/go", "")

    def wait(self, run_id):
        *_, run = follow(self.project, get_run(self.project, run_id))
        return run

    def close(self):
        active = list_runs(self.project, limit=None, active=True)
        supervisor_of(self.project).stop([run.id for run in active])


def make_analyses(request, root):
    analyses = Analyses(root)
    request.addfinalizer(analyses.close)
    return analyses


@contextmanager
def process(*command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as started:
        try:
            yield started
        finally:
            started.kill()


def kill_group(started):
    os.killpg(started.pid, signal.SIGKILL)
    started.wait()


def text_of(result, name=None):
    """The content of a successful run's only output, or of the named one."""
    assert result["success"], (result.get("error"), result.get("log"))
    [output] = [each for each in result["outputs"] if name in (None, each["name"])]
    return Path(output["path"]).read_bytes().decode()


def json_of(result, name=None):
    return json.loads(text_of(result, name))
