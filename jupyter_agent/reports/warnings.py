"""The warnings that a result rests on: those of its run, and of the runs upstream."""

from collections.abc import Iterable, Sequence

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.reports.lineage import maker, with_upstream
from jupyter_agent.runs.records import Run, node_folder, producer
from jupyter_agent.wording import counted, listed

MOST_WARNINGS = 40
FINDINGS_FILE = "checks.json"


class Findings(storage.Stored):
    """What the checks said of a run's inputs, when a replay last made it or found it cached."""

    warnings: list[tuple[str, str]]  # each with a wording that quotes no data


def save_findings(
    project: ProjectFolder, runs: Iterable[tuple[str, str]], found: Sequence[Quoting]
) -> None:
    """Store findings with the runs, for the steps downstream and for pages that are made later."""
    content = Findings(warnings=[(each.text, each.discreet) for each in found]).to_json()
    for node_id, run_id in runs:
        path = node_folder(project, node_id) / "runs" / run_id / FINDINGS_FILE
        if found:
            storage.write_atomic(path, content)
        elif path.exists():
            path.unlink(missing_ok=True)


def warnings_of(
    project: ProjectFolder, runs: Iterable[Run], *, just_made: bool = False
) -> list[Quoting]:
    """Return the warnings of the checks, the reader and the scripts, earliest step first.

    If the runs were `just_made`, their own checks are left to the turn, since a cached run still
    has those of the last turn that used it. A warning has the same words wherever it shows, so that
    a page can list it once.
    """
    nodes: dict[tuple[str, str], list[str]] = {}
    runs = list(runs)
    own = {run.id for run in runs if just_made}
    for run in with_upstream(project, runs):
        for wordings in () if run.id in own else _findings(project, run):
            nodes.setdefault(wordings, [])
        for wordings in run.warnings:
            # A workflow's nodes run one script on many files, and only the node tells which.
            nodes.setdefault(wordings, []).extend([run.node_id] * (run.node_type == "scheduler"))
    found = [Quoting.join(Quoting(*wordings), _place(ids)) for wordings, ids in nodes.items()]
    if more := found[MOST_WARNINGS:]:
        found[MOST_WARNINGS:] = [Quoting.of(f"The logs have {counted(len(more), 'more warning')}.")]
    return found


def warnings_behind(project: ProjectFolder, file_ids: Iterable[str]) -> list[Quoting]:
    """Return the warnings of the runs that made these files."""
    one_of_each = {made_by: each for each in file_ids if (made_by := producer(each))}
    try:
        makers = [maker(project, file_id) for file_id in one_of_each.values()]
        return warnings_of(project, filter(None, makers))
    except UserError as error:  # A damaged record upstream must not undo a run that has ended.
        return [Quoting.join("The warnings of an earlier step cannot be read.", error)]


def _findings(project: ProjectFolder, run: Run) -> list[tuple[str, str]]:
    path = run.folder(project) / FINDINGS_FILE
    return storage.load(path, Findings).warnings if path.is_file() else []


def _place(node_ids: list[str]) -> str:
    names = listed(f"`{each}`" for each in node_ids)
    return names and f"(In {names}.)"
