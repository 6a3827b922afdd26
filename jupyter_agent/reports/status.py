"""Which nodes are stale, followed through to those that take their outputs."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.workflows import workflows
from jupyter_agent.reports.workflows import WorkflowStatus, workflow_status
from jupyter_agent.runs import records
from jupyter_agent.runs.reading import latest_run
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.staleness import Staleness


@dataclass
class NodeStatus:
    status: records.Status | Literal["not_run"]
    stale: str = ""  # why, if it is
    run: Run | None = None


class Status:
    """For one look at a project. Each node is examined once, however many depend on it."""

    def __init__(self, project: ProjectFolder) -> None:
        self.project = project
        self._staleness = Staleness(project)
        self.hashes = self._staleness.cache.hashes
        self._known: dict[str, NodeStatus] = {}
        self._workflows: dict[str, WorkflowStatus] = {}

    def of(self, node_ids: Iterable[str]) -> dict[str, NodeStatus]:
        wanted = list(node_ids)
        pending = list(wanted)
        takers: dict[str, list[str]] = defaultdict(list)
        while pending:
            if (node_id := pending.pop()) not in self._known:
                found = self._known[node_id] = self._own(node_id)
                for maker in _followed(found.run):
                    takers[maker].append(node_id)
                    pending.append(maker)
        spreading = deque(sorted(each for each in takers if self._known[each].stale))
        while spreading:
            maker = spreading.popleft()
            for node_id in takers.get(maker, ()):
                if not self._known[node_id].stale:
                    self._known[node_id].stale = f"it takes an output of `{maker}`, which is stale"
                    spreading.append(node_id)
        return {node_id: self._known[node_id] for node_id in wanted}

    def of_project(self) -> dict[str, NodeStatus]:
        """Without the nodes that their workflow no longer has, which nothing would run again."""

        def in_use(node_id: str) -> bool:
            members = self._around(node_id).nodes
            return not members or node_id in members

        return self.of(filter(in_use, nodes(self.project).ids()))

    def of_workflow(self, workflow_id: str) -> WorkflowStatus:
        if workflow_id not in self._workflows:
            self._workflows[workflow_id] = workflow_status(self.project, workflow_id)
        return self._workflows[workflow_id]

    def why_workflow_is_stale(self, workflow_id: str) -> str:
        """Its own reason, or else that of its first stale node. Empty if it is current."""
        found = self.of_workflow(workflow_id)
        if found.stale:
            return found.stale
        members = self.of(each for each in found.nodes if each in nodes(self.project))
        stale = (f"in `{name}`, {node.stale}" for name, node in members.items() if node.stale)
        return next(stale, "")

    def _own(self, node_id: str) -> NodeStatus:
        try:
            run = latest_run(self.project, node_id)
        except UserError as error:  # one damaged record must not hide the others
            return NodeStatus("not_run", f"its last run cannot be read: {error}")
        if run is None or not run.ended:
            return NodeStatus(run.status if run else "not_run", run=run)
        reason = self._staleness.reason(run) or self._around(node_id).nodes.get(node_id, "")
        return NodeStatus(run.status, reason, run)

    def _around(self, node_id: str) -> WorkflowStatus:
        """The status of the workflow that a node is a step of."""
        workflow_id, dot, _ = node_id.partition(".")
        is_step = dot and (workflow_id in self._workflows or workflow_id in workflows(self.project))
        return self.of_workflow(workflow_id) if is_step else WorkflowStatus()


def _followed(run: Run | None) -> set[str]:
    """The nodes whose latest outputs a run takes. One that asks for a certain run follows none."""
    if run is None or not run.ended:
        return set()
    makers = {made for each in run.input_files if (made := records.producer(each.file_id))}
    named = set(records.RUN_ID.findall(json.dumps(run.request_param))) if makers else set()
    return {node_id for node_id, run_id in makers if run_id not in named}
