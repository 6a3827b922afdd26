"""A large file that is copied in parts gives what the usual reader gives for all of it."""

import gzip
import random
import zipfile

import pandas as pd
import pyarrow.parquet
import pytest

from jupyter_agent.tables import agreement, load_table, streaming, write_clean_copies
from jupyter_agent.tables.parts import csv_from_parquet

ROWS = 1200


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(streaming, "LARGE_BYTES", 0)
    monkeypatch.setattr(streaming, "PART_CHARACTERS", 4000)
    monkeypatch.setattr("jupyter_agent.tables.parts._GROUP_BYTES", 4000)


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Check the copies against the usual reader's. Gives the warnings and the whole columns."""
    whole, read_whole = [], agreement.ColumnInParts.read_whole
    monkeypatch.setattr(
        agreement.ColumnInParts,
        "read_whole",
        lambda self, *given: (whole.append(self.name), read_whole(self, *given)),
    )

    def compare(path, options=None, same_warnings=True, written=False):
        ours, theirs = tmp_path / "ours.parquet", tmp_path / "theirs.parquet"
        copied = streaming.copy_large(path, options, tmp_path, ours, written=written)
        loaded = load_table(path, None, options, written=written)
        assert copied.types == write_clean_copies(loaded.table, tmp_path / "theirs.csv", theirs)
        pd.testing.assert_frame_equal(pd.read_parquet(ours), pd.read_parquet(theirs))
        csv_from_parquet(ours, copied.types, tmp_path / "ours.csv")
        assert (tmp_path / "ours.csv").read_bytes() == (tmp_path / "theirs.csv").read_bytes()
        assert not same_warnings or set(map(str, copied.warnings)) == set(map(str, loaded.warnings))
        return list(map(str, copied.warnings)), whole

    return compare


def table(cell, delimiter=",", more=lambda n: ""):
    """A file's text, whose column `value` has `cell(n)` in row `n`."""
    labels = random.Random(1).choices(["north", "south", '"a ""quoted"",\nline"'], k=ROWS)
    rows = (f"{n * 7 % 1000};{labels[n]};".replace(";", delimiter) for n in range(ROWS))
    lines = (f"{start}{cell(n)}\n{more(n)}" for n, start in enumerate(rows))
    return delimiter.join(["count", "label", "value\n"]) + "".join(lines)


def written(tmp_path, text, encoding="utf-8"):
    (tmp_path / "large.csv").write_bytes(text.encode(encoding))
    return tmp_path / "large.csv"


IN_PARTS = {
    "a late decimal": lambda n: 0.5 if n == 1100 else n,
    "a late gap": lambda n: "NA" if n == 1100 else n,
    "only late values": lambda n: n if n > 1000 else "",
    "no values": lambda n: "",
    "late times": lambda n: "2025-01-02" if n < 700 else "2025-01-02 10:00",
    "days that only later rows tell from months": lambda n: f"{n // 50 + 1:02}/03/2025",
    "money": lambda n: f"${n}.25",
    "booleans": lambda n: ["true", "false", ""][n % 3],
}
WHOLE = {
    "a late word": lambda n: "unknown" if n == 1100 else n,
    "a late leading zero": lambda n: "007" if n == 1100 else n,
    "two currencies": lambda n: f"{'$' if n < 600 else '€'}{n}.25",
    "two orders of dates": lambda n: "13/03/2025" if n < 600 else "03/13/2025",
    "long integers and a decimal": lambda n: 0.5 if n == 1100 else 2**60 + n if n < 9 else n,
    "NA as a code, then as a gap": lambda n: "NA" if n % 50 == 7 else "DE" if n < 900 else "other",
}


@pytest.mark.parametrize("case", [*IN_PARTS, *WHOLE])
def test_a_column_is_read_as_in_a_small_file(case, tmp_path, compare):
    _, whole = compare(written(tmp_path, table((IN_PARTS | WHOLE)[case])))
    assert whole == (["value"] if case in WHOLE else [])


@pytest.mark.parametrize("late", ["0.5", "NA", "", "007"])
def test_a_runs_own_output_is_copied_as_it_was_written(late, tmp_path, compare, monkeypatch):
    monkeypatch.setattr("jupyter_agent.tables.limits.MB", 4000)  # which is the size of its parts
    compare(written(tmp_path, table(lambda n: late if n == 1100 else n)), written=True)


def test_two_currencies_that_meet_at_a_seam_stay_text(tmp_path, compare):
    path = written(tmp_path, table(lambda n: f"${n}.25"))
    first, *rest = (
        data for data, _ in streaming._pieces(streaming.Source.of(path), "utf-8", '"', 0)
    )
    path.write_bytes(first + b"".join(rest).replace(b"$", "€".encode()))
    assert compare(path)[1] == ["value"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_an_export_with_a_title_a_total_and_a_note(encoding, tmp_path, compare):
    body = table(lambda n: f"{n},25", ";").replace("1100,25\n", "1100,25\n3;Zürich;1,5\n")
    text = f"Sales export\n\n{body};Total;719701,5\n\nSource: the tills\n".replace("\n", "\r\n")
    warnings, whole = compare(written(tmp_path, text, encoding))
    assert whole == []
    assert any("looks like a total" in each for each in warnings)
    assert any("below the table" in each for each in warnings)


def test_odd_rows_among_the_data_are_told_of_once(tmp_path, compare):
    odd = {130: "# paused\n", 830: "# paused\n", 530: "1,north,2,extra\n"}
    path = written(tmp_path, table(str, more=lambda n: odd.get(n, "")))
    warnings, _ = compare(path, same_warnings=False)
    [comments] = [each for each in warnings if "comments" in each]
    assert "row 133" in comments and comments.endswith("Later rows have this too.")
    assert any("Too many fields" in each for each in warnings)


def test_options_and_packing_apply(tmp_path, compare):
    text, options = table(str).encode(), {"types": {"n": "text"}, "rename": {"value": "n"}}
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", text)
    for name in ("a.csv.gz", "a.zip"):
        assert compare(tmp_path / name, options)[1] == []


def test_parquet_is_copied_in_parts_with_its_index_first(tmp_path, compare):
    counts = pd.array([*range(ROWS - 1), None], "Int64")
    frame = pd.DataFrame({"n": counts, "kind": pd.Categorical(["a", "b"] * (ROWS // 2))})
    frame.set_axis(pd.date_range("2025", periods=ROWS, name="day")).to_parquet(tmp_path / "a.pq")
    compare(tmp_path / "a.pq")
    assert pyarrow.parquet.read_metadata(tmp_path / "ours.parquet").num_row_groups > 2


@pytest.mark.parametrize(
    "more", ["\nOther things\nname,size,kind\nx,y,z\n", '1,5" disk,2\n', "1,north,\udcff\n"]
)
def test_a_doubt_about_the_rows_leaves_the_file_to_the_usual_reader(more, tmp_path):
    text = table(lambda n: "é", more=lambda n: more * (n == 500))
    (tmp_path / "a.csv").write_bytes(text.encode(errors="surrogateescape"))
    assert streaming.copy_large(tmp_path / "a.csv", None, tmp_path, tmp_path / "a.parquet") is None
