"""Queries and large tables as a script's input: `python benchmarks/databases.py`.

The queries need a PostgreSQL server in TEST_POSTGRESQL, as under `.ci/run make bench`. It needs
4 GB of temporary space. Each peak is that of a whole process which runs one script.
"""

import os
import resource
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tables import MB, write_csv

from _common import medians, report, scratch

# Integers, a date, a time with a zone, words, an exact decimal, a float, and some nulls.
ORDERS = """
    SELECT n AS id, DATE '2020-01-01' + n % 2000 AS day,
      TIMESTAMPTZ '2020-01-01' + n * INTERVAL '1 second' AS placed, 'shop ' || n % 200 AS shop,
      nullif(n % 1000, 0) AS units, (n % 49999 / 100.0)::numeric(10, 2) AS price, random() AS share
    FROM generate_series(1, 10000000) AS n"""
COUNT = "import pyarrow.parquet; print(pyarrow.parquet.read_metadata(rows).num_rows)"


def run(root: Path, code: str, rows: dict[str, Any]) -> int:
    """Run a script on a table, past the cache, and return the number that it prints."""
    from jupyter_agent.project.folder import ProjectFolder
    from jupyter_agent.tools.context import Context
    from jupyter_agent.tools.dispatcher import call_tool

    ctx = Context(ProjectFolder(root), "python", confirmed=True, force=True)
    arguments = {"name": "count", "code": code, "inputs": {"rows": rows}}
    return int(call_tool(ctx, "analyze", arguments).checked()["log"])


def measure_here(root: str, what: str) -> None:
    query = {"database": "@db:bench", "sql": what}
    table = {"file": what} if what.endswith(".csv") else query
    assert run(Path(root), COUNT, table | {"lazy": True})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(peak * (1 if sys.platform == "darwin" else 1024) / MB)


def peak(root: Path, what: str) -> float:
    return float(subprocess.check_output([sys.executable, __file__, root, what]))


@contextmanager
def orders(url: str) -> Iterator[Any]:
    """An engine for a new database with ten million orders, and the first million apart."""
    import sqlalchemy

    name = f"bench_{secrets.token_hex(4)}"
    address = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg")
    with sqlalchemy.create_engine(address, isolation_level="AUTOCOMMIT").connect() as server:
        server.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            engine = sqlalchemy.create_engine(address.set(database=name))
            with engine.begin() as connection:
                connection.execute(sqlalchemy.text(f"CREATE UNLOGGED TABLE orders AS {ORDERS}"))
                connection.exec_driver_sql("CREATE TABLE million AS TABLE orders LIMIT 1000000")
            yield engine
        finally:
            server.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def queries(root: Path, url: str) -> None:
    import pandas

    with orders(url) as engine:
        address = engine.url.render_as_string(hide_password=False)
        os.environ["JUPYTER_AGENT_CONNECTIONS"] = f'{{bench = {{url = "{address}"}}}}'
        # These come first, because a child's peak starts at its parent's.
        peaks = (peak(root, f"SELECT * FROM {each}") for each in ("orders", "million"))
        report("Peak for ten million rows, beside a million", *peaks, "MB", under=500)
        sql = "SELECT * FROM million"
        ours, theirs = medians(
            lambda: run(root, "print(len(rows))", {"database": "@db:bench", "sql": sql}),
            lambda: pandas.read_sql(sql, engine),
            rounds=3,
        )
        report("A million rows, beside pandas.read_sql", ours, theirs, "ms", ratio=1)


def main() -> None:
    with scratch() as root:
        (root / "jupyter-agent.toml").touch()
        files = [write_csv(root / f"{size}.csv", size * MB).name for size in (1000, 100)]
        peaks = [peak(root, name) for name in files]
        report("Peak for 1 GB of CSV, beside 100 MB", *peaks, "MB", under=500)
        if url := os.environ.get("TEST_POSTGRESQL"):
            queries(root, url)
        else:
            print("The queries were left out: TEST_POSTGRESQL is not set.")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_here(*sys.argv[1:])
    else:
        main()
