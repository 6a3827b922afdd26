"""JSON, JSON Lines, Parquet and Feather."""

import json
from datetime import date

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from jupyter_agent.tables import TableError, is_table, preview_file

RECORDS = [{"id": "007", "n": 1}, {"id": "12", "n": None}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        f"```jsonl\n// made today\n{LINES}```\n",
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps({"count": 2, "result": {"items": RECORDS}}),
        json.dumps({"id": ["007", "12"], "n": [1, None]}),
        json.dumps({"id": {"0": "007", "1": "12"}, "n": {"0": 1, "1": None}}),
        json.dumps({"columns": ["id", "n"], "data": [["007", 1], ["12", None]]}),
        json.dumps([["id", "n"], ["007", 1], ["12", None]]),
    ],
)
def test_shapes_of_json(read, text):
    result = read(text, "data.json")
    assert (result.cells, result.warnings) == ([["id", "n"], ["007", 1], ["12", None]], "")


def test_numbers_in_quotes_stay_text_until_asked(read):
    result = read('[{"x": "1.5"}]', "data.json")
    assert (result.rows, "numbers in quotes" in result.warnings) == ([["1.5"]], True)
    assert read('[{"x": "1.5"}]', "data.json", types={"x": "number"}).rows == [[1.5]]


def test_values_in_json(read):
    records = [
        {"at": "2024-01-02", "who": {"code": "NA"}, "tags": ["é"], "x": 1, "mixed": 1},
        {"at": None, "who": None, "tags": [], "x": 2.5, "mixed": "12a", "late": True},
    ]
    result = read("\n".join(map(json.dumps, records)), "data.txt")
    assert result.cells == [
        ["at", "who.code", "tags", "x", "mixed", "late"],
        ["2024-01-02", "NA", '["é"]', 1.0, "1", None],
        [None, None, "[]", 2.5, "12a", True],
    ]
    assert result.types == ["date", "text", "text", "number", "text", "boolean"]
    assert "'12a' in data row 2" in result.warnings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LINES[:-8], "truncated: the JSON breaks off in line 2"),
        (json.dumps(RECORDS)[:-1], "truncated"),
        (LINES + "{oops}\n" + LINES, "line 3 is not valid JSON"),
        (LINES + '{"n": 1,}', "line 3 is not valid JSON"),
        ("[]", "holds no records"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json(read, text, cause):
    with pytest.raises(TableError, match=cause):
        read(text, "data.json")


@pytest.mark.parametrize("frame", ["{}", "[{}]", '{{"note": "x", "data": [{}]}}'])
def test_a_preview_of_long_json_reads_only_its_start(tmp_path, frame):
    joint = "\n" if frame == "{}" else ","
    path = tmp_path / "long.json"
    path.write_text(frame.format(joint.join(['{"a": 1, "b": "some text"}'] * 50_000 + ["oops"])))
    [sheet] = preview_file(path).sheets
    assert is_table(path)
    assert (sheet.rows[0], sheet.row_count) == ({"a": 1, "b": "some text"}, None)


@pytest.mark.parametrize("write", [parquet.write_table, feather.write_feather])
def test_columnar_files(read, tmp_path, write):
    path = tmp_path / "data.bin"
    columns = {"id": ["001", "NA"], "n": [2**62 + 1, None], "day": [date(2024, 1, 2), None]}
    write(pa.table(columns | {"list": [[1], []]}), path)
    [sheet] = preview_file(path, rows=1).sheets
    assert sheet.rows == [
        {"id": "001", "n": "4611686018427387905", "day": "2024-01-02", "list": [1]}
    ]
    assert (sheet.types, sheet.row_count) == (["text", "integer", "date", "nested"], 2)
    assert read(path, types={"id": "integer"}).rows[0][0] == 1
    with pytest.raises(TableError, match="truncated or damaged"):
        read(path.read_bytes()[:-20], "cut.bin")


def test_a_stored_index_comes_first(read, tmp_path):
    pd.DataFrame({"n": [1]}, pd.Index(["g1"], name="gene")).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").cells == [["gene", "n"], ["g1", 1]]


@pytest.mark.parametrize(
    ("index", "first"),
    [
        (pd.RangeIndex(2021, 2024, name="year"), {"year": 2021}),
        (pd.RangeIndex(3, name="step"), {"step": 0}),
        (pd.RangeIndex(30, 0, -10), {"index": 30}),
        (pd.RangeIndex(3), {}),
    ],
)
def test_an_index_that_is_stored_as_a_range(read, tmp_path, index, first):
    pd.DataFrame({"n": [5, 6, 7]}, index).to_parquet(path := tmp_path / "a.parquet")
    assert preview_file(path, rows=1).sheets[0].rows == [first | {"n": 5}]
    assert read(path).columns == [*first, "n"]
    # Another tool keeps the note of pandas, though the rows are no longer those.
    parquet.write_table(parquet.read_table(path).slice(1), path)
    assert read(path).cells == [["n"], [6], [7]]


@pytest.mark.parametrize("orient", ["split", "columns", "index", "table"])
@pytest.mark.parametrize("labels", [["north", "south"], [2021, 2022], ["007", "012"]])
def test_each_orientation_of_pandas_keeps_its_labels(read, orient, labels):
    frame = pd.DataFrame({"units": [10, 30], "owner": ["Ann", "Bo"]}, labels)
    result = read(frame.to_json(orient=orient), "data.json")
    assert result.cells[0] == ["index", "units", "owner"]
    assert result.rows == [[labels[0], 10, "Ann"], [labels[1], 30, "Bo"]]


@pytest.mark.parametrize("orient", ["split", "index", "table"])
def test_a_series(read, orient):
    text = pd.Series([10, 30], ["north", "south"]).to_json(orient=orient)
    assert read(text, "data.json").rows == [["north", 10], ["south", 30]]


def test_an_orientation_that_cannot_be_told_is_reported(read):
    text = pd.DataFrame({"a": [1, 2], "b": [3, 4]}, ["x", "y"]).to_json(orient="index")
    assert "set `orient` to index" in read(text, "data.json").warnings
    result = read(text, "data.json", orient="index")
    assert (result.cells, result.warnings) == ([["index", "a", "b"], ["x", 1, 3], ["y", 2, 4]], "")


def test_dates_as_milliseconds_are_reported(read):
    text = '[{"at": 1704153600000}, {"at": 1704240000000}]'
    assert "'at' may hold dates as milliseconds" in read(text, "data.json").warnings
    assert read(text, "data.json", types={"at": "date"}).rows == [["2024-01-02"], ["2024-01-03"]]


def test_a_preview_of_a_long_frame_skips_its_schema(tmp_path):
    pd.DataFrame({"n": range(40_000)}).to_json(tmp_path / "a.json", orient="table")
    assert preview_file(tmp_path / "a.json").sheets[0].rows[1] == {"index": 1, "n": 1}
