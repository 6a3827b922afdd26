"""A table that a cell shows means the same to whoever reads it next."""

from pathlib import Path

import pandas as pd
import pytest

from jupyter_agent import read_table
from jupyter_agent.runs.log_lines import Shown, split
from jupyter_agent.runs.logs import read_log
from jupyter_agent.runs.reading import get_run
from jupyter_agent.tables import streaming
from jupyter_agent.tools.actions.typed import run_cell
from support.reports import command

SHOWN = {
    "python": """import pandas as pd
pd.DataFrame({
    "version": ["1.1", "1.10"], "code": ["10001", "NA"], "n": [100000, 2],
    "t": pd.to_datetime(["2025-02-01 00:30", "2025-07-01 00:30"]).tz_localize("Europe/Paris"),
    "size": pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True),
})""",
    "r": """data.frame(
  version = c("1.1", "1.10"), code = c("10001", "NA"), n = c(100000, 2),
  t = as.POSIXct(c("2025-02-01 00:30", "2025-07-01 00:30"), tz = "Europe/Paris"),
  size = ordered(c("low", "high"), c("low", "mid", "high")))""",
}
NEXT = {
    "python": "print(*t.version, *t.code, *t.n, *t.t.dt.month, t['size'].max())",
    "r": "cat(t$version, t$code, t$n, as.POSIXlt(t$t)$mon + 1, paste0(max(t$size), '\\n'))",
}
FIRST = "t=@file:analysis/nodes/first/output/table-1.csv"


def cell(study, code, kind="python", *inputs, name="first"):
    result = run_cell(study.ctx(), name, code, script_type=kind, inputs=inputs).result
    assert result.get("success"), result
    return result


def tables(result):
    paths = (Path(each["path"]) for each in result["outputs"])
    return [read_table(path) for path in paths if path.suffix == ".csv"]


@pytest.mark.parametrize(("kind", "large"), [("python", False), ("r", False), ("python", True)])
def test_text_zones_and_orders_reach_the_next_step(study, rscript, monkeypatch, kind, large):
    if large:
        monkeypatch.setattr(streaming, "LARGE_BYTES", 0)
    [table] = tables(cell(study, SHOWN[kind], kind))
    assert table[["version", "code"]].to_numpy().tolist() == [["1.1", "10001"], ["1.10", "NA"]]
    assert table.t[0] == pd.Timestamp("2025-02-01 00:30+01:00")
    assert (str(table.t.dt.tz), table.n.dtype) == ("Europe/Paris", "int64")
    assert table["size"].cat.categories.tolist() == ["low", "mid", "high"]
    for reader, code in NEXT.items():
        log = cell(study, code, reader, FIRST, name=reader)["log"]
        assert log == "1.1 1.10 10001 NA 100000 2 2 7 high\n"


def test_the_same_csv_with_other_types_is_another_input(study):
    for value, expected in (("'1'", "11\n"), ("1", "2\n")):
        cell(study, f"import pandas\npandas.DataFrame({{'a': [{value}]}})")
        assert cell(study, "print(t.a[0] * 2)", "python", FIRST, name="next")["log"] == expected


@pytest.mark.slow
def test_a_step_of_an_archive_gets_the_stated_types(study, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "analysis_node,unisolated")
    cell(study, "import pandas\npandas.DataFrame({'v': ['1.1', '1.10']})")
    cell(study, "t.v.value_counts()", "python", FIRST, name="next")
    command("export", "next", "-o", "out.zip")
    assert "4 identical." in command("verify", "out.zip", "--rerun")


def test_odd_names_and_line_breaks_are_kept(study):
    sent = [{"# of orders": [1, 2]}, {"P(a|b)": [0.1]}, {"n": [1, 2], "note": ["a\rb", "c"]}]
    result = cell(study, f"import pandas\ndisplay(*map(pandas.DataFrame, {sent!r}))")
    assert [each.to_dict("list") for each in tables(result)] == sent


def test_types_are_not_applied_to_a_table_that_replaced_the_shown_one(study):
    code = """import pandas
display(pandas.DataFrame({"a": ["1"]}))
pandas.DataFrame({"a": [1, 2]}).to_csv("output/table-1.csv", index=False)"""
    assert tables(cell(study, code))[0].a.tolist() == [1, 2]


def test_r_keeps_the_labels_of_rows(study, rscript):
    code = """table(c(10, 20, NA), c("x", "y", "y"), useNA = "ifany")
matrix(1:2, 2, dimnames = list(c("TP 53", "TP 53"), "v"))
data.frame(v = 5:6, row.names = c(2019L, 2021L))
ts(cbind(a = 1:2, b = 3:4), start = c(2020, 12), frequency = 12)
data.frame(id = c(100000, 1234567890123456))
glue("id", list(1234567890123456, NULL))
glue("rows", data.frame(v = 5:6)[2, , drop = FALSE])"""
    result = cell(study, code, "r")
    assert [each.iloc[:, 0].fillna("").tolist() for each in tables(result)] == [
        ["10", "20", ""],
        ["TP 53", "TP 53"],
        [2019, 2021],
        ["2020-12", "2021-01"],
        [100000, 1234567890123456],
    ]
    assert result["values"] == {"id": [1234567890123456, None], "rows": [{"v": 6}]}


def test_nothing_that_a_cell_shows_is_lost(study):
    code = """import matplotlib.pyplot as plt, pandas as pd
from IPython.display import JSON, SVG, Latex
for k in (1, 2):
    plt.plot([0, k]); plt.savefig("output/p.png"); plt.show()
display(SVG("<svg xmlns='http://www.w3.org/2000/svg'/>"), Latex("$x^2$"), JSON({"a": 1}))
fig, ax = plt.subplots()
ax.plot([1, 2])
fig, pd.DataFrame({"a": [1]}), 42"""
    result = cell(study, code)
    files = {each["name"]: Path(each["path"]).read_bytes() for each in result["outputs"]}
    log = read_log(study.project, get_run(study.project, result["run_id"]), 0, 10_000)[0]
    assert [each.path for each in split(log) if isinstance(each, Shown)] == list(files)
    assert " ".join(files) == (
        "figure-1.png p.png figure-2.svg text-1.md text-2.out figure-3.png table-1.csv text-3.out"
    )
    assert files["figure-1.png"] != files["p.png"]
    texts = [content for name, content in files.items() if name.startswith("text")]
    assert texts == [b"$x^2$", b'{\n  "a": 1\n}\n', b"42\n"]
