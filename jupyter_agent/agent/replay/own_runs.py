"""Pointing recorded work at the runs of this conversation, and not at those of another day."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from jupyter_agent.project.recordings import Use
from jupyter_agent.runs.records import OUTPUT_PATH
from jupyter_agent.tools.context import Context

_REFERENCE = re.compile(r"@analysis_node:([\w.-]*\w)")


def named_in(text: str) -> Iterator[tuple[str, str]]:
    """Yield each node whose output a text names, with the run's id if it names one."""
    yield from OUTPUT_PATH.findall(text)
    yield from ((node, "") for node in _REFERENCE.findall(text))


class ConversationRuns:
    """The runs of this turn and the earlier ones.

    `earlier` has each earlier turn's recording id and runs.
    """

    def __init__(self, ctx: Context, earlier: Iterable[tuple[str, list[tuple[str, str]]]]) -> None:
        self._ctx = ctx
        self.now: list[tuple[str, str]] = []
        self._turns = {**dict(earlier), "": self.now}

    def has(self, node: str) -> bool:
        ran = any(node == each for runs in self._turns.values() for each, _ in runs)
        return ran or node in self._ctx.own_runs

    def uses(self, text: str, prompt: str) -> list[Use]:
        """Describe the runs that a text names, so that a replay can find their counterparts."""
        found = []
        for node, run in dict.fromkeys(named_in(text)):
            if (node, run) in named_in(prompt):  # The person chose it.
                continue
            turn = next((k for k in reversed(self._turns) if (node, run) in self._turns[k]), None)
            if turn is not None:
                number = self._runs_of(turn, node).index(run) + 1
                found.append(Use(node=node, run=run, turn=turn, number=number))
            elif run == self._ctx.latest_run_id(node) if run else self.has(node):
                found.append(Use(node=node, run=run))
        return found

    def find(self, use: Use) -> str:
        """Return this conversation's counterpart of a recorded run, or "" if there is none."""
        if use.number:
            return "".join(self._runs_of(use.turn, use.node)[use.number - 1 : use.number])
        if not use.run and not self.has(use.node):
            return ""
        return self._latest(use.node) or self._ctx.latest_run_id(use.node)

    def follow(self, text: str, uses: Iterable[Use]) -> str:
        now = {(use.node, use.run): self.find(use) for use in uses if use.run}

        def followed(match: re.Match[str]) -> str:
            node = match[1]
            run = now.get((node, match[2])) if match[2] else self._latest(node)
            return f"nodes/{node}/runs/{run}/" if run else match[0]

        return OUTPUT_PATH.sub(followed, text)

    def _latest(self, node: str) -> str:
        """Return this notebook's latest run of a node.

        The node's `output` link may by now lead to another batch's run.
        """
        return dict(self.now).get(node) or self._ctx.own_runs.get(node, "")

    def _runs_of(self, turn: str, node: str) -> list[str]:
        return [run for each, run in self._turns.get(turn, ()) if each == node]
