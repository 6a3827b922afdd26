"""The values that DuckDB's Arrow form would change."""

import pandas as pd
import pyarrow as pa

from support.databases import in_each

pytestmark = in_each("duckdb")


def test_a_float_is_widened_and_keeps_its_digits(shop, fetch):
    table = fetch("select unnest([0.1, 16777216, 'inf'::float, null]::float[])")
    assert table.schema.types == [pa.float64()]
    assert table[0].to_pylist() == [0.1, 16777216, float("inf"), None]


def test_a_time_beyond_pythons_is_text_with_a_warning(shop, fetch):
    table = fetch("select '24:00:00'::time, 'infinity'::timestamp_ns, '-infinity'::timestamp_s")
    assert list(table.to_pylist()[0].values()) == ["24:00:00", "infinity", "-infinity"]
    assert len(fetch.warnings) == 3


def test_nanoseconds_are_kept(shop, fetch):
    text = "2025-01-01 00:00:00.123456789"
    assert fetch(f"select '{text}'::timestamp_ns")[0].to_pylist() == [pd.Timestamp(text)]
