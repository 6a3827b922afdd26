"""Numbers, dates, identifiers and missing values."""

import csv
import io

import pytest

from jupyter_agent.tables import TableError


@pytest.fixture
def column(read):
    """Read values, given with bars between them, as a column beside another."""

    def column(cells, delimiter=",", name="v", other="x", **options):
        text = io.StringIO()
        rows = [(name, "other"), *((cell, other) for cell in cells.split("|"))]
        csv.writer(text, delimiter=delimiter).writerows(rows)
        result = read(text.getvalue(), **options)
        return [row[0] for row in result.rows], result.warnings

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1|-2|+3| 4 ", [1, -2, 3, 4]),
        ("0|0.5|.5|1e3|2.5E-1", [0.0, 0.5, 0.5, 1000.0, 0.25]),
        ("1|NA||n/a|-|#DIV/0!|2", [1, None, None, None, None, None, 2]),
        ("1.5|NaN|inf|-Inf", [1.5, None, "inf", "-inf"]),
        ("1,200|12,000,000|5", [1200, 12_000_000, 5]),
        ("12,34,567.5|1", [1234567.5, 1.0]),
        ("1 234,5|1\u00a0000|2,25", [1234.5, 1000.0, 2.25]),
        ("１２．５|７", [12.5, 7.0]),
        ("1'234.50|7", [1234.5, 7.0]),
        ("1.234.567|12", [1234567, 12]),
        ("(1,200.50)|−3|4-|5", [-1200.5, -3.0, -4.0, 5.0]),
        ("9223372036854775807|", ["9223372036854775807", None]),
        ("TRUE|false||NA", [True, False, None, None]),
        ("2024-01-31|NA|9999-12-31", ["2024-01-31", None, "9999-12-31"]),
        ("2024/1/5|2024.02.06|2024年3月7日", ["2024-01-05", "2024-02-06", "2024-03-07"]),
        ("31/01/2024|2/3/2024", ["2024-01-31", "2024-03-02"]),
        ("01-31-2024|2-3-2024", ["2024-01-31", "2024-02-03"]),
        ("5 Jan 2024|March 3rd, 2024|06MAY2024", ["2024-01-05", "2024-03-03", "2024-05-06"]),
        ("3. März 2024|Mon, 1 Jul 2024", ["2024-03-03", "2024-07-01"]),
        ("1/31/2024 12:05 AM|2/1/2024 1:00:30 PM", ["2024-01-31T00:05:00", "2024-02-01T13:00:30"]),
        ("2024-01-01T10:00:00.5Z|", ["2024-01-01T10:00:00.500000Z", None]),
        ("1.5|***|-", [1.5, None, None]),
        ("15JAN2024:10:11:12|", ["2024-01-15T10:11:12", None]),
        ("Mon Jan 15 10:11:12 +0000 2024|", ["2024-01-15T10:11:12Z", None]),
        ("male|NA|female|NULL|None", ["male", None, "female", None, "None"]),
        ("YES|NO|NA", ["YES", "NO", None]),
        ('="007"|="008"', ["007", "008"]),
    ],
)
def test_values_that_need_no_warning(column, cells, values):
    found, warnings = column(cells)
    assert (found, list(map(type, found)), warnings) == (values, list(map(type, values)), "")


@pytest.mark.parametrize(
    "cells",
    [
        "10|007|12",
        "01.10|02.20",
        "0x1F|0x20",
        "+4915112345678|+4915187654321",
        "US|NA|DE",
        "EMEA|NA|APAC",
        "192.168.100.200|172.168.100.201",
        "1.2.10|1.2.11",
        "EUR1|EUR2",
        "T|F|T",
        "10:30|11:45",
        "2024-01|2024-02",
    ],
)
def test_identifiers_stay_text(column, cells):
    assert column(cells) == (cells.split("|"), "")


@pytest.mark.parametrize(
    ("cells", "delimiter", "warning"),
    [
        ("1|2|<5|3", ",", "'<5' in row 4"),
        ("11E3|12E4", ",", "exponents"),
        ("2310009E13|5", ",", "exponents"),
        ("1e999|1.5", ",", "too large"),
        ("123456789012345678901234|1", ",", "too long"),
        ("9007199254740993|0.5", ",", "too long"),
        ("1.234|5.678", ";", "decimals or thousands"),
        ("1,234|5,678", "\t", "decimals or thousands"),
        ("1.5|2.5|3,5", ";", "not a number"),
        ("$5|€6|7|8", ",", "not a number"),
        ("03/04/2025|05/06/2025", ",", "can't be told"),
        ("13/04/2025|04/13/2025", ",", "day first, and with the month first"),
        ("2024-02-28|2024-02-30|2024-03-01", ",", "not a date"),
        ("2024-01-01 10:00Z|2024-01-01 11:00", ",", "time zone"),
        ("24-01-15|24-02-20", ",", "year could come first"),
        ("true|false|maybe", ",", "true or false"),
        ("TP53|Sep-02|BRCA1", ",", "turned into dates"),
    ],
)
def test_what_is_unsure_stays_text_with_a_warning(column, cells, delimiter, warning):
    found, warnings = column(cells, delimiter)
    assert found == cells.split("|")
    assert warning in warnings


@pytest.mark.parametrize(
    ("cells", "values", "warning"),
    [
        ("£1,200.50|-£3|(£4)", [1200.5, -3, -4], "currency"),
        ("CHF 1'200.50|CHF 3", [1200.5, 3], "currency"),
        ("1 200,50 kr|3,25 kr", [1200.5, 3.25], "currency"),
        ("2024/01/15 3:04:05 PM GMT+1|", ["2024-01-15T14:04:05Z", None], "converted to UTC"),
        ("2024-05-01|13/01/2024", ["2024-05-01", "2024-01-13"], "swapped days and months"),
        ("12.5%|50 %", [12.5, 50], "50% is 50"),
        ("31/01/99|01/02/03", ["1999-01-31", "2003-02-01"], "two-digit years"),
        ("2024-01-01 10:00+02:00|", ["2024-01-01T08:00:00Z", None], "converted to UTC"),
        ("45306|45325", [45306, 45325], "day numbers"),
    ],
)
def test_a_conversion_that_changes_the_spelling_is_reported(column, cells, values, warning):
    found, warnings = column(cells, name="date")
    assert found == values
    assert warning in warnings


@pytest.mark.parametrize(
    ("cells", "delimiter", "warning"),
    [
        ("250|250.0|401.9", ",", "become equal as numbers ('250.0' in row 3"),
        ("1,1|1,10|2,5", ";", "become equal as numbers ('1,10' in row 3"),
        ("0.12345678901234567891|0.12345678901234567892", ",", "become equal"),
        ("1,3|2,4", ",", "could hold lists ('1,3' in row 2"),
        ("1001,1002|1003", ",", "could hold lists"),
        ("1,3|2|2,4", ";", "could hold lists"),
        ("2|3,11|1", "\t", "could hold lists"),
        ("1,3|2,4|1,2|3,4", ";", "could hold lists"),
        ("1|2|" * 2000 + "1,3|" + "3|" * 900 + "4", ";", "could hold lists ('1,3' in row 4002"),
        ("1,659 €|1,729 €", ",", "thousands ('1,659 €' in row 2 of the file, data row 1), read as"),
        ("$1,520|($110)|$300|($40)", ",", "may not be minus signs"),
        ("1,520.25|(1,100.11)|3.10|(0.40)", ",", "may not be minus signs"),
        ("1.50|$ -|3.00", ",", "has dashes, read as missing"),
        ("01|NA|02", ",", "could be a code ('NA' in row 3"),
        ("12.990|1.290", ",", "decimals or thousands ('12.990' in row 2"),
        ("$ 590|$ 1.295", "|", "decimals or thousands"),
        ("0.52|(0.11)|1.30|(0.25)", ",", "may not be minus signs ('(0.11)' in row 3"),
        ("1,794.3|(1,632.9)", ",", "may not be minus signs"),
        ("1|2-|3", ",", "may not be minus signs ('2-' in row 3"),
        ("K|NA|CL|MG2|FE3", ",", "could be a code ('NA' in row 3"),
        ("SMITH|NULL|JONES", ",", "could be a code ('NULL' in row 3"),
    ],
    ids=lambda value: value[:30],
)
def test_a_conversion_that_may_lose_something_names_its_column(column, cells, delimiter, warning):
    warnings = column(cells, delimiter)[1]
    assert warnings.startswith("Column 'v'") and warning in warnings
    assert column(cells, delimiter, types={"v": "text"}) == (cells.split("|"), "")


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [
        ("1.50|2.25|1.50", ","),
        ("0|0.00|-0.0|1.5", ","),
        ("0.125|1.290", ","),
        ("1,200|3,400", ","),
        ("904|1,093|..|n.a.", ","),
        ("|".join(["1.5", "..", "2.0", "n.a."] * 13_000), ","),
        ("12,05|3,50", ","),
        ("1,5|2|2,5", ";"),
        ("21,3|22|23,4", ";"),
        ("1,3|1,7|2,3|2,7|3,3", ";"),
        ("1,5|2,7|3,9", ";"),
        ("10|NA|20", ","),
        ("yes|no|NA", ","),
        ("1,200.00-|45.00-|3.00", ","),
    ],
    ids=lambda value: value[:30],
)
def test_ordinary_numbers_raise_no_alarm(column, cells, delimiter):
    assert column(cells, delimiter)[1] == ""


def test_na_in_quotes_is_doubted_among_any_text(read):
    assert "'r' has a value that could be a code" in read('r,n\n"North",1\n"NA",2\n').warnings
    assert read('r,n\n"North",1\nNA,2\n').warnings == ""


@pytest.mark.parametrize("count", [1, 6000], ids=["small", "large"])
def test_na_in_quotes_is_doubted_in_its_own_column_alone(read, count):
    rows = f'"11",5,"North",{"x" * 400}\n"NA",NA,NA,{"y" * 400}\n' * count
    [warning] = read("sector,n,region,note\n" + rows).loaded.warnings
    assert "'sector' has a value that could be a code ('NA' in row 3" in str(warning)


@pytest.mark.parametrize("dash", [" $ -   ", "$-", " $   –  ", "- $", " $ -??"])
def test_the_accountants_dash(column, dash):
    values, warnings = column(f" $   1,200.00 |{dash}|{dash}| $ (3.50)")
    assert (values, "has dashes" in warnings) == ([1200, None, None, -3.5], True)


def test_a_phone_number_is_no_quantity(column):
    assert column("555 123 456|666 777 888", name="phone")[0] == ["555 123 456", "666 777 888"]


def test_a_name_can_state_the_order_of_dates(column):
    assert column("03/04/2025", name="Date (MM/DD/YYYY)") == (["2025-03-04"], "")
    assert column("03/04/2025", name="dd/mm/yyyy") == (["2025-04-03"], "")


def test_codes_that_look_like_decimals(column):
    values, warning = column("1.1|1.2|1.10", name="version")
    assert (values, "would become equal" in warning) == (["1.1", "1.2", "1.10"], True)
    values, warning = column("1.1|1.2|1.10", name="mass")
    assert (values, "would become equal" in warning) == ([1.1, 1.2, 1.1], True)
    assert "damaged" in column("4.00638E+12|4.00639E+12", name="EAN")[1]
    assert column("4.00638E+12|4.00639E+12", name="GDP")[1] == ""


@pytest.mark.parametrize(
    ("cells", "values", "warning"),
    [
        ("01.02.2024|01.03.2024", ["2024-02-01", "2024-03-01"], "day first"),
        ("1.535|575", [1535, 575], "thousands"),
    ],
)
def test_semicolons_suggest_european_spellings(column, cells, values, warning):
    found, warnings = column(cells, ";")
    assert (found, warning in warnings) == (values, True)


def test_other_columns_settle_a_doubt(column):
    assert column("1.234|5.678", ";", other="0,5")[0] == [1234, 5678]
    assert column("1.234|5.678", ";", other="0.5")[0] == [1.234, 5.678]
    assert column("03/04/2025|05/06/2025", other="31/01/2025")[0] == ["2025-04-03", "2025-06-05"]
    assert column("1,2|3,4", "\t", other="0.5")[0] == ["1,2", "3,4"]


def test_forced_types(column):
    assert column("1|NA", types={"v": str}) == (["1", "NA"], "")
    assert column("007|8.0", types={"v": "integer"}) == ([7, 8], "")
    assert column("20240131|", types={"v": "date"}) == (["2024-01-31", None], "")
    assert column("yes|N", types={"v": "boolean"}) == ([True, False], "")
    values, warning = column("1|12a|3", types={"v": "number"})
    assert values == [1, None, 3]
    assert "'12a' in row 3" in warning
    with pytest.raises(TableError, match="give `dayfirst`"):
        column("03/04/2025", types={"v": "date"})
    with pytest.raises(
        TableError, match="'others', which is not a column; the nearest are 'other'"
    ):
        column("1", types={"others": "text"})


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ("a,1\nb,2\nTotal,3\n", "Row 4 looks like a total"),
        ("a,1.1\nb,2.2\nc,4\n,7.3\n", "Row 5 looks like a total"),
        ("a,1\nb,2\nNorth total,3\nc,4\nd,5\nSouth total,9\n", "Rows 4 and 7 look like totals"),
        ("World,28\n" + "".join(f"c{n},{n}\n" for n in range(1, 8)), "Row 2 looks like a total"),
        ("a,1\nb,2\nc,3\n", ""),
        ("Shell,10\nTotal Gas Ltd,25\nBP,7\n", ""),
    ],
)
def test_totals_are_kept_and_reported(read, rows, warning):
    result = read("name,n\n" + rows)
    assert len(result.rows) == rows.count("\n")
    assert result.warnings.startswith(warning)
    assert bool(result.warnings) == bool(warning)


def test_an_average_set_apart_is_reported(read):
    assert "Row 5 looks like a total" in read("name,n\na,1\nb,4\n\nAverage,2.5\n").warnings
    assert read("grade,n\nGood,1\nAverage,4\n").warnings == ""
