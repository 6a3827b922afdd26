"""Values and connections behave alike with both of PostgreSQL's drivers."""

import pytest
import sqlalchemy

from jupyter_agent.errors import UserError
from support.databases import in_each


@in_each("postgresql", "psycopg2")
def test_a_filter_may_be_optional(shop, fetch):
    sql = "select id from orders where month like '2%' and (:m is null or month = :m)"
    assert [fetch(sql, m=month).num_rows for month in (None, "2025-02")] == [4, 2]
    sql = "select 1 where :day is null or date '2025-01-01' >= :day"
    assert [fetch(sql, day=day).num_rows for day in (None, "2024-1-1", "2026-1-1")] == [1, 1, 0]


@in_each("postgresql", "psycopg2")
def test_small_integers_do_not_overflow(shop, fetch):
    sql = "select :a * :b, n * n, :big + 1 from unnest(:ns) n where n > 0"
    [row] = fetch(sql, a=200, b=300, big=2**40, ns=[300, None]).to_pylist()
    assert list(row.values()) == [60_000, 90_000, 2**40 + 1]


@in_each("postgresql")
def test_a_value_of_no_known_type_names_the_cast(shop, fetch):
    with pytest.raises(UserError, match=r"cast\(:name as text\)") as caught:
        fetch("select concat(:s, '%')", s="a")
    assert "cast(" in caught.value.wordings.discreet
    assert fetch("select concat(cast(:s as text), '%')", s="a")[0].to_pylist() == ["a%"]


@in_each("postgresql")
def test_a_connection_whose_state_is_not_used_is_warned_of(shop, fetch, variables):
    engine = variables["engine"] = sqlalchemy.create_engine(shop.url)
    with engine.connect() as variables["con"]:
        variables["con"].exec_driver_sql("SET search_path = other")
        assert fetch("select * from orders", "@var:con").num_rows == 4
        assert "used a new connection" in fetch.warnings[0]
        assert variables["con"].exec_driver_sql("SHOW search_path").scalar() == "other"
    assert (fetch("select * from orders", "@var:engine").num_rows, fetch.warnings) == (4, [])
    engine.dispose()
