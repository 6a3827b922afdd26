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
