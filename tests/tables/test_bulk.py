"""The quick way through a large file must give what the careful way gives."""

import pytest

from jupyter_agent.tables import bulk, delimited, load_table

HEADER = "Title\nid,x,day,zip,note,2024\n"
ROWS = "".join(f'{n},{n}.5,2024-01-02,0{n},"é, ""a""\nb",7\n' for n in range(4000))


@pytest.mark.parametrize(
    ("odd", "quick"),
    [
        ("", True),
        ("NA,,n/a,NA,NULL,-\n", True),
        ("1.5,2,2024-01-02,1,a,7\n", True),
        ("1,..,2024-01-02,1,a,7\n", True),
        ("1,7.50,2024-01-02,1,a,7\n", True),
        ("1,1.5,2024-01-02,1,a,7.0\n", True),
        ("1,1.5,2024-01-02,1,a,1.290\n", True),
        ("007,1.5,2024-01-02,1,a,7\n", False),
        ("0x1F,1.5,2024-01-02,1,a,7\n", False),
        ("11E3,1.5,2024-01-02,1,a,7\n", False),
        ("12a,1.5,2024-01-02,1,a,7\n", False),
        ("1,9007199254740993,2024-01-02,1,a,7\n", False),
        ("1,1.5,2024-02-30,1,a,7\n", False),
        ('1,1.5,2024-01-02,1,"open,7\n', False),
        ("1,1.5,2024-01-02,1,\udce9,7\n", False),
        ("1,1.5\n", False),
        (",,,,,\n", False),
        ("id,x,day,zip,note,2024\n", False),
        ("Source: us,,,,,\n", False),
    ],
)
@pytest.mark.parametrize("rest", [ROWS, ""], ids=["in the middle", "at the end"])
def test_both_ways_agree(tmp_path, monkeypatch, odd, quick, rest):
    path = tmp_path / "large.csv"
    path.write_bytes(("\ufeff" + HEADER + ROWS + odd + rest).encode(errors="surrogateescape"))
    careful = load_table(path)

    outcomes = []

    def watched(*arguments):
        outcomes.append(bulk.read_clean(*arguments))
        return outcomes[-1]

    monkeypatch.setattr(delimited, "_LARGE_BYTES", 0)
    monkeypatch.setattr(bulk, "_PIECE_BYTES", 0)
    monkeypatch.setattr(delimited, "read_clean", watched)
    assert load_table(path) == careful
    assert any(outcomes) == quick
