"""A replay follows new values or stops, and never gives the old answer for new results."""

import datetime
import socket

import pandas as pd
import pytest

from jupyter_agent import Project
from jupyter_agent.agent import rewriter
from jupyter_agent.agent.replay.answer import OUTDATED
from jupyter_agent.agent.replay.references import CannotFollow
from jupyter_agent.testing import Call, Fault
from support.recordings import DATA, MINIMUM, TOTAL, made, notices, run, script, total

PROMPT = "add up @file:$path"
FROM = "add up @file:$path from @var:low"
TABLE = {"name": "data", "type": "table", "columns": [{"name": "value"}]}


def command(text):
    return Call("create_agent_analysis", name="one-off", command=text)


@pytest.mark.parametrize(
    "passed", ["@file:$path", "@var:path", "a.txt", "@file:a.txt", "ROOT/a.txt"]
)
def test_a_file_and_a_threshold_flow_in_however_they_were_passed(analyst, batch, passed):
    analyst.restart(low=15)
    data = passed.replace("ROOT", str(analyst.root))
    analyst.ask(FROM, *total("It is 50.", data=data, minimum=15))
    batch(path="b.txt", low=350)
    turn = analyst.ask(FROM)
    assert made(turn) == {"total": "400"} and turn.outdated and turn.text == OUTDATED


def test_a_date_flows_in(analyst, batch):
    analyst.restart(day=datetime.date(2031, 3, 1))
    echo = script("echo", 'echo "$PARAM_SINCE" > output/day.txt', {"name": "since"})
    analyst.ask("since @var:day", echo, run("echo", since="2031-03-01"), "Done.")
    batch(day="2031-03-01")
    assert analyst.ask("since @var:day").text == "Done."
    batch(day="2031-04-01")
    assert made(analyst.ask("since @var:day")) == {"day": "2031-04-01"}


def test_a_data_frame_flows_in_and_a_missing_column_stops_it(analyst, batch):
    analyst.restart(df=pd.DataFrame({"mass": [1, 2]}))
    last = script("last", 'tail -n 1 "$PARAM_DATA" > output/last.txt', TABLE)
    analyst.ask(
        "last of @var:df", last, run("last", data={"file": "@var:df", "value": "mass"}), "2."
    )
    batch(df=pd.DataFrame({"mass": [1, 2]}))
    assert analyst.ask("last of @var:df").text == "2."
    batch(df=pd.DataFrame({"mass": [1, 9]}))
    turn = analyst.ask("last of @var:df")
    assert made(turn) == {"last": "9"} and turn.outdated
    batch(df=pd.DataFrame({"weight": [1, 9]}))
    with pytest.raises(CannotFollow, match="no column `mass`"):
        analyst.ask("last of @var:df")


@pytest.mark.parametrize(
    "replies",
    [
        total(data="a.txt"),
        [Call("view_file", path="a.txt"), "Three lines."],
        [command('cd "$PROJECT_DIR"; gzip < a.txt > "$OUTPUT_DIR/plot.png"'), "It rises."],
    ],
    ids=["script", "look", "figure alone"],
)
def test_a_changed_file_of_the_same_name_outdates_the_answer(analyst, batch, replies):
    analyst.ask("describe @file:a.txt", *replies)
    batch()
    assert not analyst.ask("describe @file:a.txt").outdated
    analyst.write("a.txt", 30, 20, 11)
    assert analyst.ask("describe @file:a.txt").text == OUTDATED


def test_a_number_that_the_log_no_longer_holds_outdates_the_answer(analyst):
    code = f"{TOTAL}echo took $RANDOM.$RANDOM, p=0.034\n"
    analyst.ask(PROMPT, script("total", code), run("total", data="a.txt"), "60, with p = 0.03.")
    for p, answer in (("0.031", "60, with p = 0.03."), ("0.51", OUTDATED)):
        analyst.write("analysis/scripts/total/main.sh", code.replace("0.034", p))
        analyst.restart()
        analyst.conversation.configure({"replay": "only"})
        assert analyst.ask(PROMPT).text == answer


@pytest.mark.parametrize(
    ("replies", "why"),
    [
        (
            [script("t", TOTAL.replace("PARAM_MINIMUM", "15")), run("t", data="a.txt")],
            "@var:low.*written into the script `t`",
        ),
        (
            [
                script("t", "minimum=15\n" + TOTAL.replace("PARAM_MINIMUM", "minimum")),
                run("t", data="a.txt", minimum="@var:low"),
            ],
            "@var:low.*written into the script `t`",
        ),
        (
            [script("t", TOTAL, DATA, MINIMUM | {"default": 15}), run("t", data="a.txt")],
            "@var:low.*written into the node `t`",
        ),
        ([script("t", TOTAL), run("t", data="a.txt", minimum=14 + 2)], "no recorded step uses it"),
        ([command('cat "$PROJECT_DIR/a.txt"')], r"\$path.*written into the node `one-off`"),
        ([Call("terminal_exec", command="cat a.txt")], "written into a call of terminal_exec"),
        (
            [
                script(
                    "t", f"{TOTAL}echo $PARAM_WIDTH", DATA, MINIMUM, MINIMUM | {"name": "width"}
                ),
                run("t", data="a.txt", minimum=15, width=15),
            ],
            "unclear which input",
        ),
    ],
    ids=["compared", "assigned", "default", "derived", "command", "terminal", "two inputs"],
)
def test_work_that_cannot_follow_a_new_value_stops(analyst, batch, replies, why):
    analyst.restart(low=15)
    live = analyst.ask(FROM, *replies, "Done.")
    assert all(call.ok for call in live.calls) and "A replay will stop if" in notices(live)
    batch()
    assert analyst.ask(FROM).text == "Done."
    batch(path="b.txt", low=350)
    with pytest.raises(CannotFollow, match=why):
        analyst.ask(FROM)
    assert analyst.conversation.last.calls == [] and analyst.conversation.last.text == ""


def test_an_answer_read_from_an_earlier_run_does_not_pass_for_one_on_a_new_file(analyst, batch):
    analyst.ask("add up @file:a.txt", *total(data="a.txt"))
    analyst.restart()
    looks = [Call("view_file", path=p) for p in ("a.txt", "analysis/nodes/total/output/total.txt")]
    analyst.ask(PROMPT, *looks, "It is 60.")
    batch(path="b.txt")
    with pytest.raises(CannotFollow, match="no recorded step uses it"):
        analyst.ask(PROMPT)


def test_a_file_that_the_prompt_also_names_outright_stays_that_file(analyst, batch):
    both = script("both", 'cat "$PARAM_DATA" "$PARAM_BASE" | xargs', DATA, DATA | {"name": "base"})
    prompt = "@file:$path beside @file:a.txt"
    analyst.ask(prompt, both, run("both", data="@file:$path", base="a.txt"), "Alike.")
    analyst.ask("and @file:a.txt alone", *total(data="a.txt"))
    batch(path="b.txt")
    assert analyst.ask(prompt).runs[0]["log"] == "300 400 10 20 30\n"
    assert analyst.ask("and @file:a.txt alone").text == "The total is 60."


def test_a_follow_up_follows_the_variables_of_the_question_before_it(analyst, batch):
    analyst.restart(low=15)
    analyst.ask(FROM, *total("50.", data="@file:$path", minimum="@var:low"))
    analyst.ask("again, apart", run("total", "apart", data="a.txt", minimum=15), "50.")
    analyst.ask("in words?", "Fifty.")
    batch(path="b.txt", low=350)
    analyst.ask(FROM)
    assert made(analyst.ask("again, apart")) == {"total": "400"}
    assert analyst.ask("in words?").text == OUTDATED


def test_a_follow_ups_number_that_only_equals_a_variable_does_not_follow_it(analyst, batch):
    analyst.restart(low=15)
    analyst.ask(FROM, *total("50.", data="@file:$path", minimum="@var:low"))
    echo = script("echo", "echo $PARAM_BINS > output/bins.txt", {"name": "bins", "type": "integer"})
    analyst.ask("plot it in 15 bins", echo, run("echo", bins=15), "Done.")
    analyst.ask("plot it again", run("echo", bins=15), "Done.")
    batch(low=25)
    analyst.ask(FROM)
    assert made(analyst.ask("plot it in 15 bins")) == {"bins": "15"}
    with pytest.raises(CannotFollow, match="unclear"):
        analyst.ask("plot it again")


def test_a_tool_of_ones_own_gets_the_new_value(analyst, batch, ticks):
    analyst.restart(site="north")
    analyst.ask("look up @var:site", Call("tick", label="north"), "Found.")
    batch(site="south")
    assert analyst.ask("look up @var:site").outdated and ticks == ["north", "south"]


def test_the_model_rewrites_just_the_answer_and_only_once(analyst, model):
    live = analyst.ask(PROMPT, *total())
    recorded = (analyst.root / live.recording).read_text()
    analyst.restart(path="b.txt")
    turn = analyst.ask(PROMPT, "The total is 700, or 999.")
    assert model.requests[-1].tools == [] and "700" in model.requests[-1].prompt
    assert turn.rewritten and [bool(each.source) for each in turn.numbers] == [True, False]
    analyst.restart()
    assert analyst.ask(PROMPT).text == turn.text
    analyst.write("b.txt", 1)
    assert analyst.ask(PROMPT, "It is 1.").text == "It is 1."
    assert (analyst.root / live.recording).read_text() == recorded


@pytest.mark.parametrize("trouble", ["overloaded", "silent", "unreachable", "no key", "schema"])
def test_without_the_model_the_tables_stand_alone(analyst, monkeypatch, trouble):
    analyst.ask(PROMPT, *total())
    monkeypatch.setattr(rewriter, "SILENCE", 1 if trouble == "silent" else 60)
    faults = {"overloaded": [Fault.status(529)], "silent": [Fault.stall("The total")]}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if trouble == "unreachable":
            monkeypatch.setenv(
                "JUPYTER_AGENT_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}"
            )
        if trouble == "no key":
            for name in analyst.model.environ:
                monkeypatch.delenv(name)
        if trouble == "schema":
            monkeypatch.setenv("JUPYTER_AGENT_SHARE", "schema")
        analyst.restart(path="b.txt")
        turn = analyst.ask(PROMPT, *faults.get(trouble, ()))
    assert (turn.text, made(turn)) == (OUTDATED, {"total": "700"})


def test_a_file_outside_the_project_flows_in_and_its_path_is_not_recorded(analyst, batch, tmp_path):
    for name, number in (("march", 3), ("april", 4)):
        (tmp_path / name).write_text(f"{number}\n")
    analyst.restart(path=tmp_path / "march")
    look = Call("view_file", path=str(tmp_path / "march"))
    live = analyst.ask(PROMPT, look, *total("It is 3.", data=str(tmp_path / "march")))
    assert "march" not in (analyst.root / live.recording).read_text()
    batch(path=tmp_path / "april")
    assert made(analyst.ask(PROMPT)) == {"total": "4"}


def test_a_dataset_that_holds_the_old_file_is_not_run_for_a_new_one(analyst, batch):
    analyst.ask(
        PROMPT,
        Call("create_dataset", name="raw"),
        Call("add_file_to_dataset", dataset_id="raw", path="@file:$path"),
        script("all", "cat $PARAM_DATA", DATA | {"multiple": True}),
        run("all", data="@dataset:raw"),
        "Done.",
    )
    batch(path="b.txt")
    with pytest.raises(CannotFollow, match="no recorded step uses it"):
        analyst.ask(PROMPT)


def test_a_run_that_fails_on_the_new_file_fails_the_turn(analyst, batch):
    code = 'grep 20 "$PARAM_DATA" || { echo "Error: no twenty"; exit 1; }'
    analyst.ask(PROMPT, script("find", code, DATA), run("find", data="a.txt"), "Found.")
    batch(path="b.txt")
    with pytest.raises(CannotFollow, match="no twenty"):
        analyst.ask(PROMPT)
    assert analyst.conversation.last.text == ""


@pytest.mark.parametrize(("held", "passed"), [(15.0, 15), (15, 15.0)])
def test_a_whole_number_is_the_same_however_it_is_written(analyst, batch, held, passed):
    analyst.restart(low=held)
    number = MINIMUM | {"type": "number"}
    code = 'awk -v low="$PARAM_MINIMUM" \'$1 >= low\' "$PARAM_DATA" > output/kept.txt'
    analyst.ask(
        FROM, script("kept", code, DATA, number), run("kept", data="a.txt", minimum=passed), "Done."
    )
    batch()
    assert analyst.ask(FROM).text == "Done."


def test_a_report_on_runs_of_another_turn_is_outdated_with_them(analyst, batch, elsewhere):
    items = [{"name": "Sum", "analysis_node_id": "total"}]
    analyst.ask(PROMPT, *total()[:2], Call("save_report", title="Sums", items=items), "Saved.")
    write = "write @report:sums"
    analyst.ask(
        write,
        Call("get_report_context", report_id="@report:sums"),
        Call("write_file", path="analysis/reports/sums/output.md", content="It is small."),
        "It is small.",
    )
    elsewhere()
    assert analyst.ask(write).text == "It is small.", "nothing has run here to differ"
    for path, text in [("a.txt", "It is small."), ("b.txt", OUTDATED)]:
        batch(path=path)
        analyst.ask(PROMPT)
        assert analyst.ask(write).text == text


def test_a_node_is_not_stale_for_having_been_replayed_on_new_data(analyst, batch, monkeypatch):
    def stale():
        return [each["reason"] for each in project.call("project_status")["stale"]]

    project = Project(analyst.root)
    analyst.ask(PROMPT, *total(data="a.txt"))
    batch(path="b.txt")
    analyst.ask(PROMPT)
    assert stale() == []
    analyst.write("b.txt", 1)
    assert stale() == ["input `data` changed"]
    analyst.ask(PROMPT)
    assert stale() == []

    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "write")
    values = {"data": "a.txt", "minimum": 0}
    Project(analyst.root).call(
        "build_analysis_node_params", analysis_node_id="total", request_param=values
    )
    assert stale() == ["input `data` changed"]


def test_a_variables_path_may_start_at_the_notebooks_folder(analyst, batch, monkeypatch):
    (analyst.root / "notebooks").mkdir()
    analyst.write("notebooks/c.txt", 5)
    analyst.write("notebooks/b.txt", 6)
    monkeypatch.chdir(analyst.root / "notebooks")
    analyst.restart(path="../a.txt")
    assert made(analyst.ask(PROMPT, *total(data="a.txt"))) == {"total": "60"}
    for path, expected in [("../b.txt", "700"), ("c.txt", "5"), ("b.txt", "700")]:
        batch(path=path)
        assert made(analyst.ask(PROMPT)) == {"total": expected}


@pytest.mark.parametrize("every", [True, False])
def test_a_folder_whose_files_were_all_listed_stops_when_it_has_others(analyst, batch, every):
    (analyst.root / "days").mkdir()
    for name in ("1.txt", "2.txt", "notes.md"):
        analyst.write(f"days/{name}", 1)
    stack = script("stack", "cat $PARAM_DATA > output/all.txt", DATA | {"multiple": True})
    files = ["days/1.txt", "days/2.txt"] if every else ["days/1.txt"]
    analyst.ask("stack @file:days", stack, run("stack", data=files), "Done.")
    batch()
    assert analyst.ask("stack @file:days").text == "Done."
    analyst.write("days/3.txt", 1)
    if every:
        with pytest.raises(CannotFollow, match="its files were passed one by one"):
            analyst.ask("stack @file:days")
    else:
        assert analyst.ask("stack @file:days").text == "Done."


def test_a_dataset_whose_files_were_all_listed_stops_when_it_has_others(analyst, batch, call):
    call("create_dataset", name="days")
    call("add_file_to_dataset", dataset_id="days", path="a.txt")
    stack = script("stack", "cat $PARAM_DATA > output/all.txt", DATA | {"multiple": True})
    analyst.ask("stack @dataset:days", stack, run("stack", data=["a.txt"]), "Done.")
    batch()
    assert analyst.ask("stack @dataset:days").text == "Done."
    call("add_file_to_dataset", dataset_id="days", path="b.txt")
    with pytest.raises(CannotFollow, match="its files were passed one by one"):
        analyst.ask("stack @dataset:days")
