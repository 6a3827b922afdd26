"""The `docker` runtime, for Docker's socket and Podman's. The engine records each exit."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from docker.errors import APIError, NotFound
from docker.types import Mount

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes.base import (
    Exit,
    Interpreter,
    Launch,
    OnProgress,
    Probe,
    Running,
    Runtime,
    State,
    Target,
    Tty,
    Unstarted,
)
from jupyter_agent.runs.runtimes.control import CANCELLED, Control, out_of_memory, out_of_time
from jupyter_agent.runs.runtimes.docker_engine import Engine
from jupyter_agent.runs.runtimes.entry import ENTRY_INSIDE, IMAGE_VARIABLES, write_entry
from jupyter_agent.runs.runtimes.images import missing_image, must_pull, probe_image
from jupyter_agent.runs.runtimes.mounts import plan_binds

LABEL = "org.jupyter-agent.run"
_LOG_INSIDE = "/.log"
# The run writes its log itself, because the engine's would lose bytes that are not UTF-8. The
# clock is inside, so that it needs no supervisor; a container ends with its first command.
_BOOT = f"""[ -z "$1" ] || ( (sleep "$1" && kill -9 $$) & )
exec "$0" {ENTRY_INSIDE} >>{_LOG_INSIDE} 2>&1"""
# This long past the time limit, a supervisor ends a run that killed its own timer.
_GRACE_SECONDS = 5
_KILLED = 137
_ENGINE_CODES = (_KILLED, 143, 255)  # what an engine that stops or restarts leaves
_ENDED_BY_ENGINE = "The run was ended from outside: its container or the engine was stopped."


class Docker(Runtime):
    poll_seconds = 0.01

    def __init__(self) -> None:
        self._engines: dict[str, Engine] = {}

    def probe(self, target: Target) -> Probe:
        try:
            return probe_image(target, present=bool(self._digest(target)))
        except UserError as error:
            return Probe(usable=False, ready=False, reason=str(error))

    def prepare(self, target: Target, progress: OnProgress) -> None:
        if must_pull(target, present=bool(self._digest(target))):
            self._engine(target).pull(target, progress)

    def identity(self, target: Target) -> str:
        if digest := self._digest(target):
            return digest
        raise missing_image(target)

    def interpreters(self, target: Target) -> frozenset[Interpreter] | None:
        digest = self._digest(target)
        if not digest or target.template.setup:
            return None
        return self._engine(target).interpreters(digest)

    def start(self, launch: Launch) -> str:
        control = Control(launch)
        with control.locked(), self._engine(launch.target).asking() as api:
            found = self._inspect(launch)
            if control.used() or (found and found["State"]["Status"] != "created"):
                return str(found["Id"]) if found else ""
            container = str(found["Id"]) if found else self._create(launch, terminal=False)
            api.start(container)
            control.started.touch()
            return container

    def poll(self, launches: Sequence[Launch]) -> list[State]:
        running: set[str] = set()
        if len(launches) > 1:
            for engine in {self._engine(launch.target) for launch in launches}:
                with engine.asking() as api:
                    listed = api.containers(filters={"label": LABEL, "status": "running"})
                running |= {container["Labels"][LABEL] for container in listed}
        return [
            Running() if launch.id in running and not _overdue(launch) else self._state(launch)
            for launch in launches
        ]

    def stop(self, launch: Launch) -> None:
        control = Control(launch)
        with control.locked():
            if not isinstance(self._state(launch), Exit):
                control.record(CANCELLED)
            self._remove(launch)

    def clean_up(self, launch: Launch) -> None:
        if not Control(launch).recorded():
            self._state(launch)  # the container is the only record so far
        self._remove(launch)
        Control(launch).tidy()

    def open_tty(self, launch: Launch) -> Tty:
        return _ContainerTty(self, launch)

    def _engine(self, target: Target) -> Engine:
        address = target.kernel.docker_host
        return self._engines.setdefault(address, Engine(address))

    def _digest(self, target: Target) -> str | None:
        return self._engine(target).digest(target.template.image)

    def _inspect(self, launch: Launch) -> dict[str, Any] | None:
        with self._engine(launch.target).asking() as api:
            try:
                return dict(api.inspect_container(_name(launch)))
            except NotFound:
                return None

    def _create(self, launch: Launch, *, terminal: bool) -> str:
        engine, spec = self._engine(launch.target), launch.target.spec
        binds = plan_binds(launch)
        shell = write_entry(launch, IMAGE_VARIABLES)
        mounts = [
            Mount("/tmp", None),  # on disk, so it does not count as the run's memory
            Mount(ENTRY_INSIDE, str(Control(launch).entry), "bind", read_only=True),
            *(
                Mount(str(each.destination), str(each.source), "bind", read_only=not each.writable)
                for each in binds
            ),
        ]
        command = [shell, ENTRY_INSIDE]
        if not terminal:
            launch.log.parent.mkdir(parents=True, exist_ok=True)
            launch.log.touch()
            mounts.append(Mount(_LOG_INSIDE, str(launch.log), "bind"))
            command = ["sh", "-c", _BOOT, shell, str(spec.time_limit or "")]
        with engine.asking() as api:
            host_config = api.create_host_config(
                mounts=mounts,
                network_mode="default" if launch.network else "none",
                read_only=True,
                init=True,
                group_add=engine.groups,
                cap_drop=["ALL"],
                # Relabelling the user's files for SELinux would change them for everyone else.
                security_opt=["no-new-privileges", "label=disable"],
                nano_cpus=int(min(spec.cpus, engine.cpus) * 1e9) if spec.cpus else None,
                mem_limit=spec.memory and int(spec.memory),
                memswap_limit=spec.memory and int(spec.memory),
                shm_size=int(spec.memory or 2**30),  # 64 MB is too little for worker pools
            )
            try:
                created = api.create_container(
                    launch.image or launch.target.template.image,
                    name=_name(launch),
                    entrypoint=command[:1],
                    command=command[1:],
                    user=engine.user,
                    working_dir="/",
                    labels={LABEL: launch.id},
                    healthcheck={"test": ["NONE"]},
                    tty=terminal,
                    stdin_open=terminal,
                    host_config=host_config,
                    use_config_proxy=launch.network,
                )
            except APIError as error:
                # The engine may still have been at work for a starter that was killed.
                if error.status_code == 409 and (found := self._inspect(launch)):
                    return str(found["Id"])
                raise
        return str(created["Id"])

    def _state(self, launch: Launch) -> State:
        control = Control(launch)
        started = control.started.exists()
        found = self._inspect(launch)
        state = found["State"] if found else {}
        if state.get("Running") and _overdue(launch):
            control.record(out_of_time(launch))
        if ending := control.recorded():
            if state.get("Running"):
                self._remove(launch)
            return ending
        if state and state["Status"] != "created" and not started:
            control.started.touch()  # The process that started it died before writing this.
        if state.get("Running"):
            return Running()
        if state.get("Status") in ("exited", "stopped"):
            if state["ExitCode"]:
                self._log_failed_boot(launch)
            return control.record(_ending(launch, state, self._engine(launch.target)))
        if state.get("Status") == "created" or not (started or found):
            return Running() if started else Unstarted()
        return control.record(Exit("lost", detail="The run's container was removed from outside."))

    def _log_failed_boot(self, launch: Launch) -> None:
        """Copy the engine's log into an empty run log, to show errors from before the run began."""
        with suppress(UserError, OSError), self._engine(launch.target).asking() as api:
            if not launch.log.stat().st_size:
                launch.log.write_bytes(api.logs(_name(launch), tail=20))

    def _remove(self, launch: Launch) -> None:
        deadline = time.monotonic() + 30
        with self._engine(launch.target).asking() as api, suppress(NotFound):
            while True:
                try:
                    return api.remove_container(_name(launch), v=True, force=True)
                except APIError as error:
                    # 409: another process is removing it, and we wait until it has.
                    if error.status_code != 409 or time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)


class _ContainerTty:
    def __init__(self, runtime: Docker, launch: Launch) -> None:
        self._runtime, self._launch = runtime, launch
        self._engine = runtime._engine(launch.target)
        self._container = runtime._create(launch, terminal=True)
        with self._engine.asking() as api:
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            self._socket = api.attach_socket(self._container, streams)
            api.start(self._container)

    def fileno(self) -> int:
        return int(self._socket.fileno())

    def resize(self, rows: int, columns: int) -> None:
        with suppress(UserError), self._engine.asking() as api:  # it may just have ended
            api.resize(self._container, rows, columns)

    def close(self) -> Exit:
        deadline = time.monotonic() + 2
        while self._runtime.poll([self._launch]) == [Running()] and time.monotonic() < deadline:
            time.sleep(0.02)
        self._socket.close()
        self._runtime.stop(self._launch)
        self._runtime.clean_up(self._launch)
        return Control(self._launch).record(CANCELLED)


def _name(launch: Launch) -> str:
    return f"jupyter-agent-{launch.id}"


def _overdue(launch: Launch) -> bool:
    limit, started = launch.target.spec.time_limit, Control(launch).started
    if not limit or not started.exists():
        return False
    return time.time() - started.stat().st_mtime > limit + _GRACE_SECONDS


def _ending(launch: Launch, state: dict[str, Any], engine: Engine) -> Exit:
    spec, code = launch.target.spec, state["ExitCode"]
    started, finished = (
        datetime.fromisoformat(state[key]).timestamp() for key in ("StartedAt", "FinishedAt")
    )
    # The engine notes the start a little after the clock inside has begun.
    timed_out = spec.time_limit and finished - started >= spec.time_limit - 1
    if state["OOMKilled"]:  # Even with exit code 0, a worker died and the result cannot be trusted.
        ending = out_of_memory(launch)
    elif code == _KILLED and timed_out:
        ending = out_of_time(launch)
    elif code in _ENGINE_CODES and engine.ended(_name(launch), since=started):
        ending = Exit("lost", detail=_ENDED_BY_ENGINE)
    # Podman never sets OOMKilled, and Docker does not always.
    elif code == _KILLED and spec.memory:
        ending = out_of_memory(launch)
        ending = replace(ending, detail=f"{ending.detail} (Or something else killed it.)")
    else:
        ending = Exit("exit code")
    return replace(ending, code=code, started=started, finished=finished)
