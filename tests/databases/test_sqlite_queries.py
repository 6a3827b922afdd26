"""SQLite's times, which are text, and the notebook's own connections to it."""

from datetime import datetime

import pandas as pd
import pytest
import sqlalchemy

from jupyter_agent.errors import UserError

DAY, NOON, NEXT = datetime(2025, 3, 1), datetime(2025, 3, 1, 12), datetime(2025, 3, 2)


@pytest.fixture
def ids(shop, fetch):
    shop.run(
        "CREATE TABLE e (id INT, t TIMESTAMP);\nINSERT INTO e VALUES (1, '2025-03-01 00:00:00'),"
        " (2, '2025-03-01T08:00:00'), (3, '2025-03-01 15:00'), (4, '2025-03-02T00:00:00')"
    )
    return lambda where, **params: fetch(f"select id from e where {where}", **params)[0].to_pylist()


@pytest.mark.parametrize(
    ("where", "params", "expected"),
    [
        ("datetime(t) >= datetime(:a)", {"a": NOON}, [3, 4]),
        ("DATETIME(:a) <= DATETIME(e.t)", {"a": "2025-03-01T12:00"}, [3, 4]),
        ("datetime(t) = datetime(:a)", {"a": DAY}, [1]),
        ("datetime(t) between datetime(:a) and datetime(:b)", {"a": NOON, "b": NEXT}, [3, 4]),
        ("t >= :a and t < :b", {"a": DAY, "b": NEXT}, [1, 2, 3]),
        (":a is null or :a <= t", {"a": NEXT}, [4]),
        ("date(t) between :a and :a", {"a": DAY}, [1, 2, 3]),
        ("date(t) in :a", {"a": [DAY, NEXT]}, [1, 2, 3, 4]),
    ],
)
def test_a_careful_comparison_is_right_for_every_spelling(ids, fetch, where, params, expected):
    assert (ids(where, **params), fetch.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("where", "value"),
    [
        *[("t >= :a", NOON), ("t >= :a", "2025-03-01 12:00"), ("datetime(t) = :a", DAY)],
        *[("t > :a", DAY), ("t <= :a", NEXT), ("t <> :a", DAY), (":a >= t", NEXT)],
        *[("t >= datetime(:a)", NOON), ("datetime(:a) <= t", NOON)],
    ],
)
def test_a_comparison_of_texts_names_the_careful_form(ids, fetch, where, value):
    ids(where, a=value)
    assert "`datetime(column) >= datetime(:name)`" in fetch.warnings[-1]


def test_a_time_with_a_zone_is_converted_to_utc(ids, fetch):
    assert ids("datetime(t) >= datetime(:a)", a=pd.Timestamp("2025-03-01 12:00+05:00")) == [2, 3, 4]
    assert ids("date(t) >= :a", a=pd.Timestamp("2025-03-01", tz="UTC")) == [1, 2, 3, 4]
    [warning] = fetch.warnings
    assert "converted to UTC" in warning


def test_a_query_may_describe_a_table(shop, fetch):
    assert fetch("select name from pragma_table_info('stores')")[0].to_pylist() == ["id", "name"]
    with pytest.raises(UserError, match=r"may only read|not authorized"):
        fetch("select * from pragma_optimize")


@pytest.mark.parametrize("pool", [sqlalchemy.StaticPool, sqlalchemy.SingletonThreadPool])
def test_uncommitted_rows_in_memory_are_seen_and_kept(fetch, variables, pool):
    engine = variables["engine"] = sqlalchemy.create_engine("sqlite://", poolclass=pool)
    with engine.connect() as variables["con"]:
        variables["con"].exec_driver_sql("CREATE TABLE t (n INT)")
        variables["con"].exec_driver_sql("INSERT INTO t VALUES (1), (2)")
        for name in ("@var:engine", "@var:con"):
            assert (fetch("select n from t", name).num_rows, fetch.warnings) == (2, [])
        assert variables["con"].exec_driver_sql("SELECT count(*) FROM t").scalar() == 2
    engine.dispose()


@pytest.mark.parametrize("sql", ["DELETE FROM orders", "CREATE TEMP TABLE orders (n INT)"])
def test_what_only_the_notebooks_connection_sees_is_warned_of(shop, fetch, variables, sql):
    engine = sqlalchemy.create_engine(shop.url)
    with engine.connect() as variables["con"]:
        variables["con"].exec_driver_sql("SELECT * FROM orders").all()
        assert (fetch("select * from orders", "@var:con").num_rows, fetch.warnings) == (4, [])
        variables["con"].exec_driver_sql(sql)
        assert fetch("select * from orders", "@var:con").num_rows == 4
        assert "used a new connection" in fetch.warnings[0]
    assert fetch("select * from stores", "@var:con").num_rows == 2
    engine.dispose()
