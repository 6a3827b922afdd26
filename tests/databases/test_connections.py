"""Finding a database, and what is in it."""

import sqlite3
import sys
import traceback

import pytest
import sqlalchemy

from jupyter_agent.databases.catalog import full_name, read_catalog
from jupyter_agent.databases.connections import find_database
from jupyter_agent.databases.session import ForeignKey
from jupyter_agent.errors import UserError
from support.databases import SERVERS, in_each


@pytest.fixture
def catalog(project, variables):
    def catalog(wanted=""):
        project.refresh()
        return read_catalog(find_database(project, "@db:shop", variables.get), 60, wanted)

    return catalog


def connect_to(home, url, more=""):
    (home / "jupyter-agent.toml").write_text(f'[connections.shop]\nurl = "{url}"\n{more}')


@in_each("sqlite", "duckdb")
def test_a_file_is_named_as_any_other(shop, fetch, variables):
    variables["path"] = "shop.db"
    for database in ("@file:shop.db", "shop.db", "@file:$path", "@var:path"):
        assert fetch("select * from orders", database).num_rows == 4


def test_rows_that_are_still_in_the_write_ahead_log_are_read(shop, fetch):
    writer = sqlite3.connect("shop.db", isolation_level=None)
    writer.executescript("PRAGMA journal_mode = WAL; INSERT INTO orders (id) VALUES (5)")
    assert fetch("select * from orders", "@file:shop.db").num_rows == 5
    writer.close()


def test_a_sqlite_database_in_the_notebooks_memory(fetch, variables):
    engine = variables["engine"] = sqlalchemy.create_engine("sqlite://")
    plain = variables["plain"] = sqlite3.connect(":memory:")
    with engine.begin() as connection:
        for execute in (connection.exec_driver_sql, plain.execute):
            execute("CREATE TABLE t AS SELECT 7 AS n")
    for name in ("engine", "plain"):
        assert fetch("select n from t", f"@var:{name}").to_pydict() == {"n": [7]}
    with engine.begin() as connection:
        assert connection.exec_driver_sql("DELETE FROM t").rowcount == 1
    plain.close()


def test_changes_that_a_query_would_miss_are_named(shop, fetch, variables):
    variables["con"] = sqlite3.connect("shop.db")
    variables["con"].execute("DELETE FROM orders")
    with pytest.raises(UserError, match="not committed"):
        fetch("select * from orders", "@var:con")
    variables["con"].close()


@in_each("sqlite", "postgresql")
def test_jupysqls_connections_work_too(shop, fetch, jupysql_file):
    parts = {key: value for key, value in shop.url._asdict().items() if value}
    lines = [f"{key} = {value}" for key, value in parts.items()]
    option = "timeout" if shop.kind == "sqlite" else "connect_timeout"
    jupysql_file.write_text("\n".join(["[theirs]", *lines, f"query = {{'{option}': '9'}}"]))
    assert fetch("select * from orders", "@db:theirs").num_rows == 4


def test_a_broken_jupysql_file_is_named_without_its_lines(shop, fetch, jupysql_file):
    jupysql_file.write_text("[theirs]\ndrivername = postgresql\npassword = hunter%2\n")
    with pytest.raises(UserError, match=r"connections\.ini cannot be read") as caught:
        fetch("select 1", "@db:theirs")
    assert "hunter" not in "".join(traceback.format_exception(caught.value)[-1:])
    assert fetch("select 1", "@db:shop").num_rows == 1


@in_each(*SERVERS)
def test_a_refused_login_is_one_line_without_the_password(shop, fetch, home, monkeypatch):
    url = shop.url._replace(password=None)
    connect_to(home, url, 'password_variable = "SHOP_LOGIN"')
    with pytest.raises(UserError, match="Set the environment variable SHOP_LOGIN"):
        fetch("select 1")
    monkeypatch.setenv("SHOP_LOGIN", "wr@ng/pass")
    with pytest.raises(
        UserError, match=r"^Cannot connect to @db:shop: .*(failed|denied)"
    ) as caught:
        fetch("select 1")
    assert "wr@ng" not in str(caught.value)
    assert "\n" not in str(caught.value)
    monkeypatch.setenv("SHOP_LOGIN", shop.url.password)
    assert fetch("select 1").num_rows == 1


@pytest.mark.parametrize(
    ("url", "modules", "command"),
    [
        ("postgres://127.0.0.1/x", ["psycopg", "psycopg2"], r"pip install 'psycopg\[binary\]'"),
        ("mysql://127.0.0.1/x", ["pymysql", "MySQLdb"], "pip install pymysql"),
        ("duckdb:///x.duckdb", ["duckdb"], "pip install duckdb"),
        ("snowflake://127.0.0.1/x", [], "pip install snowflake-sqlalchemy"),
    ],
)
def test_a_missing_driver_names_its_install_command(
    url, modules, command, fetch, home, monkeypatch
):
    connect_to(home, url)
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=command):
        fetch("select 1")


@pytest.mark.parametrize(
    ("database", "said"),
    [
        ("@db:shpo", "Did you mean 'shop'"),
        ("@file:jupyter-agent.toml", "not a SQLite or DuckDB database"),
        ("@file:../shop.db", "outside the project"),
        ("sqlite:///shop.db", "never by its URL"),
        ("@var:number", "holds a int"),
    ],
)
def test_what_is_no_database_is_refused(shop, fetch, variables, database, said):
    variables["number"] = 3
    with pytest.raises(UserError, match=said):
        fetch("select 1", database)


def test_a_projects_file_cannot_name_a_connection(project, root):
    (root / "jupyter-agent.toml").write_text('[connections.shop]\nurl = "sqlite:///x"\n')
    with pytest.raises(UserError, match="cannot set `connections`"):
        project.refresh()


@in_each()
def test_the_catalog_has_tables_views_columns_and_keys(shop, catalog):
    own = [each for each in catalog().tables if not each.schema]
    assert [(each.name, each.kind) for each in own] == [
        ("large_orders", "view"),
        ("orders", "table"),
        ("stores", "table"),
    ]
    assert own[2].columns == ["id", "name"]
    orders, stores = catalog("ORDERS").structure, catalog('"stores"').structure
    assert [each.name for each in orders.columns] == ["id", "store", "month", "amount"]
    assert orders.columns[3].type.replace(" ", "").endswith("(10,2)")
    assert [each.nullable for each in stores.columns] == [False, False]
    assert (orders.primary_key, stores.unique) == (["id"], [["name"]])
    assert orders.foreign_keys == [ForeignKey(["store"], "stores", ["id"])]
    assert len(catalog("large_orders").structure.columns) == 4


@in_each("duckdb", "postgresql", "mariadb")
def test_the_catalog_has_comments_and_estimates(shop, catalog):
    if shop.kind == "mariadb":
        shop.run("ALTER TABLE orders COMMENT 'No refunds', MODIFY month text COMMENT 'Fiscal'")
        shop.run("ANALYZE TABLE orders")
    else:
        shop.run("COMMENT ON TABLE orders IS 'No refunds';\nANALYZE")
        shop.run("COMMENT ON COLUMN orders.month IS 'Fiscal'")
    [table] = [each for each in catalog("refunds").tables if not each.schema]
    assert (table.name, table.comment, table.rows) == ("orders", "No refunds", 4)
    assert catalog("orders").structure.columns[2].comment == "Fiscal"


@in_each("duckdb", "postgresql")
def test_a_search_finds_names_before_columns_in_every_schema(shop, catalog):
    shop.run("CREATE SCHEMA old;\nCREATE TABLE old.store_visits (n int)")
    found = [full_name(each) for each in catalog("store").tables]
    assert found == ["stores", "old.store_visits", "large_orders", "orders"]
    assert catalog("store_visits").structure == catalog("old.store_visits").structure is not None
    with pytest.raises(UserError, match="Did you mean 'stores'"):
        catalog("stroes")
