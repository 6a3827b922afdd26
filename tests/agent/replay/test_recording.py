"""What a recording holds, how it is found, and what a replay repeats."""

import json
import shutil

import pytest

from jupyter_agent.errors import NobodyToAsk, UserError
from jupyter_agent.knowledge.memory import Memories
from jupyter_agent.testing import Call, Reply
from support.commands import cli
from support.people import Typist
from support.recordings import BATCH, DATA, TOTAL, made, notices, run, script, total

PROMPT = "add up @file:$path"
MAIN = "analysis/scripts/total/main.sh"
KEY = "sk-ant-api03-" + "Zq7" * 20


def test_only_the_attempt_that_worked_is_recorded_and_a_clone_repeats_it(analyst, elsewhere, home):
    root = analyst.root
    live = analyst.ask(
        PROMPT,
        Reply(Call("list_project_scripts"), Call("view_file", path="missing.txt")),
        script("total", f"exit 3\n{TOTAL}"),
        run("total", data=str(root / "a.txt")),
        Call("view_file", path="analysis/nodes/total/command.log"),
        Call("edit_file", path=str(root / MAIN), old="exit 3\n", new=""),
        Call("run_analysis_node", analysis_node_id="total"),
        lambda asked: Call("view_file", path=asked.results[0]["outputs"][0]["path"]),
        f"The total is 60, from {root}/a.txt.",
    )
    text = (root / live.recording).read_text()
    assert analyst.steps(live) == ["script", "run_analysis_node", "view_file"]
    assert live.recording.startswith("analysis/recordings/add-up-")
    assert '\n          "total=0",\n' in text, "code has a line of the file for each of its own"
    assert not [each for each in (str(root), str(home), "exit 3", "runs/") if each in text]

    elsewhere()
    again = analyst.ask(PROMPT)
    assert again.replayed and not again.outdated and made(again) == {"total": "60"}
    assert again.text == f"The total is 60, from {analyst.root}/a.txt."
    assert notices(again) == (
        f"Replay of {live.recording}. Its replies were scripted, not a model's. "
        "To ask again, add --fresh."
    )
    assert analyst.ids("scripts") == analyst.ids("nodes") == ["total"]
    assert (analyst.root / live.recording).read_text() == text
    assert analyst.ask(PROMPT).runs[0]["cached"]


def test_a_recording_holds_no_credential_and_no_rows(analyst, batch):
    analyst.write("rows.csv", "name,pay", "Quillfeather,81234")
    live = analyst.ask(
        f"keep @file:rows.csv, my key is {KEY}",
        Call("read_file_by_id", file_id="rows.csv"),
        Call("create_dataset", name="pay"),
        Call("write_file", path="analysis/datasets/pay/copy.csv", content="Quillfeather,81234\n"),
        script("lines", f'key={KEY}\nwc -l < "$PARAM_DATA"\n', DATA),
        run("lines", data="rows.csv"),
        f"Kept, with {KEY}.",
    )
    text = (analyst.root / live.recording).read_text()
    assert not [each for each in ("Zq7", "Quillfeather", "81234") if each in text]
    batch()
    assert not analyst.ask(f"keep @file:rows.csv, my key is {KEY}").outdated


def test_memory_mode_and_denied_calls_are_not_repeated_and_answers_are_reused(analyst, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "write")
    analyst.ask(
        "set things up",
        Call("ask_user", question="Which year?"),
        Call("save_memory", content="The year starts in April."),
        Call("write_file", path="analysis/STATE.md", content="Started."),
        Call("create_agent_analysis", name="no", command="echo no"),
        Call("set_permission_mode", mode="audit"),
        "Set up for 2031.",
        person=Typist("2031", "n", "y"),
    )
    (analyst.root / "analysis/STATE.md").unlink()
    analyst.restart()
    again = analyst.ask("set things up", person=Typist())
    assert again.calls == [] and again.text == "Set up for 2031." and again.numbers == []
    assert "Which year? The recorded answer: 2031" in notices(again)
    assert analyst.conversation.permissions.mode is None
    assert len(Memories(analyst.conversation.project).relevant("year starts April")) == 1
    assert not (analyst.root / "analysis/STATE.md").exists()


def test_what_is_missing_is_made_again_under_its_own_id(analyst, batch):
    command = Call("create_agent_analysis", name="lines", command='wc -l < "$PROJECT_DIR/a.txt"')
    analyst.ask(PROMPT, command, *total())
    for folder in ("scripts", "nodes"):
        shutil.rmtree(analyst.root / "analysis" / folder)
    for _ in range(2):
        batch()
        again = analyst.ask(PROMPT)
        assert not again.outdated and [each["log"] for each in again.runs] == ["3\n", "60\n"]
    assert analyst.ids("nodes") == ["lines", "total"]
    assert (analyst.root / MAIN).read_text() == TOTAL


def test_a_persons_edit_is_run_and_never_overwritten(analyst, batch):
    analyst.ask(PROMPT, *total())
    analyst.conversation.configure({"replay": "only"})
    main = analyst.root / MAIN
    main.write_text(f"# Reviewed.\n{TOTAL}")
    same = analyst.ask(PROMPT)
    assert "script `total` was edited" in notices(same) and same.text == "The total is 60."

    main.write_text(edited := TOTAL.replace("total=0", "total=5"))
    other = analyst.ask(PROMPT)
    assert made(other) == {"total": "65"} and other.outdated and "60" not in other.text
    assert main.read_text() == edited

    batch()
    with pytest.raises(NobodyToAsk, match="analysis_node"):
        analyst.ask(PROMPT)


def test_each_turn_runs_its_own_version_of_a_script_that_a_later_turn_changed(analyst, elsewhere):
    analyst.ask(PROMPT, *total())
    analyst.ask(
        "start from five",
        Call("edit_file", path=MAIN, old="total=0", new="total=5"),
        Call("run_analysis_node", analysis_node_id="total"),
        "Now 65.",
    )
    elsewhere()
    turns = [analyst.ask(PROMPT), analyst.ask("start from five")]
    assert [(made(t)["total"], t.outdated) for t in turns] == [("60", False), ("65", False)]
    assert "total=5" in (analyst.root / MAIN).read_text()


def test_a_reused_script_runs_in_a_second_node(analyst, elsewhere):
    analyst.ask(PROMPT, *total())
    analyst.ask("the same for @file:b.txt", run("total", data="b.txt"), "It is 700.")
    analyst.restart()
    analyst.ask("say hello", "Hello.")
    assert "after another question" in notices(analyst.ask("the same for @file:b.txt"))
    elsewhere()
    analyst.ask(PROMPT)
    again = analyst.ask("the same for @file:b.txt")
    assert again.text == "It is 700." and "after another question" not in notices(again)
    assert analyst.ids("nodes") == ["total", "total-2"]


def test_a_follow_up_has_a_recording_for_each_question_before_it(analyst):
    for question, answer in (("say cat", "Cats."), ("say dog", "Dogs.")):
        analyst.restart()
        analyst.ask(question, "Done.")
        analyst.ask("now the plural", answer)
    for question, answer in (("say cat", "Cats."), ("say dog", "Dogs.")):
        analyst.restart()
        analyst.ask(question)
        assert analyst.ask("now the plural").text == answer
    assert len(analyst.ids("recordings")) == 4


def test_a_question_about_an_error_is_asked_again_after_another_error(analyst, kernel):
    kernel.error = KeyError("mass")
    analyst.ask("why did that fail?", "No such column.", cell="a")
    assert analyst.ask("why did that fail?", cell="a").replayed
    kernel.error = ZeroDivisionError()
    assert analyst.ask("why did that fail?", "It is zero.", cell="a").text == "It is zero."


def test_only_never_asks_and_off_never_records(analyst):
    analyst.conversation.configure({"replay": "only"})
    with pytest.raises(UserError, match=f"no recording in {analyst.root}/analysis/recordings"):
        analyst.ask("hello")
    with pytest.raises(UserError, match="--fresh asks the model"):
        analyst.ask("hello", fresh=True)
    analyst.conversation.configure({"replay": "off"})
    assert analyst.ask("hello", "Hello.").recording == ""
    assert not (analyst.root / "analysis/recordings").exists()


def test_fresh_replaces_the_recording_unless_it_fails(analyst):
    analyst.ask("hello", "One.", cell="a")
    analyst.ask("hello", "Two.", cell="a", fresh=True)
    with pytest.raises(UserError, match="declined"):
        analyst.ask("hello", Reply("No", stop_reason="refusal"), cell="a", fresh=True)
    assert analyst.ask("hello", cell="a").text == "Two."
    assert len(analyst.ids("recordings")) == len(analyst.conversation.turns) == 1


def test_a_live_turn_knows_what_replayed_ones_did(analyst, model):
    analyst.ask(PROMPT, *total())
    analyst.restart()
    analyst.ask(PROMPT)
    analyst.ask("and in words?", "Sixty.")
    told = model.requests[-1].prompt
    assert PROMPT in told and "The total is 60." in told and "output/total.txt" in told
    analyst.ask(PROMPT)
    analyst.ask("thanks", "Welcome.")
    assert model.requests[-1].extends(model.requests[-2])


def test_a_turn_whose_cell_was_run_again_is_gone_from_the_conversation(analyst, model):
    analyst.ask("say walrus", "Walrus.", cell="a")
    analyst.ask("say otter", "Otter.", cell="a")
    analyst.ask("and again", "Otter.", cell="b")
    assert "alrus" not in json.dumps(model.requests[-1].messages)


def change(text, **fields):
    return json.dumps(json.loads(text) | fields)


def call_step(tool, **arguments):
    return [{"type": "call", "tool": tool, "arguments": arguments}]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: f"<<<<<<< HEAD\n{text}", "not valid JSON.*--fresh"),
        (lambda text: "", "not valid JSON"),
        (lambda text: "[]", "has a mistake"),
        (lambda text: change(text, format_version=9), "format version 9.*Upgrade"),
        (lambda text: change(text, steps=[{"type": "node"}]), "has a mistake.*--fresh"),
        (lambda text: change(text, steps=call_step("no_such_tool")), "stopped at no_such_tool"),
        (lambda text: change(text, steps=call_step("view_file")), "stopped at view_file"),
        (lambda text: change(text, steps=call_step("run_workflow")), "is not valid"),
        (lambda text: change(text, steps=call_step("save_memory", content="x")), "never replayed"),
    ],
)
def test_a_damaged_recording_is_reported_and_left_as_it_is(analyst, damage, message):
    path = analyst.root / analyst.ask("hello", "Hello.").recording
    path.write_text(damaged := damage(path.read_text()))
    analyst.restart()
    with pytest.raises(UserError, match=message):
        analyst.ask("hello")
    assert path.read_text() == damaged
    analyst.ask("hello", "Mended.", fresh=True)
    analyst.restart()
    assert analyst.ask("hello").text == "Mended."


def test_a_dataset_and_a_report_are_not_made_twice(analyst, elsewhere):
    text = "analysis/reports/sums/report.md"
    analyst.ask(
        PROMPT,
        Call("create_dataset", name="raw"),
        Call("add_file_to_dataset", dataset_id="raw", path=str(analyst.root / "b.txt")),
        *total()[:2],
        Call("save_report", title="Sums", items=[{"name": "sum", "analysis_node_id": "total"}]),
        Call("get_report_context", report_id="sums"),
        Call("write_file", path=text, content="The total is 60.\n"),
        "Written.",
    )
    elsewhere()
    analyst.write(text, "In my own words, 60.")
    assert analyst.ask(PROMPT).text == "Written."
    assert (analyst.ids("datasets"), analyst.ids("reports")) == (["raw"], ["sums"])
    assert (analyst.root / text).read_text() == "In my own words, 60.\n"
    analyst.restart(path="b.txt")
    assert "The report `sums` was written for the recorded" in notices(analyst.ask(PROMPT))


def test_a_dataset_that_another_batch_makes_meanwhile_is_not_made_again(analyst, monkeypatch):
    analyst.ask("keep it", Call("create_dataset", name="raw"), "Kept.")
    folder, aside = analyst.root / "analysis/datasets/raw", analyst.root / "aside"
    folder.rename(aside)
    monkeypatch.delenv("JUPYTER_AGENT_ALLOW")
    analyst.restart()
    person = Typist(lambda: aside.rename(folder) and "y", "y")
    assert analyst.ask("keep it", person=person).text == "Kept."
    assert person.requests and analyst.ids("datasets") == ["raw"]


def test_a_run_that_the_turn_left_going_is_waited_for(analyst, batch):
    gate = 'until [ -e "$NODE_CACHED_DIR/go" ]; do sleep 0.02; done\n'
    begin = Call(
        "create_script_analysis",
        script_id="total",
        request_param={"data": "a.txt"},
        timeout_seconds=0,
    )
    analyst.ask(PROMPT, script("total", gate + TOTAL), begin, "It is still running.")
    (analyst.root / "analysis/nodes/total/cached/go").touch()
    batch()
    again = analyst.ask(PROMPT)
    assert made(again) == {"total": "60"} and "still running" not in again.text


def test_the_command_replays_too(analyst):
    analyst.ask("add up @file:a.txt", *total("It is 60, not 77.", data="a.txt"))
    done = cli("ask", "add up @file:a.txt", **BATCH)
    assert done.stdout == "It is 60, not 77.\n"
    assert "Replay of" in done.stderr and "In no result: 77" in done.stderr


@pytest.mark.parametrize("kind", ["command", "script"])
def test_code_that_names_the_projects_folder_is_not_taken_for_edited_in_a_clone(
    analyst, elsewhere, kind
):
    code = f'tail -n 1 {analyst.root}/a.txt > output/last.txt; echo "${{PARAM_DATA-}}"'
    calls, file = [Call("create_agent_analysis", name="last", command=code)], "nodes/last/run.sh"
    if kind == "script":
        calls, file = (
            [script("last", code, DATA), run("last", data="a.txt")],
            "scripts/last/main.sh",
        )
    analyst.ask("end of @file:a.txt", *calls, "Done.")
    elsewhere()
    analyst.write("a.txt", 99)
    turn = analyst.ask("end of @file:a.txt")
    assert made(turn) == {"last": "99"} and "edited" not in notices(turn)

    analyst.write(f"analysis/{file}", code.replace("a.txt", "b.txt"))
    with pytest.raises(NobodyToAsk):
        analyst.ask("end of @file:a.txt")
