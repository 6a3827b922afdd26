"""Reading a statement's words and placeholders."""

import pandas as pd
import pytest

from jupyter_agent.databases.statements import parse
from jupyter_agent.errors import UserError
from support.databases import in_each


@pytest.mark.parametrize(
    "rest", ["1e0into outfile 'x'", "1.e+0into @a", ".5e1into dumpfile 'x'", r"\Ninto outfile 'x'"]
)
def test_into_is_found_right_after_a_value(rest):
    with pytest.raises(UserError, match="INTO writes"):
        parse(f"select id, {rest} from t", {}, "mariadb")


def test_a_column_may_be_named_outfile():
    assert parse("select outfile, pinto, 'into outfile' from t", {}, "mariadb").values == ()


@in_each()
def test_a_missing_value_in_a_list_does_not_empty_not_in(shop, fetch):
    sql = "select id from orders where id not in :ids order by id"
    assert fetch(sql, ids=pd.Series([1, None]))[0].to_pylist() == [2, 3, 4]
    with pytest.raises(UserError, match="only missing values"):
        fetch(sql, ids=[None])


@in_each("duckdb")
def test_the_colon_after_a_structs_key_is_no_placeholder(shop, fetch):
    table = fetch("select {'b' :id, c :month, 'd': :id, 'e': [0, -:id]} from orders limit 1", id=7)
    assert table[0].to_pylist() == [{"b": 1, "c": "2025-02", "d": 7, "e": [0, -7]}]
