"""How the table reader scales: `python benchmarks/tables.py`. It needs 1.2 GB of temporary space.

Each figure is the median of several processes, and leaves out the time for imports. A full read is
measured twice: as a process's first, and again once it has memory to reuse. CPU time is given
beside wall time because it changes less on a busy machine.
"""

import json
import random
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from _common import report, scratch

MB = 10**6
REPEATS = 5
HEADER = "id,day,shop,product,units,price,share,note\n"


def write_csv(path: Path, size: int) -> Path:
    """A clean table of integers, dates, words, decimals and some quoted text."""
    rng = random.Random(0)
    notes = ["", "ok", "late delivery", '"returned, damaged"']
    lines = [
        f"{number},20{rng.randint(15, 25)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02},"
        f"shop {rng.randrange(200)},P{rng.randrange(10**5)},{rng.randrange(1000)},"
        f"{rng.uniform(1, 500):.2f},{rng.random():.6f},{rng.choice(notes)}\n"
        for number in range(min(size // 60, 200_000))
    ]
    block = "".join(lines)
    with path.open("w") as file:
        file.write(HEADER)
        for _ in range(max(round(size / len(block)), 1)):
            file.write(block)
    return path


def measure_here(task: str, path: str, when: str) -> None:
    if task == "preview":
        import jupyter_agent.tables.delimited
        import jupyter_agent.tables.export

        read = jupyter_agent.tables.preview_file
    else:
        import pandas

        import jupyter_agent.tables.delimited

        read = pandas.read_csv if task == "pandas" else jupyter_agent.tables.read_table
    if when == "again":
        read(path)
    wall, cpu = time.perf_counter(), time.process_time()
    read(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(json.dumps({"wall": wall * 1000, "CPU": cpu * 1000, "peak": peak / MB}))


def compare(what: str, cases: list[tuple[str, Path]], when: str, goal: float) -> None:
    """Measure two cases in turn, and report the first beside the second."""
    runs: list[list[dict[str, float]]] = [[], []]
    for _ in range(REPEATS):
        for found, (task, path) in zip(runs, cases, strict=True):
            command = [sys.executable, __file__, task, str(path), when]
            found.append(json.loads(subprocess.check_output(command)))
    for figure, unit in (("wall", "ms"), ("CPU", "ms"), ("peak", "MB")):
        ours, beside = (statistics.median(run[figure] for run in found) for found in runs)
        if figure != "peak" or cases[0][0] == "preview":
            report(f"{what}, {figure}", ours, beside, unit, ratio=goal)


def main() -> None:
    with scratch() as folder:
        small, medium, large = (
            write_csv(folder / f"{size}.csv", size * MB) for size in (1, 100, 1000)
        )
        compare("Preview, 1 GB beside 1 MB", [("preview", large), ("preview", small)], "first", 2)
        reads = [("read_table", medium), ("pandas", medium)]
        for when in ("first", "again"):
            compare(f"Read 100 MB beside pandas, {when}", reads, when, 1.5)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_here(*sys.argv[1:])
    else:
        main()
