import pyarrow.parquet
import pytest
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from jupyter_agent.databases.queries import make_query, write_rows
from support.databases import new_shop


@pytest.fixture(autouse=True)
def jupysql_file(tmp_path, monkeypatch):
    """Where JupySQL's connections are looked for, in place of the developer's own."""
    path = tmp_path / "connections.ini"
    monkeypatch.setattr("jupyter_agent.databases.connections.JUPYSQL_FILE", str(path))
    return path


@pytest.fixture
def shop(request, root, home):
    with new_shop(getattr(request, "param", "sqlite"), root, request) as shop:
        (home / "jupyter-agent.toml").write_text(shop.settings())
        yield shop


@pytest.fixture
def unheld(shop, home):
    """The shop behind a dialect that we know nothing of. Returns the settings' file."""
    dialect = type("Other", (SQLiteDialect_pysqlite,), {"name": "other"})
    dialect.supports_statement_cache = True
    registry.impls["other"] = lambda: dialect
    path = home / "jupyter-agent.toml"
    path.write_text(shop.settings().replace("sqlite:", "other:"))
    yield path
    del registry.impls["other"]


@pytest.fixture
def variables():
    return {}


@pytest.fixture
def fetch(project, tmp_path, variables):
    """Run a query, and return its table as read back from Parquet. It keeps the last warnings."""

    def fetch(sql, database="@db:shop", **params):
        project.refresh()
        given = {"database": database, "sql": sql, "params": params}
        query = make_query(project, given, variables.__getitem__)
        fetched = write_rows(query, project.settings, fetch.path)
        fetch.warnings = [each.text for each in fetched.warnings]
        return pyarrow.parquet.read_table(fetch.path)

    fetch.path = tmp_path / "rows.parquet"
    return fetch
