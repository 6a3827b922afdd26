"""Calling Slurm's commands, and reading their answers."""

import math
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes.base import Launch, Target, Unreachable

_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}
# Slurm stores a job's variables, so its commands get only those that they need.
_CLIENT_VARIABLES = ("PATH", "HOME", "USER", "LD_LIBRARY_PATH", "KRB5CCNAME", "SLURM_CONF_SERVER")
_NO_ANSWER = ("Unable to contact", "Socket timed out", "Zero Bytes were transmitted")
_REASONS = {
    "None": "not scheduled yet",
    "Priority": "behind other jobs",
    "Resources": "waiting for a free node",
    "PartitionConfig": "no node of the partition has what the spec asks for",
    "PartitionTimeLimit": "the spec's time limit is above the partition's",
}


@dataclass(frozen=True)
class Job:
    id: str
    state: str
    reason: str

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    @property
    def why_pending(self) -> str:
        """Why Slurm has not begun the job. It is empty if the job is not pending."""
        if self.state != "PENDING":
            return ""
        meaning = _REASONS.get(self.reason)
        return f"Slurm job {self.id}: {f'{meaning} ({self.reason})' if meaning else self.reason}"


def job_name(launch: Launch) -> str:
    return f"agent-{launch.id}"


def sbatch(launch: Launch, script: Path, log: Path, *, lock: int, answer: int) -> None:
    """Submit a job. sbatch inherits `lock`, and writes the job's id to `answer`."""
    spec = launch.target.spec
    slurm = spec.slurm
    assert slurm
    options = {
        "job-name": job_name(launch),
        "chdir": launch.control,
        "output": log.name,
        **slurm.model_dump(exclude={"gpus"}),  # each key is named as its option
        "gres": slurm.gpus and f"gpu:{slurm.gpus}",
        "cpus-per-task": math.ceil(spec.cpus or 1),
        "mem": spec.memory and f"{math.ceil(spec.memory / 2**20)}M",
        "time": spec.time_limit and math.ceil(spec.time_limit / 60),
    }
    given = [f"--{name}={value}" for name, value in options.items() if value]
    command = ["sbatch", "--parsable", "--no-requeue", "--ntasks=1", *given, str(script)]
    _call(launch.target, command, lock=lock, output=answer)


def scancel(target: Target, job_ids: list[str]) -> None:
    _call(target, ["scancel", "--quiet", *job_ids])


def squeue(target: Target) -> dict[str, Job]:
    """Return this user's jobs by name, with those that ended a short time ago."""
    command = ["squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}"]
    lines = _call(target, [*command, "--format=%i|%T|%r|%j"]).splitlines()
    rows = (line.split("|", 3) for line in lines if line.count("|") >= 3)
    return {name: Job(number, state, reason) for number, state, reason, name in rows}


def _call(
    target: Target,
    command: list[str],
    lock: int = subprocess.DEVNULL,
    output: int = subprocess.PIPE,
) -> str:
    variables = {name: os.environ[name] for name in _CLIENT_VARIABLES if name in os.environ}
    variables |= target.kernel.sbatch_variables  # an option on the command line overrides its own
    if target.kernel.slurm_conf:
        variables["SLURM_CONF"] = target.kernel.slurm_conf
    try:
        done = subprocess.run(
            command,
            stdin=lock,
            stdout=output,
            stderr=subprocess.PIPE,
            env=variables,
            errors="replace",
            start_new_session=True,
            timeout=120,
            check=False,
        )
    except FileNotFoundError:
        raise Unreachable(str(no_slurm(target))) from None
    except subprocess.TimeoutExpired:
        raise Unreachable(f"Slurm's {command[0]} did not answer.") from None
    complaint = " ".join(done.stderr.split()).rstrip(".")
    if not done.returncode:
        return done.stdout or ""
    if command[0] != "sbatch" or any(words in complaint for words in _NO_ANSWER):
        raise Unreachable(f"Slurm does not answer: {complaint}")
    own = "".join(f" and {name}" for name in target.kernel.sbatch_variables)
    keys = "partition, account, qos, constraint, reservation or gpus"
    hint = f"Check spec `{target.spec_id}`{own}. The spec's `slurm` can name a {keys}."
    raise UserError(f"Slurm refused the job: {complaint}.", hint=hint)


def no_slurm(target: Target) -> UserError:
    return UserError(
        f"Spec `{target.spec_id}` sends runs to Slurm, whose commands are not on the PATH.",
        hint="Work on one of the cluster's login nodes, or choose another spec.",
    )
