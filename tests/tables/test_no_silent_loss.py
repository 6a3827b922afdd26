"""Random frames in each format: each column reads back equal, or a warning names it."""

import csv
import io
import random
import zipfile
from datetime import date, datetime, timedelta
from email.message import EmailMessage
from functools import partial

import pandas as pd
import pyreadstat
import pytest

from jupyter_agent.tables import load_table

# Each gives one value. Most are text that could pass for something else.
KINDS = {
    "count": lambda rng: rng.randint(-5000, 5000),
    "mass": lambda rng: round(rng.uniform(0, 900), rng.choice([1, 2, 3])),
    "day": lambda rng: date(2020, 1, 1) + timedelta(rng.randrange(2000)),
    "town": lambda rng: rng.choice(["Köln", "São Paulo", 'a "b" c', "x, y", "<b>&", "東京"]),
    "zip": lambda rng: f"0{rng.randrange(9999):04}",
    "icd": lambda rng: f"34{rng.randint(4, 5)}.{rng.choice(['1', '10', '0', '00'])}",
    "ticked": lambda rng: rng.choice(["1", "2", "1,3", "2,4", "3,10"]),
    "fuel": lambda rng: rng.choice(["NA", "MGTC", "DFTC", "LPG"]),
    "ticket": lambda rng: rng.choice(["#", "EXT-"]) + str(rng.randrange(100, 999)),
    "grade": lambda rng: rng.choice(["1", "2-", "3", "4-"]),
    "estimate": lambda rng: rng.choice(["{:.2f}", "({:.2f})"]).format(rng.uniform(0.1, 2)),
}
# Where nothing else can show what a column is, its first rows do: a list has a single choice too.
STARTS = {"ticked": ["2", "1,3"], "fuel": ["LPG"]}


def random_frame(rng):
    count = rng.choice([3, 8, 40])
    columns = {}
    for name in rng.sample(["count", *rng.sample(sorted(KINDS.keys() - {"count"}), 3)], 4):
        columns[name] = [*STARTS.get(name, ()), *(KINDS[name](rng) for _ in range(count))][:count]
    labels = [f"row {n}" for n in range(count)]
    index = rng.choice([None, pd.Index(labels), pd.RangeIndex(1990, 1990 + count)])
    return pd.DataFrame(columns, index)


def flat(frame):
    """For the formats that store no index."""
    return frame if frame.index[0] == 0 else frame.reset_index()


def delimited(frame, path, **dialect):
    flat(frame).to_csv(path, index=False, **dialect)


def zipped(frame, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/t.csv", flat(frame).to_csv(index=False))


def page(frame):
    return flat(frame).astype(str).to_html(index=False)


def mail(frame, path):
    message = EmailMessage()
    message.add_related(page(frame), subtype="html", cte="quoted-printable")
    path.write_bytes(message.as_bytes())


def workbook(frame, path, engine):
    data = io.BytesIO()
    flat(frame).to_excel(data, index=False, engine=engine)
    path.write_bytes(data.getvalue())


def as_json(frame, path, orient, **more):
    frame = flat(frame) if orient == "records" else frame
    frame.to_json(path, orient=orient, date_format="iso", **more)


WRITERS = {
    "a.csv": delimited,
    "quoted.csv": partial(delimited, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n"),
    "european.csv": partial(delimited, sep=";", decimal=",", encoding="utf-8-sig"),
    "a.tsv": partial(delimited, sep="\t", encoding="utf-16"),
    "bars.txt.gz": partial(delimited, sep="|"),
    "a.zip": zipped,
    "page.xls": lambda frame, path: path.write_text(page(frame), "utf-8"),
    "mail.xls": mail,
    "a.xlsx": partial(workbook, engine="openpyxl"),
    "a.ods": partial(workbook, engine="odf"),
    "a.parquet": pd.DataFrame.to_parquet,
    "a.feather": pd.DataFrame.to_feather,
    "a.dta": lambda frame, path: pyreadstat.write_dta(flat(frame), path),
    "a.sav": lambda frame, path: pyreadstat.write_sav(flat(frame), path),
    "a.xpt": lambda frame, path: pyreadstat.write_xport(flat(frame), path),
    "a.jsonl": partial(as_json, orient="records", lines=True),
    **{
        f"{orient}.json": partial(as_json, orient=orient)
        for orient in ("records", "split", "columns", "index", "table")
    },
}


def is_equal(found, written):
    """Digits may become the number that they spell, if no two of them become one."""

    def same(value, original):
        if isinstance(value, datetime):
            return value == datetime.combine(original, datetime.min.time())
        if isinstance(original, str) and isinstance(value, int | float):
            return original.replace(".", "", 1).isdecimal() and float(original) == value
        return value == original

    pairs = zip(found, written, strict=True)
    return all(same(*pair) for pair in pairs) and len(set(found)) == len(set(written))


@pytest.mark.parametrize("name", WRITERS)
def test_each_column_is_equal_or_warned_of(tmp_path, name):
    rng, equal = random.Random(name), 0
    count = 4 if name.endswith(("ods", "dta", "sav", "xpt")) else 12
    for _ in range(count):
        frame = random_frame(rng)
        WRITERS[name](frame, tmp_path / name)
        loaded = load_table(tmp_path / name)
        warnings = " ".join(map(str, loaded.warnings))
        assert len(loaded.table) == len(frame), (frame, warnings)
        for column, values in flat(frame).items():
            if is_equal(loaded.table[column].to_pylist(), values.tolist()):
                equal += 1
            else:
                assert f"Column '{column}'" in warnings, (frame, loaded.table)
    # Warning of every column would pass too.
    assert equal >= 2 * count
