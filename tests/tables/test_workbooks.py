import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest
import xlwt
from odf import opendocument, table, text

from jupyter_agent.tables import TableError, file_format, preview_file

ROWS = [["shop", "units"], ["007", 12], ["012", 30]]


@pytest.fixture
def book(tmp_path):
    """Save sheets as an xlsx. `change` gets the workbook first."""

    def book(rows=None, change=None, **sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for name, content in (sheets or {"Data": rows}).items():
            sheet = workbook.create_sheet(name)
            for row in content:
                sheet.append(row)
        if change:
            change(workbook)
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return book


def save_xls(path):
    workbook = xlwt.Workbook()
    for name in ("One", "Two"):
        sheet = workbook.add_sheet(name)
        for number, row in enumerate(ROWS):
            for column, value in enumerate(row):
                sheet.write(number, column, value)
    workbook.save(path)


def save_ods(path):
    document = opendocument.OpenDocumentSpreadsheet()
    for name in ("One", "Two"):
        document.spreadsheet.addElement(sheet := table.Table(name=name))
        for row in ROWS:
            sheet.addElement(line := table.TableRow())
            for value in row:
                kind = {"valuetype": "string"}
                if isinstance(value, int):
                    kind = {"valuetype": "float", "value": value}
                line.addElement(cell := table.TableCell(**kind))
                cell.addElement(text.P(text=str(value)))
    document.save(str(path))


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_every_sheet_whatever_the_name(kind, book, read, tmp_path):
    path = tmp_path / "named.csv"
    save = {"xls": save_xls, "ods": save_ods, "xlsx": lambda p: book(One=ROWS, Two=ROWS).rename(p)}
    save[kind](path)
    preview = preview_file(path)
    assert (file_format(path), preview.format) == (kind, kind)
    assert [sheet.name for sheet in preview.sheets] == ["One", "Two"]
    assert read(path, sheet="two").cells == read(path, sheet=1).cells == ROWS


def test_types(book, read):
    result = read(
        book(
            [
                ["day", "at", "clock", "ok", "x", "as text"],
                [date(2024, 1, 2), datetime(2024, 1, 2, 3, 4), time(9, 30), True, 1.234, "5"],
                [None, datetime(2024, 1, 3), time(10), False, "n/a", 6],
            ]
        )
    )
    assert result.types == ["date", "datetime", "text", "boolean", "number", "integer"]
    assert result.rows == [
        ["2024-01-02", "2024-01-02T03:04:00", "09:30:00", True, 1.234, 5],
        [None, "2024-01-03T00:00:00", "10:00:00", False, None, 6],
    ]


def test_the_default_sheet_is_the_first_visible_table(book, read):
    def hide(workbook):
        workbook["Lookup"].sheet_state = "hidden"

    path = book(change=hide, Empty=[], Cover=[["Report"], ["By us"]], Lookup=ROWS, Data=ROWS)
    assert "Read the sheet 'Data'" in read(path).warnings
    assert read(path, types={"units": "text"}).rows[0] == ["007", "12"]
    assert "hidden" in read(path, sheet="Lookup").warnings
    assert (len(preview_file(path).sheets), preview_file(path).main) == (4, "Data")
    with pytest.raises(TableError, match="no sheet 'Dta'; it has 'Empty', 'Cover'"):
        read(path, sheet="Dta")


def test_merged_header(book, read):
    def merge(workbook):
        for area in ("A1:A2", "B1:C1", "D1:E1"):
            workbook.active.merge_cells(area)

    rows = [["id", 2023, None, 2024], [None, "lo", "hi", "lo", "hi"], ["x", 1, 2, 3, 4]]
    result = read(book([*rows, ["y", 5, 6, 7, 8]], merge))
    assert result.columns == ["id", "2023 lo", "2023 hi", "2024 lo", "2024 hi"]
    assert "header takes rows 1 and 2" in result.warnings
    assert "merged cells (A1:A2, B1:C1, D1:E1)" in result.warnings


@pytest.mark.parametrize(
    ("header", "areas", "names"),
    [
        (
            ["id|2023|||", "|Men||Women|", "|n|%|n|%"],
            "A1:A3 B1:E1 B2:C2 D2:E2",
            "id|2023 Men n|2023 Men %|2023 Women n|2023 Women %",
        ),
        (
            ["id|Sales|||Total", "|Home||Away|", "|Q1|Q2|Q1|"],
            "A1:A3 B1:D1 E1:E3 B2:C2",
            "id|Sales Home Q1|Sales Home Q2|Sales Away Q1|Total",
        ),
        (
            ["|2024|||", "|Men||Women|", "id|n|%|n|%"],
            "B1:E1 B2:C2 D2:E2",
            "id|2024 Men n|2024 Men %|2024 Women n|2024 Women %",
        ),
        (
            ["|2024|||", "|Men||Women|", "|n|%|n|%", "id||||"],
            "B1:E1 B2:C2 D2:E2",
            "id|2024 Men n|2024 Men %|2024 Women n|2024 Women %",
        ),
        (
            ["|Men||Women|", "id|lo|hi|lo|note"],
            "B1:C1",
            "id|Men lo|Men hi|Women lo|note",
        ),
    ],
)
def test_merged_cells_say_how_far_a_name_reaches(book, read, header, areas, names):
    rows = [[cell or None for cell in line.split("|")] for line in header]
    rows += [["x", 1, 2, 3, 4], ["y", 5, 6, 7, 8]]
    path = book(rows, lambda each: [each.active.merge_cells(area) for area in areas.split()])
    assert (read(path).columns, len(read(path).rows)) == (names.split("|"), 2)


@pytest.mark.parametrize(
    ("rows", "merged", "warning"),
    [
        ([*ROWS, ["Total", 42]], None, "Row 4 looks like a total"),
        ([*ROWS, [], ["item", "cost"], ["a", 1]], None, "second table starts at row 5"),
        ([[*row, None, *row] for row in ROWS], None, "second table may start at column D"),
        (ROWS, "A2:A3", "data has merged cells (A2:A3)"),
        ([*ROWS, ["013", "=B2+B3"]], None, "no saved result"),
        ([*ROWS, ["013", 2109711590457610241]], None, "over 15 digits"),
        ([["gene", "x"], ["TP53", 1], [date(2024, 9, 2), 2], ["EGFR", 4]], None, "into dates"),
    ],
)
def test_warnings(book, read, rows, merged, warning):
    path = book(rows, merged and (lambda workbook: workbook.active.merge_cells(merged)))
    assert warning in read(path).warnings


def test_a_merged_title_is_only_a_title(book, read):
    result = read(book([["Sales"], *ROWS], lambda workbook: workbook.active.merge_cells("A1:B1")))
    assert result.cells == ROWS
    assert "merged" not in result.warnings


def test_range_and_header_count_as_the_sheet_does(book, read):
    path = book([[], ["x"], *([None, *row, "y"] for row in ROWS), [None, "013", 1]])
    assert read(path, range="B3:C5").cells == read(path, range="B1:C5", header=3).cells == ROWS


def test_a_stray_cell_far_away_is_refused(book, read):
    with pytest.raises(TableError, match="reaches cell XFD1048576"):
        read(book(ROWS, lambda workbook: workbook.active.cell(1048576, 16384, "x")))


def test_a_workbook_that_unpacks_too_far_is_refused(book, read):
    path = book(ROWS)
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/worksheets/sheet9.xml", "w") as member,
    ):
        for _ in range(260):
            member.write(bytes(2**20))
    with pytest.raises(TableError, match="unpacks to 260 MB, over the limit"):
        read(path)


def test_damaged_and_protected(book, read, tmp_path):
    save_xls(tmp_path / "old.xls")
    for whole in (book(ROWS).read_bytes(), (tmp_path / "old.xls").read_bytes()):
        with pytest.raises(TableError, match="truncated or damaged"):
            read(whole[: len(whole) // 2], "cut.xlsx")
    container = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(1016)
    with pytest.raises(TableError, match="password-protected"):
        read(container + "EncryptedPackage".encode("utf-16-le"), "locked.xlsx")


def test_zeros_that_only_a_format_shows_are_reported(book, read):
    def pad(workbook):
        workbook.active["A2"].number_format = "00000"

    result = read(book([["zip", "n"], [2134, 1]], pad))
    assert (result.rows, "leading zeros" in result.warnings) == ([[2134, 1]], True)
