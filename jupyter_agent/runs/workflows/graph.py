"""The nodes of one run of a workflow: which are ready, and what each takes from those before it."""

from collections import Counter, deque
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.workflows import node_id
from jupyter_agent.runs.input_files import FileInput
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.work import Work
from jupyter_agent.runs.workflows import items, values
from jupyter_agent.runs.workflows.planning import Arguments, Planned, PlannedStep, checked
from jupyter_agent.runs.workflows.record import ENDINGS, NodeState, State

Place = tuple[str, int]
"""A step, and the number of one of its nodes."""


class Graph:
    """Tracks a workflow run's nodes. It is plain data, so that another process can take it over."""

    def __init__(self, planned: Planned) -> None:
        self.planned = planned
        self.nodes: dict[str, list[NodeState]] = {}
        self.ready: dict[str, deque[int]] = {name: deque() for name in planned.steps}
        self.runs: dict[Place, Run] = {}  # of the nodes that have succeeded
        self._endings: dict[str, Counter[State]] = {name: Counter() for name in planned.steps}
        self._released: set[Place] = set()
        # For each step, those that it needs, and whether it needs only its own node of each.
        self._needs: dict[str, dict[str, bool]] = {name: {} for name in planned.steps}
        for step in planned.steps.values():
            needs = self._needs[step.id]
            for name, binding in step.wired.step.bindings.items():
                if binding.step:
                    paired = self._is_paired(step, name)
                    needs[binding.step] = needs.get(binding.step, True) and paired
            self._make_nodes(step)
            self._release(step.id, range(len(step.labels)))

    @property
    def size(self) -> int:
        return sum(map(len, self.nodes.values()))

    def node(self, place: Place) -> NodeState:
        return self.nodes[place[0]][place[1]]

    def work(self, project: ProjectFolder, place: Place) -> Work:
        """The work of a node that is ready, on the very runs that came before it in this graph."""
        step, number = self.planned.steps[place[0]], place[1]
        wired = step.wired
        given: dict[str, Any] = {}
        for name, binding in wired.step.bindings.items():
            if not binding.step:
                continue
            own = self._is_paired(step, name)
            numbers = [number] if own else range(len(self.nodes[binding.step]))
            files = self._files(project, binding.step, binding.output, numbers)
            whose = f"The output `{binding.output}` of step `{binding.step}`"
            if name in wired.itemwise and not own:
                if not files:
                    raise UserError(f"{whose} has no files: there is nothing to scatter over.")
                files = files[number : number + 1]
            if wired.inputs[name].multiple:
                given[name] = files or None
            elif len(files) > 1:
                raise UserError(f"{whose} has {len(files)} files, and `{name}` takes one.")
            else:
                given[name] = files[0] if files else None
        upstream = checked(project, wired, given) if given else Arguments()
        return self.planned.work(step, number, upstream)

    def end(self, project: ProjectFolder, place: Place, state: State, run: Run | None) -> None:
        """Note how a node ended, and release or skip those that waited for it."""
        node = self.node(place)
        node.state, node.run_id = state, run.id if run else ""
        if run and node.succeeded:
            self.runs[place] = run
            self._scatter_over(project, place[0])
        self._ended(place)

    def skip_the_rest(self) -> None:
        for name, nodes in self.nodes.items():
            self.ready[name].clear()
            for node in nodes:
                if node.state not in ENDINGS:
                    node.state, node.note, node.discreet_note = "skipped", "", ""

    def _ended(self, place: Place) -> None:
        name, number = place
        self._endings[name][self.node(place).state] += 1
        for later, needs in self._needs.items():
            if needs.get(name):
                self._release(later, [number])
            elif name in needs and self._is_over(name):
                self._release(later, range(len(self.nodes[later])))

    def _release(self, name: str, numbers: range | list[int]) -> None:
        needs = self._needs[name]
        wholes = [each for each, paired in needs.items() if not paired]
        if not all(map(self._is_over, wholes)):
            return
        broken = any(self._endings[e]["failed"] or self._endings[e]["skipped"] for e in wholes)
        for number in numbers:
            before = [self.nodes[each][number] for each, paired in needs.items() if paired]
            if (name, number) in self._released or any(e.state not in ENDINGS for e in before):
                continue
            self._released.add((name, number))
            if broken or not all(each.succeeded for each in before):
                self.nodes[name][number].state = "skipped"
                self._ended((name, number))
            else:
                self.ready[name].append(number)

    def _is_over(self, name: str) -> bool:
        return self._endings[name].total() == len(self.nodes[name])

    def _is_paired(self, step: PlannedStep, name: str) -> bool:
        earlier = self.planned.steps[step.wired.step.bindings[name].step]
        return name in step.wired.itemwise and earlier.wired.scatter is not None

    def _scatter_over(self, project: ProjectFolder, name: str) -> None:
        """Create the nodes of each step that scatters over this step's output files."""
        for step in self.planned.steps.values():
            scatter = step.wired.scatter
            if scatter is None or scatter[:2] != ("output", name):
                continue
            if files := self._files(project, name, scatter.part, [0]):
                step.labels = items.labels(files, discreet=self.planned.discreet)
                step.own = [Arguments() for _ in files]
                self._make_nodes(step)

    def _make_nodes(self, step: PlannedStep) -> None:
        ids = (node_id(self.planned.id, step.id, label) for label in step.labels)
        self.nodes[step.id] = [NodeState(id=each) for each in ids]

    def _files(
        self, project: ProjectFolder, name: str, output: str, numbers: range | list[int]
    ) -> list[FileInput]:
        declared = self.planned.steps[name].wired.outputs[output]
        runs = (self.runs[name, number] for number in numbers)
        return [file for run in runs for file in values.outputs_of(project, run, declared)]
