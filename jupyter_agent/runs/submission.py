"""Turns approved work into a run: a cached one, one in progress, or a new one in the queue."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.project.credentials import own_secrets, without
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.home import user_name
from jupyter_agent.project.nodes import PARAMS_FILE, VARIABLES_FILE, nodes
from jupyter_agent.project.packages import lock_of
from jupyter_agent.project.scripts import LINK_HINT, links_left_out
from jupyter_agent.project.storage import write_atomic
from jupyter_agent.runs import records, retention, templates
from jupyter_agent.runs.cache import Cache, files_in, key_of
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.packages.layers import Layers
from jupyter_agent.runs.queue import Job
from jupyter_agent.runs.records import Facts, Run
from jupyter_agent.runs.runtimes.base import Launch, OnProgress
from jupyter_agent.runs.runtimes.control import remove_folder
from jupyter_agent.runs.space import keep_reserve, needing_room
from jupyter_agent.runs.staging import Staging
from jupyter_agent.runs.supervisor import supervisor_of
from jupyter_agent.runs.templates import passed_variables, project_view
from jupyter_agent.runs.work import Work
from jupyter_agent.wording import listed


@dataclass(frozen=True)
class Submission:
    how: Literal["queued", "joined", "cached", "invalid"]
    run: Run | None = None  # None only if invalid
    reason: str = ""  # why the cache did or did not serve it
    errors: Sequence[str | Quoting] = ()  # what is wrong with its inputs


@dataclass(frozen=True)
class _Draft:
    """A run whose folder is ready, and which only its row and record are missing from."""

    work: Work
    run: Run
    job: Job
    staging: Staging


def submit(
    project: ProjectFolder,
    works: Sequence[Work],
    *,
    force: bool = False,
    user: str = "",
    progress: OnProgress = lambda line: None,
    prepare: bool = True,
    cache: Cache | None = None,
) -> list[Submission]:
    """Submit work whose nodes are saved, all in one commit. Wait for it with a `Watch`.

    A caller with many batches can prepare its templates itself. One that has already read the
    inputs passes its `cache`, so that they are not read again.
    """
    submitter = _Submitter(project, cache or Cache(project), force, user or user_name())
    if prepare:
        for target in {work.target.template_id: work.target for work in works}.values():
            templates.prepare(project, target, progress)
    with needing_room(project), submitter.undo:
        stages = [submitter.consider(work) for work in works]
        if any(isinstance(stage, _Draft) for stage in stages):
            with project.db.transaction():
                stages = [submitter.enqueue(s) if isinstance(s, _Draft) else s for s in stages]
                submitter.cache.hashes.save()
        submitter.undo.pop_all()
    submitter.cache.hashes.save()
    submissions = [stage for stage in stages if isinstance(stage, Submission)]
    for each in submissions:
        if each.run and (each.how == "queued" or not _is_shown(project, each.run)):
            records.show_as_latest(project, each.run)
        if each.run and each.how != "queued":
            _show_parameters(project, each.run)
    return submissions


class _Submitter:
    def __init__(self, project: ProjectFolder, cache: Cache, force: bool, user: str) -> None:
        self.project, self.force, self.user = project, force, user
        self.cache = cache
        self.secrets = own_secrets(project.settings)
        self.supervisor = supervisor_of(project)
        self.undo = ExitStack()  # removes the drafts' folders after an error or an interrupt

    def consider(self, work: Work) -> Submission | _Draft:
        if work.parameters.errors:
            return Submission("invalid", errors=list(work.parameters.errors.values()))
        facts = self.cache.facts(work)
        if self.force:
            return self._draft(work, facts, "it was forced to run")
        self._catch_up(work)
        found = self._existing(work, facts)
        return found if isinstance(found, Submission) else self._draft(work, facts, found)

    def enqueue(self, draft: _Draft) -> Submission:
        """Queue a draft. The caller holds the write lock, so equal work gets only one run."""
        run, job = draft.run, draft.job
        found = "" if self.force else self._existing(draft.work, run.facts)
        if isinstance(found, Submission):
            remove_folder(run.folder(self.project))
            remove_folder(job.launch.control)
            return found
        self.supervisor.queue.add(job)
        records.save_run(self.project, run)
        retention.mark_used(self.project, run)
        draft.staging.write_node()
        return Submission("queued", run, run.cache_reason)

    def _catch_up(self, work: Work) -> None:
        """Finish or recover the node's latest run, so that its work is not repeated.

        This matters when the run's caller was killed, or the database was lost.
        """
        run_id = records.latest_id(self.project, work.node_id)
        unfinished = run_id and self.supervisor.queue.job_path(run_id).exists()
        if unfinished and (run := records.load_run(self.project, work.node_id, run_id)):
            self.supervisor.fresh(run)

    def _existing(self, work: Work, facts: Facts) -> Submission | str:
        """The run that does or did this work; else why there is none."""
        # The queue is checked first, so that a run that ends in between is found in the cache.
        run_id = self.supervisor.queue.doing(work.node_id, _work_key(work, facts))
        if run_id and (run := records.load_run(self.project, work.node_id, run_id)):
            return Submission("joined", run, "the same work was already in progress")
        run, reason = self.cache.look_up(work, facts)
        if run is None:
            return reason
        retention.mark_served(self.project, run)
        return Submission("cached", run, reason)

    def _draft(self, work: Work, facts: Facts, reason: str) -> Submission | _Draft:
        project, target, script = self.project, work.target, work.script
        run = Run(
            id=records.new_run_id(key_of(facts)),
            node_id=work.node_id,
            node_type=work.node.type,
            script_id=script.id if script else "",
            script_type=script.script.type if script else "shell",
            request_param=work.node.request_param,
            secret_inputs=[
                name
                for name, value in work.parameters.values.items()
                if isinstance(value, str) and without(self.secrets, value) != without(set(), value)
            ],
            facts=facts,
            input_files=self.cache.input_files(work),
            cache_reason=reason,
            not_cacheable=work.not_cacheable,
            template_id=target.template_id,
            spec_id=target.spec_id,
            runtime=target.runtime if target.executor == "local" else target.executor,
            image=target.template.image,
            network=work.network,
            isolated=work.isolated,
            user=self.user,
            notebook=project.notebook,
            submitted=time.time(),
        )
        folder, control = run.folder(project), records.control_folder(project, run.id)
        if (nodes(project).path(work.node_id) / "runs").is_symlink():
            raise UserError(f"{folder.parent} is a link, and runs are never written through one.")
        staging = Staging(project, work, self.cache, folder)
        if staging.errors:
            return Submission("invalid", errors=staging.errors)
        run.warnings = staging.warnings
        if script and (links := links_left_out(project, script)):
            warning = f"A link in the script's folder was left out: {listed(links)}. {LINK_HINT}"
            run.warnings.append((warning, warning))
        layers = self._layers(work)
        keep_reserve(project)
        self.undo.callback(remove_folder, folder)
        self.undo.callback(remove_folder, control)
        staging.write_run()
        launch = Launch(
            id=run.id,
            target=target,
            command=work.starter.command,
            project=project.root,
            workdir=folder,
            control=control,
            log=folder / records.LOG_FILE,
            readable=[folder, *layers, *(staging.mounts if script else project_view(project))],
            writable=[staging.output, staging.cached],
            variables=passed_variables(target.spec) | staging.variables,
            layers=layers,
            network=work.network,
            unisolated=not work.isolated,
            image=facts.environment if target.template.image else "",
        )
        files = (file for value in work.parameters.values.values() for file in files_in(value))
        stamps = self.cache.hashes.stamps
        job = Job(
            node_id=work.node_id,
            work=_work_key(work, facts),
            launch=launch,
            outputs=work.outputs,
            stamps={str(path): stamps[path] for file in files for path in file.members.values()},
            keep_runs=project.settings.keep_runs,
            keep_size=project.settings.keep_size,
        )
        self.supervisor.queue.save_job(job)
        return _Draft(work, run, job, staging)

    def _layers(self, work: Work) -> list[Path]:
        if not (lock := lock_of(work.script)):
            return []
        layers = Layers(self.project, work.target, self.cache.identity(work.target))
        if layers.ready(lock) != lock:
            raise UserError(
                "The script's packages are no longer installed, or its template has just changed.",
                hint="Run it again.",
            )
        return layers.folders(lock)


def _work_key(work: Work, facts: Facts) -> str:
    """Return a key that is equal for work that can share one run in progress.

    Unlike the cache key it includes the spec, since a run with lower limits may fail.
    """
    spec, folders = work.target.spec.model_dump_json(), facts.empty_folders.items()
    return digest([key_of(facts), spec, work.network, work.isolated, *folders])


def _is_shown(project: ProjectFolder, run: Run) -> bool:
    return records.latest_id(project, run.node_id) == run.id


def _show_parameters(project: ProjectFolder, run: Run) -> None:
    """Copy a run's parameter files to its node's folder, to match the run that the node shows."""
    node = f"{project.analysis}/nodes/{run.node_id}"
    for name in (PARAMS_FILE, VARIABLES_FILE):
        content = _read(f"{node}/runs/{run.id}/{name}")
        if content is not None and content != _read(f"{node}/{name}"):
            with suppress(UserError):
                write_atomic(Path(node, name), content, durable=False)


def _read(path: str) -> bytes | None:
    """Return a file's content, or None if the file is missing or is a link."""
    with suppress(OSError), os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb", 0) as file:
        return file.read()
    return None
