"""Layouts after the exports of instruments, statistics offices, survey tools and databases."""

import pytest

from jupyter_agent.tables import is_table

DAYS = [[f"2024-01-0{day}", day + 0.5, day * 10] for day in range(1, 10)]
BODY = "".join(f"{day},{level},{flow}\n" for day, level, flow in DAYS)
NAMES, NUMBERED = ["day", "level", "flow"], ["column_1", "column_2", "column_3"]
HEAD = "day,level,flow\n"
SETTINGS = "Model,X1,X2\nUnit,metre,litre\nGain,1,1\nMode,fast,slow\n"

TOPS = {
    "settings, then names": (SETTINGS + HEAD, NAMES, "rows 1 to 4 above"),
    "names, then settings": (HEAD + SETTINGS + "Note,,\n", NAMES, "rows 2 to 6 between"),
    "a logger's wider first line": (
        "TOA5,Hill,CR1000,1234,prog,Table1\n" + HEAD + "TS,m,L/s\n,Smp,Avg\n",
        NAMES,
        "row 1 above",
    ),
    "a station's record": ("lat,lon,height,zone\n52.5,13.4,38,GMT\n\n" + HEAD, NAMES, "1 and 2"),
    "a record with no gap below": (
        "lat,lon,zone\n52.5 N,13.4,1\nday,value,id\n",
        ["day", "value", "id"],
        "1 and 2",
    ),
    "field formats": (HEAD + "20d,14n,14n\n", NAMES, "take 2 rows"),
    "a ticker and an index's name": (HEAD + "Ticker,ABC,ABC\nDate,,\n", NAMES, "take 3 rows"),
    "pandas' levels": (",a,a\n,lo,hi\nday,,\n", ["day", "a lo", "a hi"], "rows 1 to 3"),
    "ARFF": ("% Rivers\n@RELATION r\n@ATTRIBUTE k {a,b,c}\n@DATA\n", NUMBERED, "No header"),
}


@pytest.mark.parametrize("kind", TOPS)
def test_what_stands_above_the_data(read, kind):
    top, names, warning = TOPS[kind]
    result = read(top + BODY)
    assert result.cells == [names, *DAYS]
    assert warning in result.warnings


def test_settings_in_two_columns_are_no_header(read):
    top = "TITLE\tleaf\nORIGIN\tlab\nXUNITS\tnm\nPOINTS\t6\nXYDATA\n"
    result = read(top + "".join(f"{nm}\t0.5\n" for nm in range(400, 406)))
    assert result.rows == [[nm, 0.5] for nm in range(400, 406)]
    assert "rows 1 to 5 above" in result.warnings


def test_prose_above_columns_split_by_spaces(read):
    prose = "Oxford station\nEstimated data is marked with a star after it.\nSee the notes below.\n"
    result = read(prose + (HEAD + "m L/s\n" + BODY).replace(",", "  "), "table.txt")
    assert result.cells == [NAMES, *DAYS]


@pytest.mark.parametrize(
    "first",
    ["A,ND,ND\nB,ND,ND\nC,BDL,ND\nD,<1,ND\n", "All,36,45\nUnder 1,1,1\n", "x,1\ny\nz,a,b,c\n"],
)
def test_odd_first_rows_are_still_data(read, first):
    result = read(HEAD + first + BODY)
    assert (result.columns[:3], len(result.rows)) == (NAMES, first.count("\n") + len(DAYS))


def test_a_table_of_its_own_is_no_preamble(read):
    first = "page,views,exits,rate\n" + "/a,5,1,0.2\n" * 7
    result = read(first + "\n" + HEAD + BODY)
    assert (result.columns[0], len(result.rows)) == ("page", 7)
    assert "second table starts at row 10" in result.warnings


def test_a_surveys_choices_join_their_question(read):
    result = read("id,Mood,Uses,\n,Response,Mail,Phone\n1,Good,Mail,\n2,Bad,,Phone\n")
    assert result.columns == ["id", "Mood Response", "Uses Mail", "Uses Phone"]
    assert len(result.rows) == 2


def test_an_empty_row_within_a_header(read):
    result = read("day,place,fare,,sum\n,,,,\n,,air,rail,\n" + "2024-01-01,Rome,1,2,3\n" * 2)
    assert (result.columns[2:4], len(result.rows)) == (["fare air", "fare rail"], 2)


@pytest.mark.parametrize(("title", "count"), [("Costs", 9), ("Page 2", 19)])
def test_the_same_header_below_a_new_title_is_a_second_table(read, title, count):
    result = read(f"Sales\n{HEAD}{BODY}\n{title}\n{HEAD}{BODY}")
    assert len(result.rows) == count
    assert ("second table starts at row 14" in result.warnings) == (title == "Costs")


def test_a_small_table_above_a_long_one_is_reported(read):
    result = read("shop,goal,n\nx,1,2\ny,3,4\n\n" + HEAD + BODY * 2)
    assert (result.columns, "second table" in result.warnings) == (NAMES, True)


def test_a_short_first_record_is_no_header(read):
    result = read("H,Reply\n" + "D,x,1,2,3\n" * 6)
    assert (len(result.rows), "row 1 above" in result.warnings) == (6, True)


def test_a_second_table_may_share_only_its_first_name(read):
    result = read("Minister,Met\nAnn,Oxfam\nBo,Unicef\n\nMinister,Gift\nAnn,Pen\nBo,Tea\n")
    assert (len(result.rows), "second table starts at row 5" in result.warnings) == (2, True)


def test_tables_of_words_below_one_another(read):
    meetings = "Name,Date,Purpose\nAnn,Oct-14,Talks\nBo,Nov-14,Visit\n"
    travel = "Name,Date,Place,Type,Hotel,Host,Fare\n" + "Cy,May-14,Rome,Air,Inn,Mayor,low\n" * 3
    result = read(f"{meetings}\nTravel\n{travel}")
    assert result.rows == [["Ann", "Oct-14", "Talks"], ["Bo", "Nov-14", "Visit"]]
    assert "second table starts at row 6" in result.warnings


LINED_UP = {
    "spaces in cells and names": (
        "Station name     Height\nNew York             10\nSan Luis Obispo     113\n",
        [["Station name", "Height"], ["New York", 10], ["San Luis Obispo", 113]],
    ),
    "blank cells": (
        "site   lo   hi\na       1    2\nb            4\nc       5    6\n",
        [["site", "lo", "hi"], ["a", 1, 2], ["b", None, 4], ["c", 5, 6]],
    ),
    "printed by R": (
        "               mpg cyl\nMazda RX4     21.0   6\nMazda RX4 Wag 22.8   4\n",
        [["column_1", "mpg", "cyl"], ["Mazda RX4", 21.0, 6], ["Mazda RX4 Wag", 22.8, 4]],
    ),
    "a database shell": (
        "id   created\n---- ----------------\n1    2024-01-02 10:00\n2    2024-01-03 11:30\n"
        "\n(2 rows affected)\n",
        [["id", "created"], [1, "2024-01-02T10:00:00"], [2, "2024-01-03T11:30:00"]],
    ),
}


@pytest.mark.parametrize("kind", LINED_UP)
def test_fixed_width(read, kind, tmp_path):
    text, cells = LINED_UP[kind]
    assert read(text, "table.txt").cells == cells
    assert is_table(tmp_path / "table.txt")
    assert read(text, delimiter="fixed").cells == cells


def test_prose_above_fixed_width_is_left_out(read):
    text = "All of these were seen in May\n\n" + LINED_UP["spaces in cells and names"][0]
    result = read(text, "table.txt")
    assert (len(result.rows), "row 1 above" in result.warnings) == (2, True)


def test_a_late_long_number_stays_whole(read):
    text = "place          n\n" + "New York       1\n" * 1500 + "San Jose  123456\n"
    assert read(text, "table.txt").rows[-1] == ["San Jose", 123456]
