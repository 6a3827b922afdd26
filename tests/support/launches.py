"""Runs on a runtime alone, with no supervisor."""

import uuid
from contextlib import suppress

import psutil

from jupyter_agent.project.templates import Spec, Template
from jupyter_agent.runs.executors import Executors
from jupyter_agent.runs.runtimes import Runtimes
from jupyter_agent.runs.runtimes.base import Exit, Launch, Target
from jupyter_agent.runs.runtimes.kernel import Kernel
from support.waiting import eventually


def new_executor(target):
    """One that remembers nothing, as another process would have."""
    return Executors(Runtimes())[target]


def unique_sleep():
    """A command that can be told from every other on the machine."""
    return f"sleep {10**6 + uuid.uuid4().int % 10**8}"


def alive(command):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if " ".join(process.cmdline()) == command:
                found.append(process)
    return found


class Bench:
    """A project folder, and launches in it on one template."""

    def __init__(self, root, template, spec=None, unisolated=False):
        self.project = root / "my project 数据"
        self.project.mkdir()
        self.template, self.spec, self.unisolated = template, spec or {}, unisolated
        self.runtimes = Runtimes()
        self.executors = Executors(self.runtimes)
        self.launches = []

    @property
    def runtime(self):
        return self.runtimes[self.target().runtime]

    @property
    def executor(self):
        return self.executors[self.target()]

    def target(self, template=None, spec=None):
        return Target(
            template_id="test",
            template=Template(**{**self.template, **(template or {})}),
            spec_id="small",
            spec=Spec(**{**self.spec, **(spec or {})}),
            kernel=Kernel.current(),
        )

    def launch(self, script, *, template=None, spec=None, **fields):
        name = uuid.uuid4().hex
        folder = self.project / "runs" / name
        (folder / "output").mkdir(parents=True)
        usual = {
            "id": name,
            "target": self.target(template, spec),
            "command": ["bash", "-c", script],
            "project": self.project,
            "workdir": folder,
            "control": self.project / ".control" / name,
            "log": folder / "command.log",
            "writable": [folder / "output"],
            "unisolated": self.unisolated,
        }
        self.launches.append(Launch(**{**usual, **fields}))
        return self.launches[-1]

    def start(self, script, **options):
        launch = self.launch(script, **options)
        self.executor.start(launch)
        return launch

    def wait(self, launch):
        def ended():
            [state] = self.executor.poll([launch])
            return state if isinstance(state, Exit) else None

        return eventually(ended)

    def run(self, script, **options):
        launch = self.start(script, **options)
        return self.wait(launch), launch.log.read_text()

    def output(self, script, **options):
        ending, log = self.run(script, **options)
        assert ending.success, (ending, log)
        return log

    def close(self):
        for launch in self.launches:
            self.executor.stop([launch])
            self.executor.clean_up(launch)


def make_bench(request, root, kind):
    """A bench on a runtime, with the fixtures of the services that it needs."""
    need = request.getfixturevalue
    spec = {"slurm": {"partition": need("slurm")}} if "slurm" in kind else {}
    if kind == "docker":
        template = {"runtime": "docker", "image": need("python_image"), "pull_policy": "never"}
    elif "apptainer" in kind:
        template = {"runtime": "apptainer", "image": need("apptainer_image")}
    else:
        need("no_bubblewrap" if kind == "unisolated" else "bubblewrap")
        template = {"runtime": "host"}
    bench = Bench(root, template, spec, unisolated=kind == "unisolated")
    request.addfinalizer(bench.close)
    return bench
