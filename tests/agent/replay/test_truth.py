"""A replay says nothing untrue: what is recorded, and all that an answer then depends on."""

import json
import random
import re

import pytest

from jupyter_agent import Project, tool
from jupyter_agent.testing import Call, Reply
from support.people import Typist
from support.recordings import DATA, DOUBLE, MINIMUM, TOTAL, made, notices, run, script, total

PROMPT = "add up @file:$path"
MAIN = "analysis/scripts/total/main.sh"
OUTPUT = "analysis/nodes/total/output/total.txt"
REFUSAL = "I could not go on."
FAILING = script("total", "echo 'Error: no scipy'; exit 1"), run("total", data="a.txt")
LOG = Call("view_file", path="analysis/nodes/total/command.log")
LESSON = Call("save_memory", content="SciPy is missing.")


def run_elsewhere(analyst, data="b.txt", node="total"):
    """As a batch or another notebook would."""
    values = {"analysis_node_id": node, "request_param": {"data": data}}
    return Project(analyst.root).call("update_script_analysis", **values)


def only(analyst):
    analyst.conversation.configure({"replay": "only"})


@pytest.mark.parametrize(
    ("replies", "typed", "why"),
    [
        ([Call("get_weather", city="Oslo")], ["n"], "denied"),
        ([Call("get_weather", city="Oslo"), LESSON, Call("list_files")], ["n"], "denied"),
        ([Call("ask_user", question="Which year?")], [""], "not answered"),
        (FAILING, [], "failed"),
        ([*FAILING, LOG, LESSON, script("other", TOTAL)], [], "failed"),
        ([FAILING[0], Reply(FAILING[1], Call("terminal_exec", command="true"))], [], "failed"),
        ([Call("view_file", path="missing.txt")], [], "failed"),
        (
            [
                Call("create_agent_analysis", name="slow", command="sleep 99", timeout_seconds=0),
                Call("stop_analysis_node", analysis_node_id="slow"),
            ],
            [],
            "stopped",
        ),
    ],
    ids=["deny", "deny, note", "skip", "fail", "fail, note", "one of two", "no file", "stop"],
)
def test_a_turn_that_did_not_get_its_work_done_is_not_recorded(analyst, replies, typed, why):
    turn = analyst.ask(PROMPT, *replies, REFUSAL, person=Typist(*typed), cell="a")
    assert turn.recording == "" and re.search(f"not recorded.*{why}", notices(turn))
    assert analyst.ask(PROMPT, "A new attempt.", cell="a").text == "A new attempt."


def test_a_refusal_never_replaces_a_good_recording(analyst):
    analyst.ask(PROMPT, *total(), cell="a")
    denied = Call("get_weather", city="Oslo"), REFUSAL
    turn = analyst.ask(PROMPT, *denied, person=Typist("n"), cell="a", fresh=True)
    assert "earlier recording stays" in notices(turn)
    again = analyst.ask(PROMPT, cell="a")
    assert again.text == "The total is 60." and "--fresh" in notices(again)


def test_a_turn_that_got_past_a_denial_and_a_skipped_question_is_recorded(analyst):
    setbacks = Call("get_weather", city="Oslo"), Call("ask_user", question="Which year?")
    analyst.ask(PROMPT, *setbacks, *total(), person=Typist("n", ""), cell="a")
    assert analyst.ask(PROMPT, person=Typist(), cell="a").text == "The total is 60."


@pytest.mark.parametrize("looks", [[], [Call("view_file", path="a.txt"), Call("list_files")]])
def test_words_alone_are_asked_again_only_for_a_person_with_a_model(analyst, monkeypatch, looks):
    analyst.ask(PROMPT, *looks, "Install SciPy.", person=Typist(), cell="a")
    assert analyst.ask(PROMPT, *looks, "It is 60.", person=Typist(), cell="a").text == "It is 60."
    assert analyst.ask(PROMPT, cell="a").text == "It is 60."
    for name in analyst.model.environ:
        monkeypatch.delenv(name)
    assert analyst.ask(PROMPT, person=Typist(), cell="a").text == "It is 60."
    only(analyst)
    assert analyst.ask(PROMPT, person=Typist(), cell="a").text == "It is 60."


@pytest.mark.parametrize(
    "looks",
    [
        [Call("get_analysis_node", analysis_node_id="total")],
        [LOG, Call("view_file", path="a.txt")],
        [LOG, script("double", DOUBLE, DATA), run("double", data="one.txt")],
    ],
    ids=["node", "log", "beside a run"],
)
def test_an_answer_about_a_node_holds_while_that_stands_as_it_did(analyst, looks):
    analyst.write("one.txt", 1)
    analyst.ask("check it", *FAILING, "It failed.")
    analyst.restart()
    analyst.ask("did the check pass?", *looks, "No, it failed.", cell="a")
    only(analyst)
    assert analyst.ask("did the check pass?", cell="a").text == "No, it failed."
    analyst.write(MAIN, "echo fine")
    assert run_elsewhere(analyst, "a.txt")["success"]
    turn = analyst.ask("did the check pass?", cell="a")
    assert turn.outdated and "failed" not in turn.text and "@analysis_node:total" in notices(turn)


def test_an_answer_that_may_speak_of_a_failed_node_ends_when_that_passes(analyst):
    analyst.ask(PROMPT, *FAILING, script("sum", TOTAL), run("sum", data="a.txt"), "One failed.")
    only(analyst)
    assert analyst.ask(PROMPT).text == "One failed."
    analyst.write(MAIN, "echo fine")
    run_elsewhere(analyst)
    assert analyst.ask(PROMPT).outdated


@pytest.mark.parametrize(
    "reads",
    [
        [],
        [Call("get_script", script_id="total"), Call("view_file", path="a.txt")],
        [
            Call("run_subagent", agent_type="review", task="Read it."),
            Call("view_file", path=MAIN),
            "OK.",
        ],
    ],
    ids=["named", "read", "by a sub-agent"],
)
def test_a_review_is_not_shown_once_its_script_has_changed(analyst, reads):
    prompt = "review the script" if reads else "review @script:total"
    Project(analyst.root).call("create_script", name="total", script_type="shell", content=TOTAL)
    analyst.ask(prompt, *reads, "It is sound.", cell="a")
    assert analyst.ask(prompt, cell="a").text == "It is sound."
    analyst.write(MAIN, "echo 7")
    only(analyst)
    assert analyst.ask(prompt, cell="a").outdated
    analyst.conversation.configure({"replay": "auto"})
    assert not analyst.ask(prompt, "It only prints.", cell="a").replayed


def test_an_answer_about_the_cells_holds_while_those_do(analyst, kernel):
    kernel.cells = ["%load_ext jupyter_agent", "x = 0", "x = 1"]
    analyst.ask("explain the cell above", "It sets x to one.", cell="a")
    only(analyst)
    kernel.cells = ["x = 1", "# Parameters\nmonth = 2\n", "%agent_config replay=only"]
    assert analyst.ask("explain the cell above", cell="a").text == "It sets x to one."
    for kernel.cells in (["x = 1", "x = 2"], ["x = 1", "x = 0"], ["y = 5", "x = 1"]):
        turn = analyst.ask("explain the cell above", cell="a")
        assert turn.outdated and "the cells above" in notices(turn)
    analyst.conversation.configure({"replay": "auto"})
    assert (
        analyst.ask("explain the cell above", "To one, again.", cell="a").text == "To one, again."
    )


def test_an_answer_about_another_error_is_not_shown_without_a_model(analyst, kernel):
    kernel.error = KeyError("mass")
    analyst.ask("why did that fail?", "No such column.", cell="a")
    kernel.error = ZeroDivisionError()
    only(analyst)
    assert analyst.ask("why did that fail?", cell="a").outdated


@pytest.mark.parametrize(
    "result",
    [
        {"status": "cancelled"},
        {"error": "late", "exit_code": 3},
        {"workflow_id": "w1", "outputs": ["a.bam"], "success": True},
        {"analysis_node_id": "n", "run_id": "r", "file_id": 3, "log": ["x"], "sheets": 1},
    ],
)
def test_the_result_of_ones_own_tool_means_nothing_to_us_and_is_compared(analyst, kernel, result):
    @tool(operations=["read"])
    def order() -> dict:
        """Look up the order."""
        return dict(result)

    kernel.variables["order"] = order
    live = analyst.ask("where is it?", Call("order"), "It was cancelled.", cell="a")
    assert live.calls[0].ok and (live.runs, live.files) == ([], {})
    only(analyst)
    assert analyst.ask("where is it?", cell="a").text == "It was cancelled."
    result["status"] = "shipped"
    assert analyst.ask("where is it?", cell="a").outdated


def test_the_latest_output_is_this_notebooks_own_for_a_person_too(analyst):
    analyst.ask(PROMPT, *total(), person=Typist())
    run_elsewhere(analyst)
    turn = analyst.ask(
        "show it",
        Reply(
            Call("view_file", path=OUTPUT),
            Call("get_analysis_node", analysis_node_id="total"),
            Call("terminal_exec", command=f"cat {OUTPUT}"),
            Call("create_agent_analysis", name="show", command=f'cat "$PROJECT_DIR/{OUTPUT}"'),
        ),
        script("double", DOUBLE, DATA),
        run("double", data=OUTPUT),
        "60, twice.",
        person=Typist(),
    )
    said = [
        c.result.get("content") or c.result.get("log") or c.result.get("output") for c in turn.calls
    ]
    assert [each.strip() for each in said if each] == ["60", "60", "60", "60", "120"]
    analyst.write("a.txt", 5)
    analyst.restart()
    only(analyst)
    analyst.ask(PROMPT)
    assert made(analyst.ask("show it")) == {"double": "10"}


def test_a_kept_output_follows_new_data_and_the_earlier_copy_is_not_lost(analyst, batch):
    keep = Call("add_file_to_dataset", dataset_id="kept", path=OUTPUT, is_copy=True)
    use = script("double", DOUBLE, DATA), run("double", data="analysis/datasets/kept/total.txt")
    analyst.ask(PROMPT, *total()[:2], Call("create_dataset", name="kept"), keep, *use, "Kept.")
    batch(path="b.txt")
    assert made(analyst.ask(PROMPT))["double"] == "1400"
    [earlier] = analyst.root.glob(".jupyter-agent/history/*/total.txt")
    assert earlier.read_text() == "60\n"


def test_the_model_is_told_to_pass_a_reference_where_a_value_is_unclear(analyst, model, batch):
    analyst.restart(low=15)
    prompt = "add up @file:$path from @var:low"
    live = analyst.ask(
        prompt,
        script("t", f"{TOTAL}echo $PARAM_WIDTH", DATA, MINIMUM, MINIMUM | {"name": "width"}),
        run("t", data="a.txt", minimum=15, width=15),
        run("t", data="a.txt", minimum="@var:low", width=15),
        "Done.",
    )
    assert 'again with \\"@var:low\\"' in json.dumps(model.requests[-2].messages[-1])
    assert (
        "unclear" not in notices(live) and analyst.steps(live).count("create_script_analysis") == 1
    )


def test_a_number_in_the_code_that_an_answer_is_about_is_no_claim(analyst, kernel):
    kernel.cells = ["df[df.units > 50]"]
    turn = analyst.ask("explain this cell", "It keeps the 12 rows over 50.")
    assert [each.text for each in turn.numbers] == ["12"]
    Project(analyst.root).call("create_script", name="s", script_type="shell", content="head -n 77")
    assert analyst.ask("read it", Call("get_script", script_id="s"), "It takes 77.").numbers == []


@pytest.mark.parametrize("seed", range(3))
def test_an_answer_shown_as_current_is_true_whatever_came_before(analyst, seed):
    """The truth is worked out here, from the files as they are, and not by the product."""
    chance, numbers, start = random.Random(seed), [10, 20, 30], 0
    Project(analyst.root).call(
        "create_script", name="total", script_type="shell", content=TOTAL, inputs=[DATA, MINIMUM]
    )
    Project(analyst.root).call(
        "create_script_analysis", script_id="total", request_param={"data": "a.txt"}
    )

    def saying(key, pattern=r"\d+"):
        return lambda asked: f"It is {re.search(pattern, asked.results[0][key])[0]}."

    again = Call(
        "update_script_analysis", analysis_node_id="total", request_param={"data": "a.txt"}
    )
    questions = {
        "add up @file:a.txt": (again, saying("log")),
        "repeat that": (Call("view_file", path=OUTPUT), saying("content")),
        "where does @script:total start?": (
            Call("get_script", script_id="total"),
            saying("content", r"(?<=total=)\d+"),
        ),
    }
    current = set()

    def go_through(mode, **options):
        """A notebook's three cells, with another batch perhaps running between them."""
        analyst.conversation.configure({"replay": mode})
        truths = sum(numbers) + start, sum(numbers) + start, start
        for cell, ((prompt, replies), truth) in enumerate(
            zip(questions.items(), truths, strict=True)
        ):
            turn = analyst.ask(prompt, *(replies if options else ()), cell=str(cell), **options)
            assert turn.outdated or turn.text == f"It is {truth}."
            if turn.replayed:
                current.add(not turn.outdated)
            if chance.random() < 0.4:
                run_elsewhere(analyst)

    go_through("auto", fresh=True)
    acts = ["ask", "deny", "edit data", "edit script", "run elsewhere", "restart"]
    for act in [None, *chance.sample(acts, len(acts))]:
        if act == "ask":
            go_through("auto", fresh=True)
        elif act == "deny":
            analyst.conversation.configure({"replay": "auto"})
            denied = Call("get_weather", city="Oslo"), REFUSAL
            analyst.ask("add up @file:a.txt", *denied, person=Typist("n"), cell="0", fresh=True)
        elif act == "edit data":
            numbers = [chance.randrange(40, 99) for _ in range(3)]
            analyst.write("a.txt", *numbers)
        elif act == "edit script":
            start += 1
            analyst.write(MAIN, TOTAL.replace("total=0", f"total={start}"))
        elif act == "run elsewhere":
            run_elsewhere(analyst)
        elif act == "restart":
            analyst.restart()
        go_through("only")
    assert current == {True, False}
