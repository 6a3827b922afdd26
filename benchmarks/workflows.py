"""Workflows beside Snakemake, as whole commands on two cores: `python benchmarks/workflows.py`.

Snakemake is installed once, into an environment of its own (`--snakemake FOLDER`). Both do the
same: a shell step for each input file, and one that gathers their outputs. Each figure is the
median of rounds in which the two take turns. CPU time, with that of the steps, is given beside wall
time because it changes less on a busy machine. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections import defaultdict
from pathlib import Path
from typing import Any

STEPS, MANY_STEPS = 200, 2000
AGENT = [sys.executable, "-m", "jupyter_agent"]
SNAKEFILE = """\
NAMES = glob_wildcards("data/{name}.txt").name

rule total:
    input: expand("counts/{name}.txt", name=sorted(NAMES))
    output: "total.txt"
    shell: "cat {input} > {output}"

rule count:
    input: "data/{name}.txt"
    output: "counts/{name}.txt"
    shell: "wc -c < {input} > {output}"
"""
SCRIPTS = [
    {
        "name": "count",
        "content": 'wc -c < "$PARAM_DATA" > output/n.txt',
        "inputs": [{"name": "data", "type": "file"}],
        "outputs": [{"name": "n", "path": "n.txt"}],
    },
    {
        "name": "total",
        "content": 'xargs -d "\\n" cat <<< "$PARAM_PARTS" > output/total.txt',
        "inputs": [{"name": "parts", "type": "file", "multiple": True}],
        "outputs": [{"name": "total", "path": "total.txt"}],
    },
]
WORKFLOW = {
    "name": "sizes",
    "inputs": [{"name": "files", "type": "file", "multiple": True}],
    "steps": [
        {"id": "count", "script_id": "count", "each": "data", "with": {"data": {"input": "files"}}},
        {"id": "total", "script_id": "total", "with": {"parts": {"step": "count", "output": "n"}}},
    ],
}


def install_snakemake(folder: Path) -> Path:
    program = folder / "bin" / "snakemake"
    if not program.exists():
        print(f"Installing Snakemake in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", "snakemake"], check=True)
    return program


def with_inputs(folder: Path, count: int) -> Path:
    (folder / "data").mkdir(parents=True)
    for number in range(count):
        (folder / "data" / f"{number:04}.txt").write_text("x" * number)
    return folder


def timed(command: list[Any], folder: Path) -> tuple[float, float, str]:
    """Wall time, CPU time and the output."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, began = spent(), time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began, spent() - before, done.stdout + done.stderr


def ours(folder: Path, count: int) -> list[tuple[float, float]]:
    """The first run, and the one with nothing to do."""
    with_inputs(folder, count)
    (folder / "jupyter-agent.toml").touch()
    calls = [
        ("create_script", each | {"script_type": "shell", "container_template_id": "host"})
        for each in SCRIPTS
    ]
    for tool, arguments in (*calls, ("save_workflow", WORKFLOW)):
        timed([*AGENT, "call", tool, json.dumps(arguments)], folder)
    command = [*AGENT, "run", "@workflow:sizes", "files=data/*.txt"]
    first, second = timed(command, folder), timed(command, folder)
    assert f"({count + 1} ran" in first[2], first[2]
    assert f"{count + 1} cached" in second[2], second[2]
    check(folder / "analysis/nodes/sizes.total/output/total.txt", count)
    return [first[:2], second[:2]]


def theirs(program: Path, folder: Path, count: int) -> list[tuple[float, float]]:
    (with_inputs(folder, count) / "Snakefile").write_text(SNAKEFILE)
    command = [program, "--cores", "2", "--quiet"]
    first, second = timed(command, folder), timed(command, folder)
    check(folder / "total.txt", count)
    return [first[:2], second[:2]]


def check(total: Path, count: int) -> None:
    assert total.read_text().split() == [str(number) for number in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(tempfile.gettempdir(), f"jupyter-agent-snakemake-{os.getuid()}")
    parser.add_argument("--snakemake", type=Path, default=default, metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    program = install_snakemake(options.snakemake.resolve())
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    version = timed([program, "--version"], Path())[2].strip()

    found: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ |= {"JUPYTER_AGENT_HOME": f"{name}/home", "JUPYTER_AGENT_ALLOW": "write"}
        for _ in range(options.rounds):
            for who, times in {
                "ours": ours(scratch / "work/ours", STEPS),
                "theirs": theirs(program, scratch / "work/theirs", STEPS),
            }.items():
                found[who].append(times[0])
                found[f"{who} again"].append(times[1])
            shutil.rmtree(scratch / "work")
        found["many"].append(ours(scratch / "many", MANY_STEPS)[0])

    print(f"Snakemake {version}; isolated runs: {bool(shutil.which('bwrap'))}")
    print(f"{'':38}{'wall time, s':>24}{'CPU time, s':>26}{'target':>9}")
    missed = False
    for title, measured, against, target in (
        (f"{STEPS} steps, against Snakemake", "ours", "theirs", 0.6),
        ("Nothing to do, against Snakemake", "ours again", "theirs again", 1 / 3),
        (f"{MANY_STEPS:,} steps, against our {STEPS}", "many", "ours", 12),
    ):
        pairs = [
            [statistics.median(each[kind] for each in found[key]) for key in (measured, against)]
            for kind in (0, 1)
        ]
        is_met = pairs[0][0] / pairs[0][1] <= target
        missed |= not is_met
        columns = "  ".join(f"{a:7.2f} /{b:6.2f} ={a / b:7.2f}" for a, b in pairs)
        print(f"{title:38}{columns}{target:9.2f}  {'met' if is_met else 'MISSED'}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
