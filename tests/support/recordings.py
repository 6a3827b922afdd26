"""An analyst's project, whose conversation can be restarted and whose folder can be cloned."""

import json
import shutil
import subprocess
from pathlib import Path

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.turn import Notice
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.testing import Call

ON_HOST = '[templates.here]\nruntime = "host"\ndefault = true\n'
GRANTS = "write,analysis_node,execute,unisolated"
BATCH = {"JUPYTER_AGENT_ALLOW": "recorded,unisolated", "JUPYTER_AGENT_REPLAY": "only"}

# The sum of a file's numbers that reach a minimum.
TOTAL = """\
total=0
while read -r n; do (( n >= PARAM_MINIMUM )) && total=$((total + n)); done < "$PARAM_DATA"
echo $total | tee output/total.txt
"""
DOUBLE = 'echo $(( 2 * $(cat "$PARAM_DATA") )) | tee output/double.txt\n'
DATA = {"name": "data", "type": "file"}
MINIMUM = {"name": "minimum", "type": "integer", "default": 0}


def script(name, code, *inputs):
    inputs = list(inputs or (DATA, MINIMUM))
    return Call("create_script", name=name, script_type="shell", content=code, inputs=inputs)


def run(script_id, node="", **values):
    return Call("create_script_analysis", script_id=script_id, node_name=node, request_param=values)


def total(answer="The total is 60.", **values):
    """A whole turn: write the script, run it, answer."""
    return script("total", TOTAL), run("total", **values or {"data": "@file:$path"}), answer


def clone(root, to):
    """Copy only what git would keep."""
    git = ["git", f"--git-dir={to}.git", f"--work-tree={root}"]
    subprocess.run(["git", "init", "--quiet", "--bare", f"{to}.git"], check=True)
    listing = [*git, "ls-files", "--others", "--exclude-standard", "-z"]
    for name in subprocess.check_output(listing, cwd=root, text=True).split("\0")[:-1]:
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / name, to / name, follow_symlinks=False)
    return to


def notices(turn):
    return "\n".join(step.text for step in turn.steps if isinstance(step, Notice))


def made(turn):
    """What each output of a turn holds, by its name."""
    return {Path(name).stem: path.read_text().strip() for name, path in turn.files.items()}


class Analyst:
    def __init__(self, root, model, kernel):
        self.root, self.model, self.kernel = root, model, kernel
        self.restart()

    def restart(self, **variables):
        self.kernel.variables.update(variables)
        self.conversation = Conversation(ProjectFolder(self.root))

    def ask(self, prompt, *replies, **options):
        """With no replies, the model must not be asked."""
        self.model.add(*replies)
        asked = len(self.model.requests)
        self.conversation.project.refresh()
        turn = self.conversation.ask(prompt, notebook=self.kernel, **options)
        assert len(self.model.requests) == asked + len(replies)
        return turn

    def write(self, name, *lines):
        (self.root / name).write_text("".join(f"{line}\n" for line in lines))

    def steps(self, turn):
        steps = json.loads((self.root / turn.recording).read_text())["steps"]
        return [step.get("tool", step["type"]) for step in steps]

    def ids(self, folder):
        return sorted(path.name for path in (self.root / "analysis" / folder).iterdir())
