"""A query changes nothing, ends in time, and is never cut."""

import os
import signal
import threading

import pytest
import sqlalchemy

from jupyter_agent.databases import statements
from jupyter_agent.errors import UserError
from support.databases import SERVERS, in_each
from support.waiting import eventually

WRITES = [
    "DELETE FROM orders",
    "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
    "WITH ids AS (SELECT 1) DELETE FROM orders",
    "SELECT 1; DELETE FROM orders",
    "DROP VIEW large_orders",
    "SELECT * INTO copied FROM orders",
    "VACUUM INTO '{file}'",
    "ATTACH '{file}' AS other",
    "COPY orders TO '{file}'",
]
ENDLESS = {
    "sqlite": "with recursive c(n) as (select 1 union all select n from c) select count(*) from c",
    "duckdb": "select sum(hash(range)) from range(1000000000000)",
    "mariadb": "select sleep(600)",
}


def endless(shop):
    return ENDLESS.get(shop.kind, "select pg_sleep(600)")


def sleepers(shop):
    """The server's ids for the sessions that are running that query."""
    if shop.kind == "mariadb":
        return shop.run(
            "select id from information_schema.processlist where db = database() "
            "and info like 'select sleep%'"
        )
    return shop.run(
        "select pid from pg_stat_activity where datname = current_database() "
        "and wait_event = 'PgSleep'"
    )


def once_asleep(shop, action):
    def act():
        eventually(lambda: sleepers(shop))
        action()

    threading.Thread(target=act, daemon=True).start()


@in_each()
@pytest.mark.parametrize("checked", [True, False], ids=["as it is", "by the database alone"])
def test_a_write_changes_nothing_and_makes_no_file(shop, fetch, checked, monkeypatch, tmp_path):
    if not checked:
        monkeypatch.setattr(statements, "_check", lambda *_: None)
    file = tmp_path / "written"
    for sql in WRITES:
        with pytest.raises(UserError) as caught:
            fetch(sql.format(file=file))
        assert "\n" not in str(caught.value)
    assert shop.run("select count(*) from orders, large_orders") == [(8,)]
    assert not file.exists()
    assert not fetch.path.exists()


@in_each("postgresql", "mariadb")
def test_a_function_cannot_write_either(shop, fetch):
    body = "BEGIN DELETE FROM orders; RETURN 1; END"
    body = body if shop.kind == "mariadb" else f"LANGUAGE plpgsql AS '{body}'"
    shop.run(f"CREATE FUNCTION tidy() RETURNS int {body}")
    with pytest.raises(UserError, match=r"(?i)read.only transaction"):
        fetch("select tidy()")
    assert shop.run("select count(*) from orders") == [(4,)]


@in_each("mariadb")
def test_a_select_cannot_write_a_file_on_the_server(shop, fetch, tmp_path):
    for into in ("INTO OUTFILE '{}'", "/*!50000INTO OUTFILE '{}' */"):
        with pytest.raises(UserError, match="INTO writes"):
            fetch(f"select * from orders {into.format(tmp_path / 'written')}")


@in_each("duckdb")
def test_duckdb_reads_no_other_file(shop, fetch, root):
    (root / "other.csv").write_text("a\n1\n")
    with pytest.raises(UserError, match="disabled"):
        fetch(f"select * from read_csv('{root}/other.csv')")


@in_each()
def test_the_time_limit_cancels_the_query(shop, fetch, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_QUERY_TIMEOUT", "0.5")
    with pytest.raises(UserError, match=r"within 0\.5 s.*`query_timeout`"):
        fetch(endless(shop))
    eventually(lambda: not any("query" in each.name for each in threading.enumerate()))
    assert not fetch.path.exists()


@in_each(*SERVERS)
def test_an_interrupt_cancels_the_query_on_the_server(shop, fetch):
    once_asleep(shop, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        fetch(endless(shop))
    eventually(lambda: not sleepers(shop))


@in_each(*SERVERS)
def test_a_lost_connection_is_one_line(shop, fetch):
    end = "KILL {}" if shop.kind == "mariadb" else "select pg_terminate_backend({})"
    once_asleep(shop, lambda: shop.run(end.format(*sleepers(shop)[0])))
    with pytest.raises(UserError) as caught:
        fetch(endless(shop))
    lost = "The connection to @db:shop was lost before the query ended. Try again."
    assert str(caught.value) == lost


@in_each()
@pytest.mark.parametrize(("setting", "value"), [("max_query_rows", 3), ("max_query_size", 30)])
def test_past_a_limit_a_query_is_refused_and_not_cut(shop, fetch, setting, value, monkeypatch):
    monkeypatch.setenv(f"JUPYTER_AGENT_{setting.upper()}", str(value))
    assert fetch("select id from orders where id <= 3").num_rows == 3
    with pytest.raises(UserError, match=f"more than {value} .*Aggregate.*`{setting}`"):
        fetch("select id from orders")


@in_each("postgresql", "mariadb")
def test_a_notebooks_engine_is_held_to_reading_and_left_as_it_was(shop, fetch, variables):
    engine = variables["engine"] = sqlalchemy.create_engine(shop.url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql("CREATE TEMPORARY TABLE mine (n int)")
    assert fetch("select * from orders", "@var:engine").num_rows == 4
    with pytest.raises(UserError, match=r"(?i)read.only transaction"):
        fetch("select * from orders for update", "@var:engine")
    with engine.connect() as connection:
        connection.exec_driver_sql("INSERT INTO mine VALUES (1)")
        connection.exec_driver_sql("DELETE FROM orders")
    engine.dispose()


@in_each()
def test_an_error_that_may_quote_data_has_a_wording_without_it(shop, fetch):
    with pytest.raises(UserError) as caught:
        fetch("select nmae from stores")
    assert "nmae" in caught.value.wordings.discreet
    sql = {
        "sqlite": "select json_extract('{}', name) from stores",
        "mariadb": "select extractvalue('<a/>', :xpath)",
    }.get(shop.kind, "select cast(name as integer) from stores where id = 1")
    with pytest.raises(UserError, match="Leeds") as caught:
        fetch(sql, **{"xpath": "[Leeds"} if shop.kind == "mariadb" else {})
    assert "Leeds" not in caught.value.wordings.discreet
