"""Random tables in random dialects must read back as they were written."""

import contextlib
import csv
import gzip
import io
import random
from datetime import date, timedelta

import pytest

from jupyter_agent.tables import TableError, load_table, preview_file

NAMES = ["id", "site", "Net amount", "größe", "count", "rate (%)", "a;b", "when", "x, y", "note"]
WORDS = ["oak", "Köln", "café", "two words", 'a "b" c', "x,y", "p;q", "l|r", "it's", "up\ndown"]
DATE_SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y/%m/%d"]


def random_column(rng, kind, count, decimal):
    """The values as they should be read, and as they are written."""
    if kind == "integer":
        size = rng.choice([10, 10**6, 2**63 - 1])
        values = [rng.randint(-size, size) for _ in range(count)]
        return values, list(map(str, values))
    if kind == "number":
        values = [round(rng.uniform(-1e5, 1e5), 2) for _ in range(count)]
        spelling = rng.choice(["{:.2f}", "{:,.2f}"])
        marks = str.maketrans(".,", ",." if decimal == "," else ".,")
        return values, [spelling.format(value).translate(marks) for value in values]
    if kind == "date":
        values = [date(2020, 1, 25) + timedelta(rng.randrange(900) * n) for n in range(count)]
        spelling = rng.choice(DATE_SPELLINGS)
        return values, [value.strftime(spelling) for value in values]
    if kind == "code":
        values = [f"{rng.randrange(1000):05}" for _ in range(count)]
        return values, values
    values = rng.choices(WORDS, k=count)
    return values, values


def random_file(rng):
    delimiter, decimal = rng.choice([",.", ";,", ";.", "\t.", "\t,", "|."])
    kinds = [rng.choice(["integer", "number", "date"])]
    kinds += rng.choices(["integer", "number", "date", "code", "text"], k=rng.randint(1, 6))
    rng.shuffle(kinds)
    count = rng.choice([2, 3, 10, 60])
    columns = [random_column(rng, kind, count, decimal) for kind in kinds]
    expected = [list(row) for row in zip(*(values for values, _ in columns), strict=True)]
    rows = [list(row) for row in zip(*(cells for _, cells in columns), strict=True)]
    for number in range(2, count):
        if rng.random() < 0.2:
            index = rng.randrange(len(kinds))
            expected[number][index], rows[number][index] = None, rng.choice(["", "NA", "N/A"])

    names = rng.sample(NAMES, len(kinds))
    padding = [""] * (len(kinds) - 1) * rng.randint(0, 1)
    above = rng.choice([[], [], [["Yearly report", *padding]], [["Report, draft"], ["2025"], []]])
    below = rng.choice([[], [], [[]], [[], ["Source: our survey", *padding]]])
    ending = rng.choice(["\n", "\r\n"])
    text = io.StringIO()
    text.write(rng.choice(["", "", f"# made by tool 1.2, today{ending}"]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([*above, names, *rows, *below])
    data = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(data) if rng.random() < 0.1 else data, names, expected


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 6))]
)
def test_round_trip(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(100):
        data, names, expected = random_file(rng)
        path = tmp_path / rng.choice(["table.csv", "table.txt"])
        path.write_bytes(data)
        table = load_table(path).table
        assert table.column_names == names, data
        assert [list(row.values()) for row in table.to_pylist()] == expected, data


def test_damage_gives_a_table_or_one_line(tmp_path):
    rng, path, tables = random.Random(0), tmp_path / "table.csv", 0
    for _ in range(200):
        data = bytearray(random_file(rng)[0])
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 30, 9999])] = rng.choices(b'",;\t\n\r#\\ \0\xff1', k=2)
        path.write_bytes(data)
        with contextlib.suppress(TableError):
            tables += len(preview_file(path).sheets)
    assert tables > 100
