"""Values and rows that have a second reading: each is read right, or a warning points at it."""

import json
from datetime import timedelta

import openpyxl
import pytest


def column(found, index=1):
    return [row[index] for row in found.rows]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["kr 199,-", "kr 1 299,-"], [199, 1299]),
        (["12,-", "15,50", "1.200,-"], [12, 15.5, 1200]),
        (["1'200.-", "350.-", "15.50"], [1200, 350, 15.5]),
        (["1.200,50-", "350,00"], [-1200.5, 350]),
    ],
)
def test_a_dash_in_place_of_cents_is_no_minus(read, cells, values):
    found = read("item;price\n" + "".join(f"x;{cell}\n" for cell in cells))
    assert column(found) == values
    assert "minus" not in found.warnings


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("version", ["3.10", "3.9"]),
        ("diagnosis_code", ["250.00", "401.9"]),
        ("account_code", ["4000-01-01", "5100-02-10"]),
        ("version", ["2023.1.1", "2024.1.10"]),
    ],
)
def test_codes_that_pass_for_numbers_or_dates(read, name, cells):
    body = "".join(f"x,{cell}\n" for cell in cells)
    assert f"Column '{name}'" in read(f"a,{name}\n{body}").warnings
    assert column(read(f"a,{name}\n{body}", types={name: "text"})) == cells
    assert read(f"a,item_value\n{body}").warnings == ""


def test_a_short_phone_number_keeps_its_plus(read):
    assert read("phone,change\n+47123456,+5\n+47654321,+7\n").rows[0] == ["+47123456", 5]


def test_na_among_single_letters_is_only_missing(read):
    found = read('"id","sex"\n1,"M"\n2,"F"\n3,NA\n')
    assert (column(found), found.warnings) == (["M", "F", None], "")


@pytest.mark.parametrize("cells", [['"1,200.00"', "-"], ["12", " -   "]])
def test_a_ledgers_dash_with_no_currency_sign(read, cells):
    assert "If they stand for 0" in read(f"a,b\nx,{cells[0]}\ny,{cells[1]}\nz,3\n").warnings


def test_stray_quotes_that_pair_up_beside_others_that_do_not(read):
    titles = ['"Heroes" remix', '"Weird Al', "plain", 'single 12"', "last"]
    found = read("id\ttitle\tn\n" + "".join(f"{n}\t{t}\t{n}\n" for n, t in enumerate(titles)))
    assert column(found) == titles


@pytest.mark.parametrize("more", [0, 400_000])
def test_a_quoted_value_that_seems_to_hold_rows(read, more):
    start = "id,town,n\n1,Oslo,3\n"
    assert "in row 3 spans" in read(start + '2,",4\n3,",5\n' + "4,Rome,600\n" * more).warnings
    assert read(start + '2,"1 High St,\nLeeds",5\n' + "4,Rome,600\n" * more).warnings == ""


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("<td>12<br>345", "12\n345"),
        ("<td><s>120</s> 100", "120\n100"),
        ("<td><del>20</del><ins>15</ins>", "20 15"),
        ("<td><span hidden>9</span>13", 13),
        ('<td x:num="123456789012">1.23E+11', 123456789012),
        ("<td><b>1</b>200", 1200),
    ],
)
def test_markup_within_a_number(read, cell, value):
    page = f"<table><tr><th>a<th>n<tr><td>x{cell}<tr><td>y<td>7</table>"
    assert column(read(page, "t.xls"))[0] == value


def test_cells_that_stand_in_no_row(read):
    rows = "".join(f"<td>{name}</td><td>{n}</td></tr>" for n, name in enumerate("xyz"))
    found = read(f"<table><thead><th>a</th><th>n</th></thead><tbody>{rows}</table>", "t.xls")
    assert found.cells == [["a", "n"], ["x", 0], ["y", 1], ["z", 2]]


@pytest.fixture
def sheet(tmp_path):
    def sheet(*cells, number_format=None):
        book = openpyxl.Workbook()
        for row in [("a", "v"), *(("x", cell) for cell in cells)]:
            book.active.append(row)
        for cell in book.active["B"][1:] if number_format else ():
            cell.number_format = number_format
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return sheet


def test_durations_keep_their_fractions(read, sheet):
    path = sheet(timedelta(seconds=62.34), timedelta(seconds=60), number_format="[mm]:ss.00")
    assert column(read(path)) == ["00:01:02.340", "00:01:00"]


def test_numbers_typed_as_text_beside_real_ones(read, sheet):
    path = sheet(12.5, "1.250", "2.300")
    assert "in column B are stored as text" in read(path).warnings
    found = read(path, decimal=",")
    assert (column(found), found.warnings) == ([12.5, 1250, 2300], "")
    assert column(read(sheet(12.5, "3,75"), decimal=",")) == [12.5, 3.75]


def test_zeros_that_a_format_with_dashes_shows(read, sheet):
    assert "leading zeros" in read(sheet(12345678, number_format="000\\-00\\-0000")).warnings


def test_a_json_column_of_objects_does_not_hide_the_others(read):
    columns = {"name": ["a", "b"], "n": [1, 2], "address": [{"city": "X"}, {"city": "Y"}]}
    assert read(json.dumps(columns), "t.json").columns == ["name", "n", "address.city"]
    columns = {"name": ["a", "b"], "address": [{"zip": 1}, {"zip": 2}]}
    assert "For another ('t')" in read(json.dumps(columns), "t.json").warnings
    assert read(json.dumps(columns), "t.json", "t").columns == ["name", "address.zip"]


def test_json_keys_that_could_be_rows_or_columns(read):
    text = '{"101": {"a": 1, "b": 2}, "102": {"a": 3, "b": 4}}'
    assert "set `orient` to columns" in read(text, "t.json").warnings
    assert read(text, "t.json", orient="columns").columns == ["index", "101", "102"]


def test_json_rows_as_lists_take_the_options_that_their_warnings_name(read):
    text = '[["Report"], ["a", "b"], [1, 2], [3, 4]]'
    assert "give `range`" in read(text, "t.json").warnings
    assert read(text, "t.json", range="A2:B3").cells == [["a", "b"], [1, 2]]
    named = '{"columns": ["a", "b"], "rows": [["x", "y"], ["z", "w"]]}'
    assert read(named, "t.json").cells == [["a", "b"], ["x", "y"], ["z", "w"]]
