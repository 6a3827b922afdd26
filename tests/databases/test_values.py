"""Values go to the database bound, and come back exactly."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jupyter_agent.errors import UserError
from support.databases import SERVERS, in_each

TYPED = ("duckdb", "postgresql", "psycopg2")


def only(table):
    [column] = table.columns
    return column.to_pylist()


@in_each()
def test_values_are_bound_and_text_stays_text(shop, fetch):
    sql = "select id from orders where month = :month and month like '2%' order by id; -- :not"
    assert only(fetch(sql, month="2025-03")) == [3, 4]
    for text in ("x' OR '1'='1", "50% \\ :month ?; --", "Zürich 🙂"):
        assert only(fetch("select :text", text=text)) == [text]
    assert only(fetch("select 'a;b :c 5%' /* ; :d */")) == ["a;b :c 5%"]
    for sql in ("id in :ids", "id IN (:ids)"):
        assert only(fetch(f"select id from orders where {sql} order by 1", ids=[3, 1])) == [1, 3]


@in_each()
def test_a_notebooks_own_types_are_bound_as_their_values(shop, fetch, variables):
    shop.run("CREATE TABLE days (n INTEGER, day DATE);\nINSERT INTO days VALUES (7, '2025-03-01')")
    variables |= {"n": np.int64(7), "day": date(2025, 3, 1), "ids": pd.Series([7, 8])}
    sql = "select day from days where n = :n and day = :day and n in :ids"
    table = fetch(sql, n="@var:n", day="@var:day", ids="@var:ids")
    assert only(table) == [datetime(2025, 3, 1)]
    assert only(fetch("select n from days where day >= :day", day="2025-03-01")) == [7]


@in_each("sqlite")
def test_a_midnight_finds_that_day_among_dates_kept_as_text(shop, fetch, variables):
    shop.run(
        "CREATE TABLE days (day DATE);\nINSERT INTO days VALUES ('2025-03-01'), ('2025-04-01')"
    )
    variables |= {"start": pd.Timestamp("2025-03-01"), "end": pd.Timestamp("2025-04-01")}
    sql = "select day from days where day >= :start and day < :end"
    assert only(fetch(sql, start="@var:start", end="@var:end")) == [datetime(2025, 3, 1)]


@in_each("sqlite")
def test_a_misspelled_name_in_double_quotes_is_not_taken_for_text(shop, fetch):
    for sql in ('select sum("amuont") from orders', "select id from orders where \"mnoth\" > '2'"):
        with pytest.raises(UserError, match="no such column"):
            fetch(sql)
    sql = """select "a""`b" || '"c"' from (select "month" as "a""`b" -- it's "d"
        from "orders" where "id" = :id)"""
    assert only(fetch(sql, id=3)) == ['2025-03"c"']


@in_each("duckdb")
def test_a_numpy_duration_is_not_bound_as_a_count(shop, fetch, variables):
    variables |= {"hour": np.timedelta64(3600 * 10**9, "ns"), "month": np.timedelta64(1, "M")}
    assert only(fetch("select :d", d="@var:hour")) == [timedelta(hours=1)]
    with pytest.raises(UserError, match="no fixed length"):
        fetch("select :d", d="@var:month")


@in_each("duckdb")
def test_a_time_in_a_list_keeps_its_zone(shop, fetch):
    assert "10:00:00+02" in only(fetch("select ['10:00:00+02'::timetz]"))[0]


@in_each()
def test_big_integers_and_nulls_reach_pandas_exactly(shop, fetch):
    shop.run("CREATE TABLE t (n BIGINT);\nINSERT INTO t VALUES (9007199254740993), (NULL)")
    fetch("select n from t order by n is null")
    column = pd.read_parquet(fetch.path)["n"]
    assert (str(column.dtype), column[0], column[1]) == ("Int64", 9007199254740993, pd.NA)
    assert fetch("select sum(id) as total from orders").schema.types == [pa.int64()]


@in_each("duckdb", *SERVERS)
def test_decimals_keep_every_digit(shop, fetch):
    digits = "12345678901234567890.123456789"
    assert only(fetch(f"select cast('{digits}' as decimal(38, 9))")) == [Decimal(digits)]
    assert only(fetch("select sum(amount) from orders")) == [Decimal("106.50")]


@in_each(*TYPED)
def test_times_keep_their_instants_and_lengths(shop, fetch):
    table = fetch(
        "select timestamptz '2025-03-30 02:30:00.000001+05:30' as a,"
        " timestamp '2025-03-30 02:30' as b, time '23:59:59.5' as c,"
        " interval '-3 days' + interval '26 hours 1.5 seconds' as d, :d::date + 1 as e",
        d="2025-01-31",
    )
    assert list(table.to_pylist()[0].values()) == [
        datetime(2025, 3, 29, 21, 0, 0, 1, UTC),
        datetime(2025, 3, 30, 2, 30),
        time(23, 59, 59, 500000),
        timedelta(days=-3, hours=26, seconds=1.5),
        datetime(2025, 2, 1),
    ]
    assert fetch.warnings == []


@in_each(*TYPED)
def test_what_fits_no_type_is_the_databases_own_text_with_a_warning(shop, fetch):
    table = fetch(
        "select * from (values (date '2025-01-01', interval '1 day'),"
        " (date 'infinity', interval '1 year')) t (until, length)"
    )
    assert table.to_pydict() == {"until": ["2025-01-01", "infinity"], "length": ["1 day", "1 year"]}
    assert ["`until`" in fetch.warnings[0], "`length`" in fetch.warnings[1]] == [True, True]


@in_each("postgresql", "psycopg2")
def test_postgresqls_own_types(shop, fetch):
    json = '{"n": 0.1234567890123456789012}'
    table = fetch(
        f"select '{json}'::jsonb, array[1, null], '\\x00ff'::bytea, 'NaN'::numeric, 1e40::numeric,"
        " $x$;:a$x$, E'\\';', (array[1, 2, 3])[2:3], 2 = any(:ids)",
        ids=[1, 2],
    )
    row = [json, "[1, null]", b"\0\xff", "NaN", Decimal(10**40), ";:a", "';", "[2, 3]", True]
    assert list(table.to_pylist()[0].values()) == row


@in_each()
def test_a_name_may_be_used_twice(shop, fetch):
    sql = "select substr(month, :n), count(*) from orders where id < :n group by substr(month, :n)"
    assert sorted(fetch(sql, n=6).column(0).to_pylist()) == ["02", "03"]


@in_each("duckdb")
def test_duckdbs_nested_types(shop, fetch):
    table = fetch("select [1, null] a, {'x': 2} b, map {'k': 3} c, [interval 1 month] d")
    row = {"a": [1, None], "b": {"x": 2}, "c": [("k", 3)], "d": "[1 month]"}
    assert table.to_pylist() == [row]


@in_each("mariadb")
def test_mariadbs_own_types_and_warnings(shop, fetch):
    table = fetch("select cast(18446744073709551615 as unsigned) as a, timediff('1:00', '3:30') b")
    assert table.to_pylist() == [{"a": 2**64 - 1, "b": timedelta(minutes=-150)}]
    assert fetch("select id from stores where name = 0").num_rows == 2
    assert "The database warned: Truncated incorrect" in fetch.warnings[0]


@in_each("sqlite", "postgresql")
def test_a_late_value_decides_the_type_of_the_whole_column(shop, fetch):
    counting = "with recursive c(n) as (select 1 union all select n + 1 from c where n < 500)"
    table = fetch(
        f"{counting} select case when n = 500 then 0.125 else n end as late,"
        " case when n = 500 then n end as sparse from c"
    )
    assert table["late"].to_pylist() == [*range(1, 500), 0.125]
    assert table["sparse"].to_pylist() == [*[None] * 499, 500]


@in_each("sqlite")
def test_sqlites_mixed_columns_lose_nothing(shop, fetch):
    table = fetch("select * from (values (1, 0.5), ('n/a', 9007199254740993), (null, null))")
    assert [each.to_pylist() for each in table.columns] == [
        ["1", "n/a", None],
        ["0.5", "9007199254740993", None],
    ]
    assert len(fetch.warnings) == 2
    assert only(fetch("select value from json_each('[1, 2]')")) == [1, 2]


@in_each()
def test_no_rows_is_a_table_with_its_columns(shop, fetch):
    table = fetch("select o.id, s.id, month from orders o, stores s where month = :m", m="never")
    assert table.num_rows == 0
    assert table.schema.types == [pa.int64(), pa.int64(), pa.large_string()]
    assert len(set(table.column_names)) == 3
    assert fetch.warnings == ["The query gave no rows."]


@pytest.mark.parametrize(
    ("sql", "params", "said"),
    [
        ("select :month", {}, "`params` does not give"),
        ("select ':month'", {"month": 1}, "with no quotes"),
        ("select 1 where 1 not in :ids", {"ids": []}, "empty list"),
        ("select :frame", {"frame": pd.DataFrame()}, "holds a DataFrame"),
        ("select 1\0 where false", {}, "NUL"),
        ("-- nothing\n;", {}, "empty"),
        ("select 1 /* ; delete from t", {}, "never ends"),
    ],
)
def test_a_mistake_in_the_placeholders_is_named(shop, fetch, sql, params, said):
    with pytest.raises(UserError, match=said):
        fetch(sql, **params)


def test_a_variable_that_is_no_query_is_not_quoted_to_the_model(shop, fetch, variables):
    variables["note"] = "Ana earns most"
    with pytest.raises(UserError, match="starts with ANA") as caught:
        fetch("@var:note")
    assert "ANA" not in caught.value.wordings.discreet
