"""Checks on new data in a replay, and the warnings of a turn."""

import json
import re
import shlex
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from click.testing import CliRunner

from jupyter_agent.cli import main
from jupyter_agent.errors import UserError
from jupyter_agent.testing import Call
from support.recordings import notices, run, script

DONE = "{# fixed #}Done."
PROMPT = "add up the revenue by store in @file:$path"
TABLE = {"name": "data", "type": "table"}
# It names `store` and `revenue`, fails without them, and does not use `clerk`.
SUM = """\
head -1 "$PARAM_DATA" | grep -q '"store","revenue"' || exit 1
wc -l < "$PARAM_DATA" > output/rows.txt
"""
WARNS = SUM + "echo 'WARNING: 3 orders of Mrs Quill have no store'\n"
NEXT = "count @file:analysis/nodes/sum/output/rows.txt"
FOLLOW_UP = script("count", 'cp "$PARAM_DATA" output/'), run("count", data=NEXT[6:]), DONE


def sales(month, fault=""):
    rows = range(60)
    frame = pd.DataFrame(
        {
            "order": [100 * month + row for row in rows],
            "store": [("Leeds", "York", "Bath")[row % 3] for row in rows],
            "revenue": [10.5 + month + row % 7 for row in rows],
            "clerk": [f"Clerk {'AB'[row % 2]}{'xyz'[month - 1]}" for row in rows],
        }
    )
    if fault == "pence":
        frame.loc[frame.store == "York", "revenue"] *= 100
    return frame


@pytest.fixture(autouse=True)
def months(analyst):
    for name, frame in (("jan", sales(1)), ("feb", sales(2)), ("mar", sales(3, "pence"))):
        frame.to_csv(analyst.root / f"{name}.csv", index=False)
    analyst.restart(path="jan.csv")


def record(analyst, code=SUM, declared=TABLE, data="@file:$path", prompt=PROMPT):
    return analyst.ask(prompt, script("sum", code, declared), run("sum", data=data), DONE)


def in_pence(turn):
    return [each for each in turn.warnings if "`revenue` is about" in each and "'York'" in each]


def runs(analyst):
    return len(list(analyst.root.glob("analysis/nodes/*/runs/*")))


def test_a_clone_names_a_fault_in_a_used_column_and_no_other(analyst, elsewhere):
    live = record(analyst)
    stored = (analyst.root / live.recording).read_text()
    assert live.warnings == [] and "York" in stored and "lerk" not in stored
    elsewhere()
    assert analyst.ask(PROMPT).warnings == []
    analyst.restart(path="feb.csv")
    assert analyst.ask(PROMPT).warnings == []
    for cached in (False, True):
        analyst.restart(path="mar.csv")
        turn = analyst.ask(PROMPT)
        assert turn.runs[0]["cached"] is cached and turn.warnings == in_pence(turn)
        assert turn.warnings[0].startswith("In mar.csv, ")


def test_a_column_that_is_passed_on_is_used(analyst):
    live = record(analyst, 'cp "$PARAM_DATA" output/all.csv')
    [table] = json.loads((analyst.root / live.recording).read_text())["checks"]["tables"]
    assert list(table["profile"]["columns"]) == ["order", "store", "revenue", "clerk"]


def test_last_months_file_under_a_new_name_is_noticed(analyst, batch):
    record(analyst)
    (analyst.root / "feb.csv").write_bytes((analyst.root / "jan.csv").read_bytes())
    batch(path="feb.csv")
    [warning] = analyst.ask(PROMPT).warnings
    assert warning.startswith("feb.csv has the same content as jan.csv")


def test_a_data_frame_and_a_plain_file_are_checked(analyst, batch):
    analyst.restart(df=sales(1))
    record(analyst, data="@var:df", prompt="add up @var:df")
    plain = script("plain", "grep -c 'store,revenue' $PARAM_DATA", {"name": "data", "type": "file"})
    analyst.ask(PROMPT, plain, run("plain", data="@file:$path"), DONE)
    batch(df=sales(3, "pence"), path="mar.csv")
    assert in_pence(analyst.ask("add up @var:df"))[0].startswith("In the input `data`, ")
    assert in_pence(analyst.ask(PROMPT))


def test_a_query_is_checked_before_its_run(analyst, batch, monkeypatch):
    def fill(frame):
        with closing(sqlite3.connect(analyst.root / "shop.db")) as database:
            frame.to_sql("sales", database, index=False, if_exists="replace")

    fill(sales(1))
    query = {"database": "@file:shop.db", "sql": "select * from sales"}
    record(analyst, data=query, prompt="add up @file:shop.db")
    fill(sales(3, "pence"))
    monkeypatch.setenv("JUPYTER_AGENT_CHECKS", "fail")
    batch()
    with pytest.raises(UserError, match="where `store` is 'York'"):
        analyst.ask("add up @file:shop.db")
    assert runs(analyst) == 1


def test_each_file_of_a_workflow_is_checked_and_its_scripts_warn(analyst, batch):
    analyst.restart(files=["jan.csv"])
    step = {"id": "sum", "script_id": "sum", "each": "data", "with": {"data": {"input": "files"}}}
    inputs = [{"name": "files", "type": "table", "multiple": True}]
    analyst.ask(
        "add up each of @var:files",
        script("sum", WARNS, TABLE),
        Call("save_workflow", name="sums", inputs=inputs, steps=[step]),
        Call("run_workflow", workflow_id="sums", request_param={"files": "@var:files"}),
        DONE,
    )
    batch(files=["jan.csv", "feb.csv", "mar.csv"])
    check, own = analyst.ask("add up each of @var:files").warnings
    assert check.startswith("In mar.csv, `revenue`")
    assert own.startswith("3 orders of Mrs Quill have no store (In `sums.sum.jan`, ")


@pytest.mark.parametrize(("most", "named"), [(100, True), (14, True), (13, False)])
def test_each_stores_file_is_checked_under_its_new_name(analyst, batch, monkeypatch, most, named):
    for module in ("profiles", "new_data"):
        monkeypatch.setattr(f"jupyter_agent.agent.replay.{module}.MOST_TABLES_PER_INPUT", most)

    def files(month):
        names = [f"{store}-{month}.csv" for store in "abcdefghijklmn"]
        for name in names:
            frame = sales(month).assign(store=f"Store {name[0]}")
            frame["revenue"] *= 100 if name == "n-3.csv" else 1
            frame.to_csv(analyst.root / name, index=False)
        return names

    analyst.restart(files=files(1))
    code = "cat $PARAM_DATA | grep -c 'store.*revenue'"
    record(analyst, code, TABLE | {"multiple": True}, "@var:files", "add up @var:files")
    batch(files=files(2))
    assert analyst.ask("add up @var:files").warnings == []
    batch(files=files(3))
    turn = analyst.ask("add up @var:files")
    assert [each[:21] for each in turn.warnings] == ["In n-3.csv, `revenue`"] * named
    assert ("Only the first 13 files" in notices(turn)) is not named


def test_the_recorded_month_is_known_when_it_is_exported_again(analyst, batch):
    record(analyst)
    sales(1)[::-1].to_excel(analyst.root / "again.xlsx", index=False)
    batch(path="again.xlsx")
    [warning] = analyst.ask(PROMPT).warnings
    assert "again.xlsx has the same content as jan.csv" in warning


def test_fail_stops_before_any_run_of_the_turn(analyst, batch):
    prompt = "add up @file:$first and @file:$path"
    analyst.restart(first="feb.csv")
    calls = run("sum", "one", data="@file:$first"), run("sum", "two", data="@file:$path")
    analyst.ask(prompt, script("sum", SUM, TABLE), *calls, DONE)
    with (analyst.root / "jupyter-agent.toml").open("r+") as file:
        settings = file.read()
        file.seek(0)
        file.write(f'checks = "fail"\n{settings}')
    batch(first="jan.csv", path="mar.csv")
    with pytest.raises(UserError, match=r"In mar.csv, `revenue` .* --accept"):
        analyst.ask(prompt)
    assert runs(analyst) == 2
    assert analyst.ask(prompt, accept=True).warnings == [] == analyst.ask(prompt).warnings


def test_off_neither_looks_nor_keeps_a_profile(analyst, batch, monkeypatch):
    record(analyst)
    monkeypatch.setenv("JUPYTER_AGENT_CHECKS", "off")
    analyst.restart(path="mar.csv")
    assert analyst.ask(PROMPT).warnings == []
    live = analyst.ask("again for @file:$path", run("sum", data="@file:$path"), DONE)
    assert "York" not in (analyst.root / live.recording).read_text()


def test_a_project_can_tighten_the_checks_and_not_loosen_them(project, root):
    for value, then in (("fail", "fail"), ("off", "warn")):
        (root / "jupyter-agent.toml").write_text(f'checks = "{value}"')
        project.refresh()
        assert project.settings.checks == then


def test_an_old_recording_has_no_checks_until_it_is_accepted(analyst, batch):
    path = analyst.root / record(analyst).recording
    old = json.loads(path.read_text())
    del old["checks"]
    path.write_text(json.dumps(old))
    batch(path="mar.csv")
    assert analyst.ask(PROMPT).warnings == []
    analyst.restart(path="feb.csv")
    analyst.ask(PROMPT, accept=True)
    accepted = json.loads(path.read_text())
    assert accepted.pop("checks")["tables"][0]["name"] == "feb.csv" and accepted == old
    analyst.restart(path="mar.csv")
    assert in_pence(analyst.ask(PROMPT))
    analyst.restart(path="jan.csv")
    assert analyst.ask(PROMPT).text == "Done."


@pytest.mark.parametrize("profile", [True, False])
def test_a_renamed_column_is_mapped_once_by_the_line_that_the_error_gives(
    analyst, batch, monkeypatch, profile
):
    monkeypatch.setenv("JUPYTER_AGENT_CHECKS", "warn" if profile else "off")
    analyst.restart()
    chosen = {"file": "@file:$path", "value": "revenue"}
    record(analyst, declared=TABLE | {"columns": ["value"]}, data=chosen)
    for name, month in (("feb", 2), ("mar", 3)):
        renamed = sales(month).rename(columns={"revenue": "net_revenue"})
        renamed.to_csv(analyst.root / f"{name}.csv", index=False)
    batch(path="feb.csv")
    with pytest.raises(UserError) as stop:
        analyst.ask(PROMPT)
    [line] = re.findall("`jupyter-agent (.*?)`", str(stop.value))
    assert line == "preview feb.csv --rename net_revenue=revenue --save '*.csv'"
    assert CliRunner().invoke(main, shlex.split(line)).exit_code == 0
    for name in ("feb.csv", "mar.csv", "jan.csv"):
        analyst.restart(path=name)
        turn = analyst.ask(PROMPT)
        assert turn.runs[0]["success"] and turn.warnings == []
    assert turn.text == "Done."


def test_with_no_profile_a_failed_script_still_says_how_to_map_a_column(analyst, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_CHECKS", "off")
    record(analyst)
    analyst.write("feb.csv", "store,net_revenue", "York,1")
    analyst.restart(path="feb.csv")
    with pytest.raises(UserError, match="--rename NEW_NAME=OLD_NAME"):
        analyst.ask(PROMPT)


def test_warnings_reach_the_steps_downstream_the_model_and_an_exported_page(analyst, model):
    assert record(analyst, WARNS).warnings == ["3 orders of Mrs Quill have no store"]
    assert analyst.ask(NEXT, *FOLLOW_UP).warnings == ["3 orders of Mrs Quill have no store"]
    assert "Mrs Quill" in model.requests[-1].results[0]["warnings"][0]

    analyst.restart(path="mar.csv")
    first = analyst.ask(PROMPT)
    assert len(first.warnings) == 2 and analyst.ask(NEXT).warnings == first.warnings
    analyst.ask("is all well?", "No.")
    assert "where `store` is 'York'" in json.dumps(model.requests[-1].body)
    assert CliRunner().invoke(main, ["export", "sum", "-o", "page.html"]).exit_code == 0
    page = (analyst.root / "page.html").read_text()
    assert "Mrs Quill have no store" in page.partition("<main>")[0] and "York" in page

    analyst.restart()
    analyst.ask(PROMPT, accept=True)
    assert analyst.ask(NEXT).warnings == ["3 orders of Mrs Quill have no store"]


def test_under_share_schema_no_label_is_kept_or_sent(analyst, model, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_SHARE", "schema")
    analyst.restart()
    code = SUM + 'echo "WARNING: $(sed -n 3p $PARAM_DATA)"\n'
    live = record(analyst, code)
    assert "York" in live.warnings[0] and "York" not in (analyst.root / live.recording).read_text()
    analyst.restart(path="mar.csv")
    assert "for 1 label of `store`" in analyst.ask(PROMPT).warnings[0]
    analyst.ask(NEXT, *FOLLOW_UP)
    sent = json.dumps([each.body for each in model.requests])
    assert "York" not in sent and "for 1 label of `store`" in sent


def test_only_the_last_attempts_warnings_stand(analyst):
    mended = Call("write_file", path="analysis/scripts/sum/main.sh", content=SUM)
    again = Call("run_analysis_node", analysis_node_id="sum")
    first = script("sum", WARNS, TABLE), run("sum", data="@file:$path")
    assert analyst.ask(PROMPT, *first, mended, again, DONE).warnings == []


def test_a_readers_warning_that_the_recording_had_is_usual(analyst, batch):
    for name, title in (("jan", "January,,,\n"), ("feb", "February,,,\n"), ("mar", "")):
        text = sales(2 if name == "feb" else 1).to_csv(index=False)
        (analyst.root / f"{name}.csv").write_text(f"Sales of {title}{text}" if title else text)
    record(analyst)
    with (analyst.root / "feb.csv").open("a") as file:
        file.write("261,York\n262,York,12,Clerk Ay\n")
    batch(path="feb.csv")
    turn = analyst.ask(PROMPT)
    [title] = turn.trace.usual
    [other] = [each for each in turn.warnings if each != title]
    assert "February" in title and "Too few fields" in other


@pytest.mark.parametrize(
    ("recorded", "given", "got", "warning"),
    [
        ("007", 12, "12", "`pick` holds a number, and the input `pick` takes text"),
        (["north"], '["south", "east"]', "south\neast", ""),
        (["north"], "['south', 'east']", "south\neast", ""),
        (["north"], "south", "south", ""),
        (["north"], "south,east", "south,east", "took as a list of one item"),
    ],
)
def test_a_value_that_papermill_mistyped_is_mended_or_warned_of(
    analyst, batch, recorded, given, got, warning
):
    analyst.restart(pick=recorded)
    declared = {"name": "pick", "type": "string", "multiple": isinstance(recorded, list)}
    echo = script("echo", 'echo "$PARAM_PICK" > output/got.txt', declared)
    assert not analyst.ask("echo @var:pick", echo, run("echo", pick="@var:pick"), DONE).warnings
    batch(pick=given)
    turn = analyst.ask("echo @var:pick")
    assert next(iter(turn.files.values())).read_text().strip() == got
    assert [warning in each for each in turn.warnings] == ([True] if warning else [])
