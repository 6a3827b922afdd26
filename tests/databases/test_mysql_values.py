"""The values that MySQL's protocol or its drivers would change."""

import pandas as pd
import pytest

from jupyter_agent.errors import UserError
from support.databases import in_each

pytestmark = in_each("mariadb")


def test_a_time_with_a_zone_is_refused(shop, fetch):
    with pytest.raises(UserError, match=r"has a time zone.*tz_convert"):
        fetch("select now() > :a", a=pd.Timestamp("2025-01-01 12:00+05:00"))


def test_a_rounded_float_names_the_cast(shop, fetch):
    shop.run("CREATE TABLE t (f FLOAT);\nINSERT INTO t VALUES (1234567.5)")
    fetch("select f from t")
    assert "`cast(f as double)`" in fetch.warnings[0]
    assert fetch("select cast(f as double) from t")[0].to_pylist() == [1234567.5]
    assert fetch.warnings == []


def test_one_bit_is_an_integer_and_more_name_the_cast(shop, fetch):
    shop.run(
        "CREATE TABLE t (id INT, a BIT(1), b BIT(16));\n"
        "INSERT INTO t VALUES (1, 1, 49), (2, 0, 258), (3, NULL, NULL)"
    )
    table = fetch("select a, coalesce(a, a) from t order by id")
    assert [each.to_pylist() for each in table.columns] == [[1, 0, None]] * 2
    assert (fetch("select max(a) from t")[0].to_pylist(), fetch.warnings) == ([1], [])
    fetch("select b from t")
    assert "`cast(b as unsigned)`" in fetch.warnings[0]
    assert fetch("select cast(max(b) as unsigned) from t")[0].to_pylist() == [258]
