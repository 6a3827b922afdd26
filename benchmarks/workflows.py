"""Workflows beside Snakemake, as whole commands on two cores: `python benchmarks/workflows.py`.

Both do the same: a shell step for each input file, and one that gathers their outputs. Each figure
is the median of rounds in which the two take turns. CPU time, with that of the steps, follows each
goal because it changes less on a busy machine.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from _common import peer, report, scratch

ROUNDS = 3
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
    program = peer("snakemake") / "snakemake"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    found: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with scratch() as folder:
        os.environ["JUPYTER_AGENT_ALLOW"] = "write"
        for _ in range(ROUNDS):
            for who, (first, second) in {
                "ours": ours(folder / "work/ours", STEPS),
                "theirs": theirs(program, folder / "work/theirs", STEPS),
            }.items():
                found[who].append(first)
                found[f"{who} again"].append(second)
            shutil.rmtree(folder / "work")
        found["many"].append(ours(folder / "many", MANY_STEPS)[0])

    print(f"Our steps are {'each in' if shutil.which('bwrap') else 'without'} bubblewrap")
    for what, measured, beside, ratio in (
        (f"{STEPS} steps, beside Snakemake", "ours", "theirs", 0.6),
        ("Nothing to do, beside Snakemake", "ours again", "theirs again", 1 / 3),
        (f"{MANY_STEPS:,} steps, beside our {STEPS}", "many", "ours", 12),
    ):
        wall, cpu = (
            [statistics.median(each[kind] for each in found[key]) for key in (measured, beside)]
            for kind in (0, 1)
        )
        report(what, wall[0], wall[1], "s", ratio=ratio)
        print(f"{'  CPU time':<44}{cpu[0]:9.2f} beside {cpu[1]:9.2f} s")


if __name__ == "__main__":
    main()
