"""Which nodes are stale, followed through to those that take their outputs."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.workflows import workflows
from jupyter_agent.reports.current_nodes import Current, CurrentNodes, count_runs
from jupyter_agent.reports.workflows import WorkflowStatus, workflow_status
from jupyter_agent.runs import records
from jupyter_agent.runs.reading import latest_run
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.staleness import Staleness


@dataclass
class NodeStatus:
    status: records.Status | Literal["not_run"]
    stale: str = ""  # Why it is stale, if it is.
    run: Run | None = None  # Only `Status.of` is sure to load it.
    follows: Sequence[str] = ()  # The nodes whose latest outputs it takes.
    remembered: Current | None = None


class Status:
    """Works out which nodes are stale. It examines each only once, so use a new one each time."""

    def __init__(self, project: ProjectFolder) -> None:
        self.project = project
        self._staleness = Staleness(project)
        self.hashes = self._staleness.cache.hashes
        self._known: dict[str, NodeStatus] = {}
        self._workflows: dict[str, WorkflowStatus] = {}

    def of(self, node_ids: Iterable[str]) -> dict[str, NodeStatus]:
        found = self._of(node_ids, None)
        for node_id, node in found.items():
            if node.remembered and not node.run:
                node.run = records.load_run(self.project, node_id, node.remembered.run_id)
        return found

    def _of(self, node_ids: Iterable[str], memo: CurrentNodes | None) -> dict[str, NodeStatus]:
        wanted = list(node_ids)
        pending = list(wanted)
        takers: dict[str, list[str]] = defaultdict(list)
        while pending:
            if (node_id := pending.pop()) not in self._known:
                found = self._known[node_id] = self._own(node_id, memo)
                for maker in found.follows:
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

    def of_project(self) -> tuple[dict[str, NodeStatus], Counter[str]]:
        """Return the nodes, and the number of runs with each status.

        A node that its workflow no longer has is left out, since nothing would run it again.
        """

        def in_use(node_id: str) -> bool:
            members = self._workflow_of(node_id).nodes
            return not members or node_id in members

        node_ids, memo = nodes(self.project).ids(), CurrentNodes(self.project, self._staleness)
        found = self._of(filter(in_use, node_ids), memo)
        memo.save()
        runs: Counter[str] = Counter()
        for node_id in node_ids:
            node = found.get(node_id) or NodeStatus("not_run")
            known = node.remembered
            runs.update(known.runs if known else count_runs(self.project, node_id, node.run))
        return found, runs

    def of_workflow(self, workflow_id: str) -> WorkflowStatus:
        if workflow_id not in self._workflows:
            self._workflows[workflow_id] = workflow_status(self.project, workflow_id)
        return self._workflows[workflow_id]

    def why_workflow_is_stale(self, workflow_id: str) -> str:
        """Return why a workflow or its first stale node is stale, or "" if all are current."""
        found = self.of_workflow(workflow_id)
        if found.stale:
            return found.stale
        members = self.of(each for each in found.nodes if each in nodes(self.project))
        stale = (f"in `{name}`, {node.stale}" for name, node in members.items() if node.stale)
        return next(stale, "")

    def _own(self, node_id: str, memo: CurrentNodes | None) -> NodeStatus:
        in_workflow = self._workflow_of(node_id).nodes.get(node_id, "")
        if memo and (known := memo.recall(node_id)):
            return NodeStatus(known.status, in_workflow, None, known.follows, known)
        try:
            run = latest_run(self.project, node_id)
        except UserError as error:  # one damaged record must not hide the others
            return NodeStatus("not_run", f"its last run cannot be read: {error}")
        if run is None or not run.ended:
            return NodeStatus(run.status if run else "not_run", run=run)
        follows = _followed(run)
        reason = memo.examine(run, follows) if memo else self._staleness.reason(run)
        return NodeStatus(run.status, reason or in_workflow, run, follows)

    def _workflow_of(self, node_id: str) -> WorkflowStatus:
        """The status of the workflow that a node is a step of."""
        workflow_id, dot, _ = node_id.partition(".")
        is_step = dot and (workflow_id in self._workflows or workflow_id in workflows(self.project))
        return self.of_workflow(workflow_id) if is_step else WorkflowStatus()


def _followed(run: Run) -> list[str]:
    """Return the nodes whose latest outputs a run takes, but not those it names by run id."""
    makers = {made for each in run.input_files if (made := records.producer(each.file_id))}
    named = set(records.RUN_ID.findall(json.dumps(run.request_param))) if makers else set()
    return sorted({node_id for node_id, run_id in makers if run_id not in named})
