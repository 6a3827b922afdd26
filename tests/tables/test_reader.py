"""Errors, limits, previews, and the copies that a script gets."""

import gzip
import json
import os
import random
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from jupyter_agent import read_table
from jupyter_agent.tables import (
    TableError,
    file_format,
    is_table,
    load_table,
    preview_file,
    write_clean_copies,
)
from support.services import require

NOISE = random.Random(0).randbytes(4000)
ERRORS = {
    "it is empty": b"",
    "is empty": b" \r\n\n",
    "empty": b"\xef\xbb\xbf,,\n,,\n",
    "binary file": NOISE,
    "a binary file": bytes(100),
    "PDF file": b"%PDF-1.7\n",
    "web page": b"<!DOCTYPE html><html>Sign in</html>",
    "gzip data is truncated": gzip.compress(NOISE.hex().encode())[:-100],
    "ends inside a quoted value": b'a,b\n1,"x"\n2,"some te',
    "middle of a character": "a,b\n1,é\n2,é".encode()[:-1],
    "not valid utf-16": "a,b\n1,2\n".encode("utf-16")[:-1],
    "200,001 columns, and the limit is 100,000": b"a," * 200_000 + b"a\n1\n",
}


@pytest.mark.parametrize("cause", ERRORS)
@pytest.mark.parametrize("reader", [load_table, preview_file])
def test_one_line_names_the_cause(tmp_path, reader, cause):
    path = tmp_path / "bad.csv"
    path.write_bytes(ERRORS[cause])
    assert is_table(path) or cause == "it is empty"
    with pytest.raises(TableError, match=rf"\ACannot read bad\.csv: .*{cause}.*\.\Z"):
        reader(path)


def test_a_cell_past_the_limit(read):
    with pytest.raises(TableError, match="limit of 16 MB"):
        read("a,b\n" + "1,x\n" * 30 + "2," + "x" * 17_000_000 + "\n")


def test_what_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("", "a folder"), ("none", "no such file"), ("pipe", "not a regular")]:
        with pytest.raises(TableError, match=cause):
            read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"header": 0}, "rows count from 1"),
        ({"header": 9}, "row 9, outside the table"),
        ({"range": "C3:A1"}, "ends before it starts"),
        ({"range": "F9:G10"}, "range is empty"),
        ({"encoding": "rot13"}, "not a known text encoding"),
        ({"encoding": "ascii"}, "not valid ascii"),
        ({"types": {"a": "money"}}, "`types` is invalid"),
        ({"skiprows": 1}, "`skiprows` is invalid"),
    ],
)
def test_bad_options(read, options, cause):
    with pytest.raises(TableError, match=cause):
        read("a,b\né,2\n", **options)


@pytest.mark.parametrize(
    ("name", "content", "kind", "table"),
    [
        ("a.txt", b"a\tb\n1\t2\n", "tsv", True),
        ("a.csv.gz", gzip.compress(b"a,b\n1,2\n"), "csv", True),
        ("a.csv", b"a\n1\n", "csv", True),
        ("a.txt", b"Hello, this is a note.\nIt has two lines of prose.\n", "text", False),
        ("a.py", b"x, y = 1, 2\nz, w = 3, 4\n", "py", False),
        ("a.fa", b">s\nACGT\n", "fa", False),
        ("a.json", b'{"debug": true}', "json", False),
        ("a.ipynb", b'{"cells": [{"a": 1}]}', "ipynb", False),
        ("a", b"\x89PNG\r\n", "png", False),
        ("a.bt2", NOISE, "bt2", False),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_formats(tmp_path, name, content, kind, table):
    (tmp_path / name).write_bytes(content)
    assert (file_format(tmp_path / name), is_table(tmp_path / name)) == (kind, table)


def test_a_preview_reads_only_a_sample(tmp_path):
    path = tmp_path / "long.csv"
    # The second half is not even text.
    path.write_bytes(b"n,note\n" + '1,"é\né"\n'.encode() * 200_000 + NOISE * 100)
    [sheet] = preview_file(path, rows=1000).sheets
    assert sheet.rows == [{"n": 1, "note": "é\né"}] * 1000
    assert (sheet.row_count, sheet.warnings) == (None, [])
    assert 1000 < sheet.sampled_rows < 200_000


def test_a_preview_grows_its_sample_for_long_rows(tmp_path):
    (tmp_path / "wide.csv").write_text("n,text\n" + f"1,{'x' * 5000}\n" * 1000)
    assert len(preview_file(tmp_path / "wide.csv", rows=300).sheets[0].rows) == 300


def test_imports_stay_light(tmp_path):
    (tmp_path / "a.csv").write_text('Title\n\na,b,c\n"1,200",31/01/2024,NA\n2,NA,x\nTotal,,\n')
    code = """if True:
        import sys
        from jupyter_agent import tables
        assert not {"pandas", "pyarrow", "python_calamine", "numpy"} & set(sys.modules)
        tables.preview_file(sys.argv[1])
        assert "pandas" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.csv"], check=True)


def test_discreet_wordings_quote_no_cell(read):
    text = (
        "MARK title\n\nid,n,n,day\nMARK,MARK,(kg),\na,1,2,03/04/2025\n# MARK\nb,MARK,3,05/06/2025\n"
        "c,3,4,\nd,4,5,\ne,4,5,\n\nSource: MARK\n"
    )
    loaded = read(text).loaded
    assert sum("MARK" in notice.text for notice in loaded.warnings) >= 4
    assert not any("MARK" in n.discreet or "2025" in n.discreet for n in loaded.warnings)
    assert "MARK" not in json.dumps(loaded.dialect.as_dict())


@pytest.fixture
def copies(tmp_path):
    return tmp_path / "copy.csv", tmp_path / "copy.parquet"


SOURCE = (
    "id;big;day;ok;code;x\n001;2109711590457610241;31.01.2024;true;NA;1,5\n"
    '002;;;;ZA;\n003;5;01.02.2024;false;"a""b";2,0\n004;6;;;DE;\n'
)


def test_pandas_reads_the_typed_copy_as_read_table_does(tmp_path, copies):
    (tmp_path / "a.csv").write_text(SOURCE)
    types = write_clean_copies(load_table(tmp_path / "a.csv").table, *copies)
    frame = pd.read_parquet(copies[1])
    pd.testing.assert_frame_equal(frame, read_table(tmp_path / "a.csv"))
    pd.testing.assert_frame_equal(frame, read_table(copies[0]))
    assert [frame["id"][0], frame["big"][0], frame["code"][0]] == ["001", 2109711590457610241, "NA"]
    assert list(types.values()) == ["text", "integer", "date", "boolean", "text", "number"]


def test_r_reads_the_csv_copy(tmp_path, copies):
    require(shutil.which("Rscript"), "R is not installed")
    (tmp_path / "a.csv").write_text(SOURCE)
    write_clean_copies(load_table(tmp_path / "a.csv").table, *copies)
    code = """d <- read.csv("copy.csv", na.strings = "", colClasses = c(id = "character"),
                            numerals = "no.loss")
              cat(d$id[1], d$big[1], class(d$ok), is.na(d$code[1]), d$code[3], d$x[1])"""
    shown = subprocess.check_output(["Rscript", "-e", code], cwd=tmp_path, text=True)
    assert shown == '001 2109711590457610241 logical FALSE a"b 1.5'


def test_copies_of_an_awkward_frame(copies):
    frame = pd.DataFrame(
        {
            "mixed": [1, "a"],
            "list": [[1], []],
            "kind": pd.Categorical(["u", None]),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "wait": pd.to_timedelta([1, 2], "h"),
            "at": pd.to_datetime(["2024-01-01 10:00", None]).tz_localize("Europe/Paris"),
            "none": None,
            7: [0.5, None],
        },
        index=pd.Index(["g1", "g2"], name="gene"),
    )
    write_clean_copies(frame, *copies)
    for copy in (pd.read_csv(copies[0]), pd.read_parquet(copies[1])):
        assert list(copy) == ["gene", *map(str, frame)]
        assert copy.loc[0, ["gene", "mixed", "kind", "month"]].tolist() == [
            "g1",
            "1",
            "u",
            "2024-01",
        ]
    assert list(write_clean_copies(frame[frame[7] > 0].reset_index(drop=True)[[7]], *copies)) == [
        "7"
    ]
    assert list(write_clean_copies(frame.iloc[:0][["mixed"]], *copies)) == ["gene", "mixed"]


@pytest.mark.parametrize("rows", [2, 150_000])
def test_a_frame_can_be_changed(tmp_path, rows):
    text = "a,b,c,d,e,f\n" + "1,1.5,2024-01-02,2024-01-02 10:00,x,true\n" * rows
    (tmp_path / "a.csv").write_text(text)
    frame = read_table(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    for each in (frame, read_table(tmp_path / "a.parquet")):
        row = [2, 2.5, pd.Timestamp("2025-01-01"), pd.Timestamp("2025-01-01"), "y", False]
        for name, value in zip(each, row, strict=True):
            each.loc[0, name] = value
        assert each.iloc[0].tolist() == row
