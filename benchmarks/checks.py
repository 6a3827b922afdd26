"""What the checks on new data add to reading a 100 MB table: `python benchmarks/checks.py`."""

from pathlib import Path

import numpy as np
import pandas as pd

from _common import medians, report, scratch
from jupyter_agent.checks.compare import compare
from jupyter_agent.checks.profile import profile
from jupyter_agent.checks.table import Table
from jupyter_agent.tables import load_table, write_clean_copies

ROWS = 1_900_000
USED = ["day", "shop", "units", "price"]


def write_month(path: Path, month: int) -> Path:
    """The columns of `tables.py`, with no row repeated."""
    random = np.random.default_rng(month)
    pd.DataFrame(
        {
            "id": np.arange(ROWS) + month * ROWS,
            "day": random.choice([f"2025-{month:02}-{day:02}" for day in range(1, 29)], ROWS),
            "shop": random.choice([f"shop {number}" for number in range(200)], ROWS),
            "product": random.choice([f"P{number}" for number in range(10**5)], ROWS),
            "units": random.integers(1000, size=ROWS),
            "price": random.uniform(1, 500, ROWS).round(2),
            "share": random.random(ROWS).round(4),
            "note": random.choice(["", "ok", "late", "lost, paid"], ROWS),
        }
    ).to_csv(path, index=False)
    return path


def main() -> None:
    with scratch() as folder:
        copy = folder / "table.parquet"

        def read(path: Path) -> None:
            write_clean_copies(load_table(path).table, folder / "table.csv", copy)

        read(write_month(folder / "january.csv", 1))
        some, every = (profile(Table(copy), used) for used in (USED, list(Table(copy).kinds)))
        february = write_month(folder / "february.csv", 2)
        print(f"A table of {february.stat().st_size / 10**6:.0f} MB")
        as_input, parsed, of_some, of_every = medians(
            lambda: read(february),
            lambda: load_table(february),
            lambda: compare(some, Table(copy)),
            lambda: compare(every, Table(copy)),
            rounds=5,
        )
        report("Check 4 columns, beside reading the input", of_some, as_input, "ms", ratio=0.2)
        report("Check all 8, beside reading the input", of_every, as_input, "ms", ratio=0.2)
        report("Check 4 columns, beside parsing alone", of_some, parsed, "ms", ratio=0.2)


if __name__ == "__main__":
    main()
