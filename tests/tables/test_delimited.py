"""Encodings, delimiters, quoting, and where the table lies in a text file."""

import bz2
import gzip
import lzma

import pytest

PLAIN = [["name", "n", "x"], ["a", 1, 1.5], ["b", 2, 2.5]]
HEAD, BODY = "name,n,x\n", "a,1,1.5\nb,2,2.5\n"
TABLE = HEAD + BODY

SILENT = {
    "commas": TABLE,
    "no final line break": TABLE.rstrip(),
    "windows": TABLE.replace("\n", "\r\n"),
    "old mac": TABLE.replace("\n", "\r"),
    "doubled returns": TABLE.replace("\n", "\r\r\n"),
    "end-of-file mark": TABLE + "\x1a",
    "tabs": TABLE.replace(",", "\t"),
    "pipes": TABLE.replace(",", "|"),
    "double pipes": TABLE.replace(",", "||"),
    "carets": TABLE.replace(",", "^"),
    "colons": TABLE.replace(",", ":"),
    "dollars": TABLE.replace(",", "$"),
    "hashes": TABLE.replace(",", "#"),
    "decimal commas": "name;n;x\na;1;1,5\nb;2;2,5\n",
    "declared delimiter": "sep=;\n" + TABLE.replace(",", ";"),
    "aligned with spaces": "  name   n    x\n  a      1  1.5\n  b      2  2.5 \n",
    "spaces and quotes": '"name" "n" "x"\n"a" 1 1.5\n"b" 2 2.5\n',
    "space after commas": TABLE.replace(",", ", "),
    "space before quotes": '"name", "n", "x"\n"a", "1", "1.5"\n"b", "2", "2.5"\n',
    "single quotes": "'name','n','x'\n'a',1,1.5\n'b',2,2.5\n",
    "trailing delimiter": TABLE.replace("\n", ",\n"),
    "trailing delimiter in the data": HEAD + BODY.replace("\n", ",\n"),
    "trailing delimiter in the header": "name,n,x,\n" + BODY,
    "thousands of empty columns": TABLE.replace("\n", "," * 2000 + "\n"),
    "spacer column": ",name,n,x\n,a,1,1.5\n,b,2,2.5\n",
    "blank rows": "\n\n" + TABLE + ",,\n  \n\n",
    "double spacing": TABLE.replace("\n", "\n\n"),
    "markdown": "| name | n | x |\n|---|--:|---|\n| a | 1 | 1.5 |\n| b | 2 | 2.5 |\n",
    "comments": '# made by "a tool, v1, today\n#\n# a,b,c\n' + TABLE,
    "many comments": "# note\n" * 500 + TABLE,
    "header in a comment": "# made today\n# name,n,x\n" + BODY,
    "numpy's header": "# name n x\na 1 1.5\nb 2 2.5\n",
}
WARNED = {
    "title": ("Report\n" + TABLE, "row 1 above"),
    "title with commas": ("Sales, by shop\n\n" + TABLE, "row 1 above"),
    "centred title": (",Report,\n" + TABLE, "row 1 above"),
    "long preamble": ("Some words here\n" * 40 + TABLE, "rows 1 to 40 above"),
    "keys and values": ("Device,X1\nGain,5\nUser,ann\n\n" + TABLE, "rows 1 to 3 above"),
    "keys without a gap": ("Device:,X1,\nGain:,5,\n" + TABLE, "rows 1 and 2 above"),
    "keys as wide as a short header": ("Account:,X\nPeriod:,all\n\n" + TABLE, "rows 1 and 2 above"),
    "empty row": (HEAD + "a,1,1.5\n,,\nb,2,2.5\n", "empty row 3"),
    "source": (TABLE + "Source: a, b\n", "row 4 below"),
    "source as wide as the table": (TABLE + "\nSource: a, b, c\n", "row 5 below"),
    "notes": (TABLE + ",,\nNotes,,\n1 Rounded,,\nPrinted:,2024,\n", "rows 5 to 7 below"),
    "long notes": (TABLE + "\nNotes\n" + "Some words\n" * 5, "rows 5 to 10 below"),
    "row count": (TABLE + "(2 rows)\n", "row 4 below"),
    "sentence": (TABLE + "All the figures are provisional,,\n", "row 4 below"),
    "comment in the data": (HEAD + "a,1,1.5\n# checked\nb,2,2.5\n", "comments among the data"),
    "joined files": (HEAD + "a,1,1.5\n" + HEAD + "b,2,2.5\n", "repeats of the header"),
    "second table": (TABLE + "\nTargets\nshop,goal\nx,5\ny,6\n", "second table starts at row 6"),
    "wider second table": (TABLE + "\nk,a,b,c,d,e,f\n" + "z,1,2,3,4,5,6\n" * 5, "second table"),
    "units": (HEAD + ",-,(kg)\n" + BODY, "set `header` to [1, 2]"),
    "unusual units": (HEAD + ",head,acre\n" + BODY, "set `header` to [1, 2]"),
    "groups": ("Who,,Size\n" + TABLE, "set `header` to [1, 2]"),
}


@pytest.mark.parametrize("kind", SILENT)
def test_spellings_that_need_no_warning(read, kind):
    result = read(SILENT[kind], "table.txt")
    assert (result.cells, result.warnings) == (PLAIN, "")


@pytest.mark.parametrize("kind", WARNED)
def test_what_is_left_out_is_reported(read, kind):
    text, warning = WARNED[kind]
    result = read(text)
    assert result.cells == PLAIN
    assert warning in result.warnings


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed(read, compress):
    assert read(compress(TABLE.encode())).cells == PLAIN


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *((name, "Zürich Łódź 東京") for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        ("utf-16-le", "a b"),
        ("cp1252", "Köln München Straße"),
        ("cp1252", "Größe Müßig"),
        ("cp1252", "São João Conceição"),
        ("cp1252", "£5 “quoted” 20°C café"),
        ("cp1250", "Łódź Wrocław Białystok Elbląg"),
        ("mac-roman", "Genève Zürich café Málaga"),
        ("cp1251", "Москва Казань Пермь"),
        ("gb18030", "北京 上海"),
        ("gb18030", "张三 李四 王五 样本A"),
        ("cp932", "東京 おおさか サンプル"),
        ("big5", "台北市 高雄市 新竹縣"),
        ("cp949", "서울시 부산시 대구시 인천"),
    ],
)
def test_encodings(read, encoding, words):
    text = "place,n\n" + "".join(f"{word},1\n" for word in words.split())
    assert [row[0] for row in read(text.encode(encoding)).rows] == words.split()


def test_a_late_byte_decides_the_encoding(read):
    result = read(("a,n\n" + "x,1\n" * 300_000).encode() + "Köln,2\n".encode("cp1252"), range="A1")
    assert result.loaded.table["a"][-1].as_py() == "Köln"
    assert result.dialect["encoding"] == "cp1252"


def test_mixed_encodings(read):
    result = read("a,n\nŁódź,1\n".encode() + "Köln,2\n".encode("cp1252"))
    assert result.rows == [["Łódź", 1], ["Köln", 2]]
    assert "some bytes that are not" in result.warnings


@pytest.mark.parametrize(
    ("text", "cells", "warns"),
    [
        ('a,n\n"x, ""y""\nz",1\nw,2\n', ['x, "y"\nz', "w"], False),
        ('a,n\n"say \\"hi\\" now",1\nw,2\n', ['say "hi" now', "w"], False),
        ('a,n\n"C:\\dir\\",1\nw,2\n', ["C:\\dir\\", "w"], False),
        ('a,n\n5" disk,1\n3" disk,2\n', ['5" disk', '3" disk'], False),
        ("a,n\n'tis,1\nO'Neil,2\n", ["'tis", "O'Neil"], False),
        ("a,n\n x ,1\ny,2\nz,3\n", [" x ", "y", "z"], False),
        ("a,n\nLee\\, Ann,1\nBo,2\n", ["Lee, Ann", "Bo"], False),
        ("a,n\nC:\\dir\\,1\nw,2\n", ["C:\\dir\\", "w"], False),
        ("a,n\n#1 seed,1\nx,2\n", ["#1 seed", "x"], False),
        ('a,n\n"say "hi", now",1\nw,2\n', ['say "hi", now', "w"], True),
        ('a,n\n"open,1\nw,2\n"z",3\n', ['"open', "w", "z"], True),
        ('a\tn\n"open\t1\nw\t2\n5"\t3\n', ['"open', "w", '5"'], True),
    ],
)
def test_quotes_lose_no_row(read, text, cells, warns):
    result = read(text)
    assert result.rows == [[cell, n] for n, cell in enumerate(cells, 1)]
    assert ("quotes" in result.warnings) == warns


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("city\nNew York\nParis\nSan Jose\n", ["New York", "Paris", "San Jose"]),
        ("full name\nAnn Lee\nBo Chen\n", ["Ann Lee", "Bo Chen"]),
        ("name\nLee, Ann\nChen, Bo\n", ["Lee, Ann", "Chen, Bo"]),
        ("value\n1,5\n2,25\n", [1.5, 2.25]),
        (
            "at\n2024-01-02 10:00\n2024-01-03 11:30\n",
            ["2024-01-02T10:00:00", "2024-01-03T11:30:00"],
        ),
        ("n\n1\n\n3\n4\n\n", [1, None, 3, 4]),
        ("price\n$5\n$6\n$7\n", [5, 6, 7]),
        ("street\n10  Main St\n11  Main St\n", ["10  Main St", "11  Main St"]),
        ("tags\na;b\nc\nd\ne\n", ["a;b", "c", "d", "e"]),
    ],
)
def test_one_column(read, text, values):
    assert read(text).rows == [[value] for value in values]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("name,city\nAnn,Oslo\nBo,Rome\n", ["name", "city"]),
        (",value\n0,1.5\n1,2.5\n", ["column_1", "value"]),
        ("x\nr1\t5\nr2\t6\n", ["row_name", "x"]),
        ("0,1,2\n0.5,0.25,0.1\n0.7,0.35,0.2\n", ["0", "1", "2"]),
        ("2022,2023,2024\n5,6,7\n8,9,10\n", ["2022", "2023", "2024"]),
        ("gene,0,30,60\ng1,5,6,7\ng2,1,2,3\n", ["gene", "0", "30", "60"]),
        ("shop,2024-01-31,2024-02-29\nx,5,6\ny,7,8\n", ["shop", "2024-01-31", "2024-02-29"]),
        ("land,1990,2000,2010\nx,1950,2010,1985\ny,1850,2020,1915\n",
         ["land", "1990", "2000", "2010"]),
        ("name;tags\nAnn;a,b,c\nBo;d,e,f\n", ["name", "tags"]),
        ("site;place\nA;48.1,2.3\nB;47.2,2.9\n", ["site", "place"]),
        ("#,name\n1,Ann\n2,Bo\n", ["#", "name"]),
        ("# of cats,name\n1,Ann\n2,Bo\n", ["# of cats", "name"]),
        ("a,a,a_2\n1,2,3\n4,5,6\n", ["a", "a_3", "a_2"]),
        ('"two\nlines", b \n1,2\n3,4\n', ["two lines", "b"]),
        (",2023,,2024,\nid,lo,hi,lo,hi\nx,1,2,3,4\ny,5,6,7,8\n",
         ["id", "2023 lo", "2023 hi", "2024 lo", "2024 hi"]),
        ("id,Size,,n\n,w,h,\nx,1,2,3\ny,5,6,7\n", ["id", "Size w", "Size h", "n"]),
    ],
)  # fmt: skip
def test_headers(read, text, names):
    result = read(text)
    assert (result.columns, len(result.rows)) == (names, 2)


@pytest.mark.parametrize(
    "text",
    [
        "5.1,3.5,setosa\n4.9,3.0,setosa\n6.2,2.9,virginica\n",
        "chr1\t100\t200\nchr1\t300\t400\nchr2\t5\t9\n",
        "2024-01-01,5\n2024-01-02,6\n2024-01-03,7\n",
        "2001,5\n2002,6\n2003,7\n",
        "Ann,NA,3\nBo,1,4\nCy,2,5\n",
        "1,a;b;c\n2,d;e;f\n3,g;h;i\n",
        "1,5;2,5\n3,5;4,5\n5,5;6,5\n",
        "#ff0000,red,1\n#00ff00,green,2\n#0000ff,blue,3\n",
        "ann@x.org,yes\nbo@y.org,no\ncy@z.org,yes\n",
        "Oak,http://a.org/x\nElm,https://b.org/y/z\nAsh,http://c.org\n",
        "1,,,\n2,3,4,5\n6,7,8,9\n",
        "7\n8\n9\n",
    ],
)
def test_no_header(read, text):
    result = read(text)
    assert (len(result.rows), result.columns[0]) == (3, "column_1")
    assert "No header" in result.warnings


@pytest.mark.parametrize(
    ("text", "firsts"),
    [
        ("#tag,n\n#python,5\n#rust,7\njava,3\ngo,4\n", ["tag", "#python", "#rust", "java", "go"]),
        ("#Rank,Pts\n#1,30\n#2,28\nT3,20\nT3,20\n", ["Rank", "#1", "#2", "T3", "T3"]),
        ("# Ticket\n#101\n#102\nEXT-7\n", ["Ticket", "#101", "#102", "EXT-7"]),
        ("//srv/a,5\n//srv/b,6\nC:/x,7\n", ["column_1", "//srv/a", "//srv/b", "C:/x"]),
    ],
)
def test_rows_that_start_like_comments_are_kept(read, text, firsts):
    assert [row[0] for row in read(text).cells] == firsts


@pytest.mark.parametrize(
    "text",
    [
        "# Order,Amount\n#1001,5.5\n1003,7\n1004,8\n",
        "# Ticket,Owner\n# 101,Ann\nEXT-7,Cy\nEXT-8,Di\n",
        "#name,n\n#unit,kg\na,1\nb,3\n",
    ],
)
def test_comments_that_could_be_rows_are_reported(read, text):
    [warning] = [each for each in read(text).loaded.warnings if "as comments" in each.text]
    assert len(read(text, **warning.remedies[0]).rows) == 3


@pytest.mark.parametrize(
    ("below", "cells", "problem"),
    [
        ("\nSource: us\n", "A3:B6", ""),
        ("Total,300\n", "A3:B6", ""),
        ("", "A3:B99", ""),
        ("b,100\n" * 7 + "\nSource: us\n", "A3:B6", "goes on to row 13."),
        ("b,100\n" * 900, "A3:B6", "goes on to row 206 or more."),
        ("\nSource: us\n", "A3:B13", "the data ends at row 6."),
        ("Total,300\n", "A3:B13", "the data ends at row 6."),
    ],
)
def test_a_range_that_does_not_fit_the_table_suggests_an_open_one(read, below, cells, problem):
    result = read("Sales\n\nshop,units\n" + "a,100\n" * 3 + below, range=cells)
    assert problem in result.warnings and bool(problem) == bool(result.warnings)
    if problem:
        assert result.loaded.warnings[0].remedies == ({"range": "A3:B"},)


def test_renaming_suits_files_with_either_name(read):
    options = {"rename": {"Umsatz": "sales"}, "types": {"sales": "text"}}
    assert read("Umsatz,n\n1,2\n", **options).cells == [["sales", "n"], ["1", 2]]
    assert read("sales,Umsatz\n1,2\n", **options).cells == [["sales", "Umsatz"], ["1", 2]]


def test_text_that_could_be_a_header_or_data_is_reported(read):
    assert "looks much like data" in read("Ann,Oslo\nBo,Rome\n").warnings
    assert read("fruit,colour\nApple,Red\n").warnings == ""


def test_a_first_row_of_odd_readings_is_no_header(read):
    assert read("site,lead,zinc\nA,<LOD,ND\nB,3,4\nC,5,6\n").rows[0] == ["A", "<LOD", "ND"]
    assert read("a,n\nfoo, bar,1\nw,2\nv,3\n").columns[:2] == ["a", "n"]


def test_lines_quoted_whole_are_reported(read):
    assert "one column" in read('"a,b"\n"1,x"\n"2,y"\n').warnings


def test_a_table_below_too_long_a_preamble_is_reported(read):
    assert "give `delimiter`" in read("key: value\n" * 250 + "a,b\n" + "1,x\n" * 400).warnings


def test_a_list_of_codes_has_no_header(read):
    assert len(read("GIFT-abQk\nGIFT-pVnk\nGIFT-fwoe\nGIFT-rjDd\n").rows) == 4


def test_unnamed_row_labels_need_no_warning(read):
    result = read('"","x"\n"1",1.5\n"2",2.5\n')
    assert (result.columns, result.warnings) == (["column_1", "x"], "")


def test_ragged_rows_keep_their_place(read):
    result = read("a,b,c\n1,2,3\n4,5\n6,7,8,9\n1,1,1\n2,2,2\n")
    assert result.rows[:3] == [[1, 2, 3, None], [4, 5, None, None], [6, 7, 8, 9]]
    assert "Too few fields in row 3" in result.warnings
    assert "Too many fields in row 4" in result.warnings


@pytest.mark.parametrize("last", ["c,,", "\nc,3,", "Created,3,3.5", "* new,3,3.5"])
def test_a_last_row_of_data_is_no_note(read, last):
    assert len(read(f"{TABLE}{last}\n").rows) == 3


def test_a_file_that_breaks_off_says_so(read):
    assert "truncated" in read(TABLE + "c,3").warnings


def test_overrides(read):
    text = "junk;junk\nA;B\nx;y\n1.234;03/04/2025\n2.345;05/06/2025\n"
    result = read(text, header=[2, 3], decimal=",", dayfirst=True, delimiter=";")
    assert result.cells == [["A x", "B y"], [1234, "2025-04-03"], [2345, "2025-06-05"]]
    assert read(text, range="B3:B4", header=True).cells == [["y"], ["03/04/2025"]]
    assert read("1,2\n3,4\n", header=1).cells == [["1", "2"], [3, 4]]
    assert read(TABLE, header=False).rows[0] == PLAIN[0]
    assert read("a\nč\n".encode("cp1250"), encoding="cp1250").rows == [["č"]]


def test_the_range_in_a_warning_reads_the_second_table(read):
    assert read(WARNED["second table"][0], range="A6").cells == [
        ["shop", "goal"],
        ["x", 5],
        ["y", 6],
    ]


def test_the_reported_dialect_reads_the_same_table(read):
    text = "Report;;\n\nname;day;x\na;13.01.2025;1.234,5\nb;02.02.2025;2,5\n\nSource: me\n"
    first = read(text)
    names = ("encoding", "delimiter", "header", "range", "decimal", "dayfirst")
    again = read(text, **{name: first.dialect[name] for name in names})
    assert (again.cells, again.warnings) == (first.cells, "")
