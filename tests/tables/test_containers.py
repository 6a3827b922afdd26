"""Zip archives, web pages, and the files of Stata, SPSS and SAS."""

import io
import sys
import zipfile
from datetime import date
from email.message import EmailMessage

import pandas as pd
import pyreadstat
import pytest

from jupyter_agent import read_table
from jupyter_agent.tables import (
    TableError,
    file_format,
    is_table,
    limits,
    load_table,
    preview_file,
    write_clean_copies,
)

CSV = "shop,units\na,40\nb,2\n"
CELLS = [["shop", "units"], ["a", 40], ["b", 2]]
TABLE = "<table><tr><th>shop<th>units<tr><td>a<td>40<tr><td>b<td>2</table>"


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def test_a_zip_of_one_table_among_other_files(read, tmp_path):
    clutter = {"README.txt": "Read me first.\n", "__MACOSX/._a.csv": b"\0\5", "a.pdf": "%PDF-1"}
    result = read(zipped(clutter | {"data/": "", "data/a.csv": CSV}), "a.zip")
    assert (result.cells, result.warnings, result.dialect["compression"]) == (CELLS, "", "zip")
    assert (file_format(tmp_path / "a.zip"), is_table(tmp_path / "a.zip")) == ("zip", True)


def test_each_table_of_a_zip_is_a_sheet(read, tmp_path):
    frame, book = pd.DataFrame(CELLS[1:], columns=CELLS[0]), io.BytesIO()
    with pd.ExcelWriter(book, "openpyxl") as writer:
        for name in ("One", "Two"):
            frame.to_excel(writer, sheet_name=name, index=False)
    files = {
        "a.csv": CSV,
        "b.xlsx": book.getvalue(),
        "c.parquet": frame.to_parquet(),
        "d.xls": TABLE,
    }
    path = tmp_path / "all.zip"
    path.write_bytes(zipped(files | {"empty.csv": ""}))
    *sheets, empty = preview_file(path).sheets
    assert [each.name for each in sheets] == ["a.csv", "b.xlsx/One", "b.xlsx/Two", *list(files)[2:]]
    assert all(read(path, sheet=each.name).cells == CELLS for each in sheets)
    assert "it is empty" in empty.warnings[0].text
    assert "Read the sheet 'a.csv'. For another ('b.xlsx/One'" in read(path).warnings


def test_archives_that_are_refused(read, tmp_path, monkeypatch):
    with pytest.raises(TableError, match="no table in it"):
        read(zipped({"a.py": "x, y = 1, 2", "b.png": b"\x89PNG"}), "code.zip")
    assert not is_table(tmp_path / "code.zip")
    with pytest.raises(TableError, match="truncated or damaged"):
        read(zipped({"a.csv": CSV})[:-30], "cut.zip")
    with pytest.raises(TableError, match="over 1,000 tables"):
        read(zipped({f"{n}.csv": CSV for n in range(1001)}), "many.zip")
    monkeypatch.setattr(limits, "UNPACKED_FREELY", limits.MB)
    with pytest.raises(TableError, match="unpacks to 8 MB, over the limit"):
        read(zipped({"a.csv": bytes(8 * limits.MB)}), "bomb.zip")


@pytest.mark.parametrize(
    "page",
    [
        TABLE,
        f"<!-- export -->\n<h1>Sales</h1><style>td {{ color: red }}</style>{TABLE}",
        f'<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml">{TABLE}</html>',
        f"<html><table><tr><td>{TABLE}</td></tr></table></html>",
        TABLE.replace("<td>a", "<td>&nbsp;<b>a</b><script>x</script>\n"),
        TABLE.encode("utf-16"),
        TABLE.replace("<tr>", "<font><tr>").replace("<td>", "<td><b>"),
        f"<html><body>Sales</body></html><html><body>{TABLE}</body></html>",
    ],
)
def test_web_pages(read, page):
    result = read(page, "export.xls")
    assert (result.cells, result.warnings) == (CELLS, "")


def test_the_largest_table_of_a_page_is_read(read):
    page = f"<html><table><caption>Account</caption><tr><td>No.<td>12</table>{TABLE}"
    assert read(page, "a.xls").cells == CELLS
    assert "For another ('Account')" in read(page, "a.xls").warnings


def test_spans_and_breaks_on_a_page(read):
    page = """<table><tr><th rowspan=2>id<th colspan=2>Net<br>sales<th colspan=2>Costs
        <tr><th>lo<th>hi<th>lo<th>hi<tr><td rowspan=2>007<td>1<td>2<td>3<td>4
        <tr><td>5<td>6<td>7<td>8</table>"""
    result = read(page, "a.xls")
    assert result.columns == ["id", "Net sales lo", "Net sales hi", "Costs lo", "Costs hi"]
    assert result.rows == [["007", 1, 2, 3, 4], [None, 5, 6, 7, 8]]
    assert "data has merged cells (A3:A4)" in result.warnings
    assert "truncated" in read(TABLE.removesuffix("2</table>"), "a.xls").warnings


@pytest.mark.parametrize("transfer", ["quoted-printable", "base64", None])
def test_a_page_states_its_encoding(read, transfer):
    page = TABLE.replace("<td>a", "<td>Αθήνα")
    data = f'<meta charset="windows-1253">{page}'.encode("cp1253")
    if transfer:
        message = EmailMessage()
        message["Subject"] = "Export"
        message.add_related(page, subtype="html", charset="windows-1253", cte=transfer)
        data = message.as_bytes()
    assert read(data, "a.xls").rows[0] == ["Αθήνα", 40]


PANEL = pd.DataFrame(
    {
        "mood": [3.0, 1.0, 2.0],
        "age": [34.0, 99.0, 51.0],
        "town": ["Köln", "NA", "007"],
        "seen": [date(2024, 1, day) for day in (2, 3, 4)],
    }
)
MOODS = {1: "low", 2: "fair", 3: "high"}


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_labels_of_variables_and_values(read, tmp_path, kind):
    path = tmp_path / "panel.bin"
    labels = {"mood": MOODS, "age": {99: "Refused"}}
    write = getattr(pyreadstat, f"write_{kind}")
    write(PANEL, path, column_labels={"mood": "How are you?"}, variable_value_labels=labels)
    result = read(path)
    assert result.rows[:2] == [["high", 34, "Köln", "2024-01-02"], ["low", 99, "NA", "2024-01-03"]]
    assert "'age' keeps its codes" in result.warnings and "99 Refused" in result.warnings
    assert "Refused" not in result.loaded.warnings[0].discreet
    assert preview_file(path).sheets[0].as_dict()["labels"] == {"mood": "How are you?"}

    codes = read_table(path, types={"mood": "integer", "age": "integer"})
    assert codes["mood"].tolist() == [3, 1, 2]
    assert codes.attrs == {"labels": {"mood": "How are you?"}, "value_labels": labels}
    write_clean_copies(result.loaded.table, tmp_path / "a.csv", tmp_path / "a.parquet")
    assert pd.read_parquet(tmp_path / "a.parquet")["mood"].cat.categories.tolist() == [
        *MOODS.values()
    ]


def test_two_codes_with_one_label_stay_codes(read, tmp_path):
    labels = {"mood": MOODS | {2: "low"}}
    pyreadstat.write_sav(PANEL, tmp_path / "a.sav", variable_value_labels=labels)
    result = read(tmp_path / "a.sav")
    assert ([row[0] for row in result.rows], "'mood' keeps" in result.warnings) == ([3, 1, 2], True)


def test_values_that_are_declared_missing_are_reported(read, tmp_path):
    pyreadstat.write_sav(PANEL, tmp_path / "a.sav", missing_ranges={"age": [{"lo": 97, "hi": 99}]})
    lettered = PANEL.assign(age=[34.0, "a", 51.0])
    pyreadstat.write_dta(lettered, tmp_path / "a.dta", missing_user_values={"age": ["a"]})
    for result in (read(tmp_path / "a.sav"), read(tmp_path / "a.dta")):
        assert [row[1] for row in result.rows] == [34, None, 51]
        assert "'age' has values that the file declares missing" in result.warnings


@pytest.mark.parametrize("kind", ["xpt", "por", "old dta"])
def test_other_files_of_statistics_packages(read, tmp_path, kind):
    path, frame = tmp_path / f"a.{kind[-3:]}", pd.DataFrame({"SHOP": ["a", "b"], "N": [40.5, 2]})
    write = {"xpt": pyreadstat.write_xport, "por": pyreadstat.write_por}.get(kind)
    write(frame, path) if write else frame.to_stata(path, write_index=False, version=114)
    assert (read(path).rows, file_format(path)) == ([["a", 40.5], ["b", 2]], kind[-3:])
    assert read(zipped({path.name: path.read_bytes()}), "a.zip").rows == read(path).rows


def test_a_statistics_file_that_cannot_be_read(tmp_path, monkeypatch):
    path = tmp_path / "a.dta"
    pyreadstat.write_dta(PANEL, path)
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(TableError, match="truncated or damaged Stata file"):
        load_table(path)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(TableError, match="install the package pyreadstat"):
        load_table(path)


def test_damage_that_pyreadstat_would_miss_or_crash_on(read, tmp_path):
    frame = pd.DataFrame({"a": [1.0, 2, 3] * 5, "b": ["x", "yy", "z"] * 5})
    pyreadstat.write_xport(frame, tmp_path / "a.xpt")
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels={"a": MOODS})
    crashing = bytearray((tmp_path / "a.sav").read_bytes())
    crashing[181] = 249  # in the type of the first variable
    for data in ((tmp_path / "a.xpt").read_bytes()[:-50], bytes(crashing)):
        with pytest.raises(TableError, match="truncated or damaged"):
            read(data, "bad.bin")


def test_a_readme_with_commas_is_not_the_table_of_a_zip(read):
    notes = "Sales data, 2024\nMade by us, for you\nSee the site, or call\n"
    assert read(zipped({"README.txt": notes, "a.csv": CSV}), "a.zip").cells == CELLS


def test_a_zip_of_what_pandas_writes_as_json(read, tmp_path):
    pd.DataFrame(CELLS[1:], columns=CELLS[0]).to_json(tmp_path / "a.json.zip")
    assert read(tmp_path / "a.json.zip").cells == CELLS


@pytest.mark.parametrize(
    "page",
    [
        f"Statement<br>\n{TABLE}",
        f"<body><p>{'word ' * 7000}</p>{TABLE}",
        f"\ufeff\nMIME-Version: 1.0\nContent-Type: text/html\n\n{TABLE}",
        TABLE.replace("40", '<span style="display: none">7</span>40'),
    ],
    ids=["title", "prose", "mark", "hidden"],
)
def test_what_surrounds_a_table_or_a_value_on_a_page(read, page):
    assert read(page, "a.xls").cells == CELLS


def test_a_footnote_is_no_digit(read):
    result = read(TABLE.replace("40", "40<sup>1</sup>"), "a.xls")
    assert result.rows[0] == ["a", "40^1"] and "'units'" in result.warnings


@pytest.mark.parametrize("unit", ["tw", "tm", "tq", "th"])
def test_stata_periods_become_their_first_days(read, tmp_path, unit):
    days = pd.to_datetime(["1959-08-20", None, "2021-12-31"])
    path = tmp_path / "a.dta"
    pd.DataFrame({"when": days}).to_stata(path, convert_dates={"when": unit}, write_index=False)
    expected = [None if pd.isna(day) else day.date() for day in pd.read_stata(path)["when"]]
    assert read(path).loaded.table["when"].to_pylist() == expected
