"""How the table reader scales: `python benchmarks/tables.py`. It needs 1.2 GB of temporary space.

Each figure is the median of several processes, and leaves out the time for imports. A full read is
measured twice: as a process's first, and again once it has memory to reuse. CPU time is given
beside wall time because it changes less on a busy machine. Exits 1 if a target is missed.
"""

import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
    print(json.dumps({"wall s": wall, "CPU s": cpu, "peak MB": peak / MB}))


def compare(cases: list[tuple[str, Path]], when: str, target: float, judged: list[str]) -> bool:
    """Measure two cases in turn, and say whether the second is within `target` times the first."""
    runs: list[list[dict[str, float]]] = [[], []]
    for _ in range(REPEATS):
        for found, (task, path) in zip(runs, cases, strict=True):
            command = [sys.executable, __file__, task, str(path), when]
            found.append(json.loads(subprocess.check_output(command)))
    medians = [
        {key: statistics.median(run[key] for run in found) for key in found[0]} for found in runs
    ]
    for (task, path), median in zip(cases, medians, strict=True):
        figures = "".join(f"{value:10.3f} {key}" for key, value in median.items())
        print(f"{task:<12}{when:<6}{path.stat().st_size / MB:6.0f} MB{figures}")
    ratios = {key: medians[1][key] / medians[0][key] for key in judged}
    met = max(ratios.values()) <= target
    listed = ", ".join(f"{key} {ratio:.2f}" for key, ratio in ratios.items())
    print(f"Ratios: {listed}. The target of {target} is {'met' if met else 'missed'}.\n")
    return met


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        small, medium, large = (
            write_csv(Path(folder, f"{size}.csv"), size * MB) for size in (1, 100, 1000)
        )
        previews = [("preview", small), ("preview", large)]
        reads = [("pandas", medium), ("read_table", medium)]
        met = [
            compare(previews, "first", 2, ["wall s", "CPU s", "peak MB"]),
            compare(reads, "first", 1.5, ["wall s", "CPU s"]),
            compare(reads, "again", 1.5, ["wall s", "CPU s"]),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(measure_here(*sys.argv[1:]) if sys.argv[1:] else main())
