"""What a model step costs beyond the bare SDK, early and late in one long turn.

python benchmarks/steps.py

The model is scripted, and calls a tool that returns 1 kB. A step is timed from one call of that
tool to the next. At each call, the bare SDK sends the same request again and reads its stream, so
noise hits both alike. CPU time is the asking thread's, which leaves out the server and the disk.
"""

import os
import statistics
import time
from pathlib import Path
from typing import Any

import anthropic

from _common import report, scratch
from jupyter_agent import tool
from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.testing import Call, Reply, Request, ScriptedModel
from jupyter_agent.tools.screen import Screen

ROUNDS = 20
TIMED = [range(first, first + ROUNDS) for first in (2, 200)]
LAST_STEP = TIMED[-1].stop
CLOCKS = {"": time.perf_counter, ", CPU time": time.thread_time}
RESULT = "A line of a result, as long as a row of a table.\n" * 20


class Notebook:
    def __init__(self, **variables: Any) -> None:
        self.variables = variables

    def recent_cells(self) -> list[str]:
        return []

    def screen(self) -> Screen:
        return Screen([])

    def last_error(self) -> None:
        return None


def now() -> dict[str, float]:
    return {name: clock() * 1000 for name, clock in CLOCKS.items()}


def main(folder: Path, model: ScriptedModel) -> None:
    os.environ.update(model.environ)
    os.environ.update(JUPYTER_AGENT_MAX_STEPS=str(LAST_STEP), JUPYTER_AGENT_MAX_COST="1000")
    sdk = anthropic.Anthropic()
    called, returned = {}, {}

    def answer(request: Request) -> Reply:
        del model.requests[:-1]  # Or collecting the server's garbage would be timed too.
        step = len(request.messages) // 2 + 1
        return Reply("On.", Call("mark", step=step)) if step < LAST_STEP else Reply("Done.")

    @tool(operations=["read"])
    def mark(step: int) -> dict[str, str]:
        """Note the time."""
        called[step] = now()
        if any(step in steps for steps in TIMED):
            list(sdk.messages.create(**model.requests[-1].body))
        returned[step] = now()
        return {"text": RESULT}

    model.default = answer
    notebook: Any = Notebook(mark=mark)
    Conversation(ProjectFolder(folder)).ask("Go on until you are done.", notebook=notebook)
    for clock in CLOCKS:
        for steps in TIMED:
            ours = statistics.median(called[n][clock] - returned[n - 1][clock] for n in steps)
            bare = statistics.median(returned[n][clock] - called[n][clock] for n in steps)
            report(f"A step, from step {steps.start}{clock}", ours, bare, "ms", more=20)


if __name__ == "__main__":
    with scratch() as temporary, ScriptedModel() as scripted:
        main(temporary, scripted)
