"""Small files, each of a kind that breaks ordinary readers. The expectations are model-labelled."""

import json
import warnings
from pathlib import Path

import pandas as pd
import pytest

from jupyter_agent import read_table
from jupyter_agent.tables import TableWarning, preview_file

CASES = Path(__file__).with_name("cases")
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))
KINDS = {"i": "integer", "f": "number", "M": "date", "O": "text"}


def plain(value):
    if pd.isna(value):
        return None
    return value.date().isoformat() if isinstance(value, pd.Timestamp) else value


@pytest.mark.parametrize("name", EXPECTED)
def test_read_with_no_options(name):
    expected = EXPECTED[name]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        frame = read_table(CASES / name)

    assert frame.columns.is_unique
    names = zip(frame.columns, expected["columns"], strict=True)
    assert [wanted and found for found, wanted in names] == expected["columns"]
    assert [KINDS[dtype.kind] for dtype in frame.dtypes] == expected["kinds"]
    assert [list(map(plain, row)) for row in frame.itertuples(index=False)] == expected["rows"]
    assert all(each.category is TableWarning and each.filename == __file__ for each in caught)
    assert caught or not expected.get("warns")


@pytest.mark.parametrize("name", EXPECTED)
def test_the_preview_agrees(name):
    sheets = preview_file(CASES / name).sheets
    assert sheets[0].types == EXPECTED[name]["kinds"]
    assert sheets[0].row_count == len(EXPECTED[name]["rows"])
    assert [sheet.name for sheet in sheets] == EXPECTED[name].get("sheets", [Path(name).stem])


def test_a_late_misfit_makes_the_whole_column_text(tmp_path):
    path = tmp_path / "late.csv"
    path.write_text("n\n" + "".join(f"{n}\n" for n in range(1_000_000)) + "12a\n")
    with pytest.warns(TableWarning, match="'12a' in row 1000002 of the file, data row 1000001"):
        frame = read_table(path)
    assert frame["n"].iloc[[0, -2, -1]].tolist() == ["0", "999999", "12a"]


@pytest.mark.parametrize(
    ("name", "column", "values", "warning"),
    [
        ("ledger.csv", "Amount", [-1200, None, 3400.5], "'Amount' has dashes, read as missing"),
        ("revenue.parquet", "year", [2021, 2022, 2023], ""),
        ("visits.csv", "icd9", [345.1, 345.1, 250, 250, 401.9], "'icd9' has different texts"),
        ("survey.csv", "transport_used", [1.3, 2, 2.4, 3.1, 4, 3.1], "'transport_used' could hold"),
        ("precios.csv", "Precio", [1.29, 12.99, 590, 85], "'Precio' could hold decimals or thou"),
        ("tickets.csv", "Ticket", ["#101", "#102", "EXT-7", "EXT-8", "EXT-9"], ""),
        ("html.xls", "Amount", [-4.5, 1200], ""),
        ("mhtml.xls", "Amount", [-4.5, 1200], ""),
        ("columns.json", "units", [10, 30], "`orient`"),
        ("split.json", "index", ["north", "south"], ""),
        ("census.xlsx", "2024 Women share", [0.4, 0.8, 0.4], "rows 1 to 3"),
        ("fuels.csv", "fuel", [None, "MGTC", "DFTC", "NG"], "'fuel' has a value that could be a"),
        ("panel.dta", "income", [10.5, 20, 30], ""),
        ("sales.csv.zip", "units", [40, 2], ""),
    ],
)
def test_troubles_that_people_have_reported(read, name, column, values, warning):
    result = read(CASES / "reported" / name)
    assert result.loaded.table[column].to_pylist() == values
    assert warning in result.warnings and bool(warning) == bool(result.warnings)


@pytest.mark.parametrize(
    ("name", "column", "values"),
    [
        ("visits.csv", "icd9", ["345.1", "345.10", "250.0", "250.00", "401.9"]),
        ("survey.csv", "transport_used", ["1,3", "2", "2,4", "3,1", "4", "3,10"]),
        ("precios.csv", "Precio", [1290, 12990, 590, 85]),
        ("fuels.csv", "fuel", ["NA", "MGTC", "DFTC", "NG"]),
    ],
)
def test_the_first_remedy_gives_what_was_meant(read, name, column, values):
    warning = read(CASES / "reported" / name).loaded.warnings[0]
    mended = read(CASES / "reported" / name, **warning.remedies[0]).loaded
    assert mended.table[column].to_pylist() == values
    assert not any(each.remedies for each in mended.warnings)


def test_numbered_rows_above_a_row_that_passes_for_a_header(read):
    text = "# Ticket,Hours\n#101,2\n#102,3\nEXT-7,tbd\nEXT-8,4\nEXT-9,5\n"
    result = read(text)
    assert "Left out rows 1 to 3 as comments" in result.warnings
    assert len(read(text, **result.loaded.warnings[-1].remedies[0]).rows) == 5


@pytest.mark.parametrize(("years", "first"), [([7, 8], ["index"]), ([2020, 2021], [])])
def test_a_stored_range_with_the_name_of_a_column(read, years, first):
    frame = pd.DataFrame({"year": years}, pd.RangeIndex(2020, 2022, name="year"))
    result = read(frame.to_parquet(), "a.parquet")
    assert (result.columns, result.rows[0][0]) == ([*first, "year"], 2020)
