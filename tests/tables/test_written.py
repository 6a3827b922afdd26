"""A table among a run's outputs is read as it was written."""

import gzip
import warnings
from pathlib import Path

import pandas as pd
import pytest

from jupyter_agent import read_table
from jupyter_agent.tables import TableWarning, preview_file

BIRDS = pd.read_csv(Path(__file__).parents[2] / "notebooks/data/penguins.csv")
SALES = pd.DataFrame({"g": list("aab"), "y": [0, 1, 1], "revenue": [10.0, 20.0, 0.5]})
WRITTEN = {
    "cross-table": (pd.crosstab(SALES.g, SALES.y), True, ["g", "0", "1"]),
    "counts": (BIRDS.isna().sum(), True, ["column_1", "0"]),
    "one sum": (SALES[["revenue"]].sum(), True, ["column_1", "0"]),
    "blank rows": (BIRDS[["sex", "body_mass_g"]], False, ["sex", "body_mass_g"]),
    "one column": (BIRDS[["sex"]].head(12), False, ["sex"]),
    "notes": (
        pd.DataFrame({"a": ["#1", "a", "Total", "x, y"], "n": [1, None, 1, None]}),
        False,
        None,
    ),
}


@pytest.fixture
def output(tmp_path):
    folder = tmp_path / "analysis/nodes/n/runs/20250101-000000-000000000000/output"
    folder.mkdir(parents=True)
    return folder


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "xlsx"])
@pytest.mark.parametrize("name", WRITTEN)
def test_the_first_row_has_the_names_and_every_other_is_data(output, name, suffix):
    table, index, columns = WRITTEN[name]
    path = output / f"t.{suffix}"
    if suffix == "xlsx":
        table = table[:8] if name == "one column" else table  # a sheet ends at its last value
        table.to_excel(path, index=index)
    else:
        table.to_csv(path, index=index, sep="\t" if suffix == "tsv" else ",")
    with warnings.catch_warnings(action="error"):
        read = read_table(path)
    assert (len(read), list(read)) == (len(table), columns or list(table))
    assert preview_file(path).sheets[0].row_count == len(table)


def test_text_stays_as_it_is_and_plain_spellings_get_their_types(output):
    texts = {
        "code": ["NA", "None", "null"],
        "zip": ["007", "10", "11"],
        "share": ["5%", "10%", "1%"],
        "day": ["03/04/2025"] * 3,
        "id": [str(10**25)] * 3,
        "well": ["2E10", "1e5", "3"],
    }
    typed = {
        "n": pd.array([1, None, 2**63 - 1], "Int64"),
        "x": [1.234, float("inf"), 1e-20],
        "on": [True, False, True],
        "when": pd.to_datetime(["2025-01-02 03:04:05.5", None, "2025-01-03 00:00:00.0"]),
    }
    frame = pd.DataFrame(texts | typed)
    frame.to_csv(output / "t.csv", index=False)
    pd.testing.assert_frame_equal(read_table(output / "t.csv"), frame)
    (output / "zoned.csv").write_text("at\n2025-01-02 00:00:00+01:00\n")
    assert str(read_table(output / "zoned.csv")["at"][0]) == "2025-01-02 00:00:00+01:00"
    assert read_table(output / "t.csv", types={"x": "text"}).x[0] == "1.234"


def test_rs_missing_values_are_missing_and_its_text_is_text(output):
    (output / "t.csv").write_text('"a","n"\n"NA",NA\nNA,2\n')
    read = read_table(output / "t.csv")
    assert (read.a.isna().tolist(), read.n.isna().tolist()) == ([False, True], [True, False])


def test_someone_elses_file_among_the_outputs_is_still_understood(output):
    (output / "german.csv").write_text("Ort;Preis\nUlm;1,5\nKiel;2,5\n")
    assert read_table(output / "german.csv").Preis.tolist() == [1.5, 2.5]
    (output / "titled.csv.gz").write_bytes(gzip.compress(b"Sales\n\nshop,n\na,1\nb,2\n"))
    with pytest.warns(TableWarning):
        assert read_table(output / "titled.csv.gz").n.tolist() == [1, 2]
    (output / "bare.csv").write_text("a,1\nb,2\n")
    assert len(read_table(output / "bare.csv", header=False)) == 2
