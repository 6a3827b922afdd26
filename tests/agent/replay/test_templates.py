"""Answers with placeholders: live, and replayed on new data."""

import json
import shutil

import pytest

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.replay.answer import OUTDATED
from jupyter_agent.agent.turn import Listener
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.testing import Call, Reply
from support.recordings import TOTAL, notices, run, script, total
from support.reports import exported, words

PROMPT = "add up @file:$path"
GLUE = TOTAL + 'echo "{\\"total\\": $total, \\"over\\": $((total - 50))}" > output/values.json\n'
FOLLOWS = (
    "It is {{ total | number }}, {{ over | abs }} {% if over > 0 %}over{% else %}under{% endif %}."
)


def glued(*answers, name="total", code=GLUE):
    return script(name, code), run(name, data="@file:$path"), *answers


def recording(analyst, turn):
    return json.loads((analyst.root / turn.recording).read_text())


@pytest.fixture
def analyst(analyst):
    """The total of c.txt is 45, which is near that of a.txt."""
    analyst.write("c.txt", 20, 25)
    return analyst


def test_an_answer_is_filled_and_follows_new_data_in_a_clone(analyst, elsewhere):
    live = analyst.ask(PROMPT, *glued(FOLLOWS))
    assert (live.text, live.template, live.outdated) == ("It is 60, 10 over.", FOLLOWS, False)
    assert Conversation.resume(ProjectFolder(analyst.root)).last.text == live.text
    elsewhere(path="c.txt")
    turn = analyst.ask(PROMPT)
    assert (turn.text, turn.outdated, turn.values["total"]) == ("It is 45, 5 under.", False, 45)
    assert [each.was for each in turn.shown.values] == ["60", "10"]
    assert [(analyst.root / each.source).read_text() for each in turn.numbers] == ["45\n"] * 2
    assert "wording" not in notices(turn) and "ithheld" not in notices(turn)


def test_on_new_data_what_cannot_follow_is_withheld_or_marked(analyst, batch):
    answer = f"{{# fixed #}}\n## Sum\n\nIt is flat.\n\n{FOLLOWS}"
    assert "It is flat." in analyst.ask(PROMPT, *glued(answer)).text
    batch()
    assert "It is flat." in analyst.ask(PROMPT).text
    batch(path="b.txt")
    turn = analyst.ask(PROMPT)
    assert turn.text == "## Sum\n\nIt is 700, 650 over. **(check the wording: 700 was 60)**"
    assert turn.outdated and "A part of the text" in notices(turn)
    assert "`total` has grown" in notices(turn)
    assert all(each.source is not None for each in turn.numbers)


BEST = """\
best=$(grep -q 700 <(awk '{n += $1} END {print n}' "$PARAM_DATA") && sed -n 2p "$PARAM_NAMES" \\
  || sed -n 1p "$PARAM_NAMES")
echo "{\\"best\\": \\"$best\\"}" > output/values.json
"""


def test_code_that_writes_out_an_earlier_turns_label_holds_only_while_that_does(analyst, batch):
    (analyst.root / "names.txt").write_text("Widget\nGadget\n")
    inputs = [{"name": name, "type": "file"} for name in ("data", "names")]
    first = script("best", BEST, *inputs), run("best", data="@file:$path", names="@file:names.txt")
    analyst.ask(PROMPT, *first, "{{ best }} led.")
    follow_up = "and its total?"
    second = glued("{{ best }} made {{ total }}.", code=f"product=Widget\n{GLUE}")
    assert "today's value of `best`" in notices(analyst.ask(follow_up, *second))
    for path, text in (("c.txt", "Widget made 45."), ("b.txt", OUTDATED)):
        batch(path=path)
        analyst.ask(PROMPT)
        turn = analyst.ask(follow_up)
        assert (turn.text, turn.outdated) == (text, text == OUTDATED)
    assert "the old value of `best`" in turn.warnings[0]


def test_a_word_that_is_set_under_a_condition_needs_no_check(analyst, batch):
    answer = '{% set way = "over" if over > 0 else "under" %}It is {{ over | abs }} {{ way }}.'
    analyst.ask(PROMPT, *glued(answer))
    batch(path="c.txt")
    turn = analyst.ask(PROMPT)
    assert (turn.text, turn.warnings) == ("It is 5 under.", [])


def test_a_model_rewrites_only_what_was_withheld_and_only_once(analyst, model):
    analyst.ask(PROMPT, *glued(f"It is flat.\n\n{FOLLOWS}\n\nAll is well."))
    analyst.restart(path="c.txt")
    turn = analyst.ask(PROMPT, "It fell to 45.\n\nTake {{ care }}.")
    assert turn.text == "It fell to 45.\n\nIt is 45, 5 under.\n\nTake {{ care }}."
    assert turn.rewritten and r"It is flat.\n\nAll is well." in model.requests[-1].text
    analyst.restart()
    assert analyst.ask(PROMPT).text == turn.text


def test_a_value_that_is_no_longer_glued_is_not_taken_from_another_run(analyst, batch):
    sometimes = TOTAL + "(( total == 60 )) && echo '{\"total\": 61}' > output/values.json; true"
    analyst.ask(PROMPT, *glued("{{ total }}"))
    later = analyst.ask("again @file:$path", *glued("It is {{ total }}.", name="b", code=sometimes))
    assert later.text == "It is 61."
    batch(path="c.txt")
    analyst.ask(PROMPT)
    turn = analyst.ask("again @file:$path")
    assert (turn.text, turn.outdated) == (OUTDATED, True) and "`total` was not" in notices(turn)


def test_an_answer_that_takes_an_earlier_turns_value_changes_with_that_turn(analyst, batch):
    analyst.ask(PROMPT, *glued(FOLLOWS))
    look = Call("view_file", path="b.txt")
    analyst.ask("compare @file:b.txt", look, "Ours is {{ total }}.\n\nThat is good.")
    batch(path="c.txt")
    analyst.ask(PROMPT)
    assert analyst.ask("compare @file:b.txt").text == "Ours is 45."


def test_two_runs_must_be_told_apart_but_a_mended_attempt_is_no_second_run(analyst, model, batch):
    mend = Call("edit_file", path="analysis/scripts/total/main.sh", old="- 50", new="- 40")
    rerun = Call("run_analysis_node", analysis_node_id="total")
    other = Call(
        "update_script_analysis",
        analysis_node_id="total",
        run=True,
        request_param={"data": "b.txt"},
    )
    both = '{{ runs["total"][0].over }} and {{ runs["total"][1].over }}'
    turn = analyst.ask(PROMPT, *glued(mend, rerun, other, "{{ over }}", both))
    assert "two runs glued `over`" in model.requests[-1].text and turn.text == "20 and 660"
    batch(path="c.txt")
    assert analyst.ask(PROMPT).text == "5 and 660"


@pytest.mark.parametrize(
    ("first", "told"),
    [
        ("It is {{ totl }}.", "`totl` was not glued"),
        ("It is {% if total %}.", "has a mistake"),
        ("It is 60, {{ over }} over.", "writes out '60'"),
        ("It is 60.", "writes out '60'"),
    ],
)
def test_an_answer_that_would_not_follow_goes_back(analyst, model, first, told):
    turn = analyst.ask(PROMPT, *glued(first, FOLLOWS))
    assert told in model.requests[-1].text and turn.text == "It is 60, 10 over."
    assert recording(analyst, turn)["answer"] == [FOLLOWS]


def test_it_goes_back_only_once_and_then_shows_what_it_can(analyst):
    broken = f"{FOLLOWS}\n\nAnd {{{{ totl }}}}."
    turn = analyst.ask(PROMPT, *glued(broken, broken))
    assert (turn.text, turn.outdated) == ("It is 60, 10 over.", True) and "`totl`" in notices(turn)


def test_an_answer_is_not_lost_when_the_model_cannot_be_asked_again(analyst):
    turn = analyst.ask(PROMPT, *glued("It is 60.", Reply("No.", stop_reason="refusal")))
    assert (turn.status, turn.text) == ("done", "It is 60.")


def test_other_text_is_left_alone(analyst):
    braces = r"It is 60, or $\frac{{a}}{b}$ {% and %} more."
    assert analyst.ask(PROMPT, *total(braces)).text == braces
    fixed = script("glue", GLUE), run("glue", data="a.txt"), "It is 60, as `{{ total }}` says."
    assert analyst.ask("add up @file:a.txt", *fixed).text == fixed[-1]


def test_an_answer_that_was_recorded_by_the_first_release_is_no_template(analyst, batch):
    turn = analyst.ask(PROMPT, *glued(FOLLOWS))
    old = {key: each for key, each in recording(analyst, turn).items() if key != "written"}
    (analyst.root / turn.recording).write_text(json.dumps(old | {"format_version": 1}))
    batch()
    assert analyst.ask(PROMPT).text == FOLLOWS


def test_every_reply_is_filled_while_it_streams_even_across_a_cut(analyst):
    class Screen(Listener):
        text, seen = "", ()

        def on_values(self, fill):
            self.fill, self.text = fill, ""

        def on_text(self, delta):
            for each in delta:
                self.text += each
                self.seen += (getattr(self.fill(self.text), "text", self.text),)

        def on_reply(self, reply):
            self.seen += (reply.shown.text,)

    aside = Reply("So far {{ total }}.", Call("view_file", path="a.txt"))
    cut = Reply(FOLLOWS[:14], stop_reason="max_tokens")
    turn = analyst.ask(PROMPT, *glued(aside, cut, FOLLOWS[14:]), listener=(screen := Screen()))
    assert {"So far 60.", "It is 60,", turn.text} <= set(screen.seen)
    assert turn.text == "It is 60, 10 over." and not any("{" in e or "}" in e for e in screen.seen)


def test_with_schema_the_person_gets_numbers_that_neither_the_model_nor_git_does(
    analyst, model, monkeypatch
):
    monkeypatch.setenv("JUPYTER_AGENT_SHARE", "schema")
    analyst.write("a.txt", 73191)
    analyst.write("b.txt", 928374)
    analyst.restart()
    live = analyst.ask(PROMPT, *glued("{{ total | date }}", FOLLOWS))
    assert live.text == "It is 73,191, 73141 over."
    analyst.ask("and so?", "Still {{ total }}.")
    analyst.restart(path="b.txt")
    turn = analyst.ask(PROMPT)
    assert turn.text == "It is 928,374, 928324 over. **(check the wording)**"
    assert analyst.ask("now what?", "Still {{ total }}.").text == "Still 928374."
    assert FOLLOWS in model.requests[-1].text
    sent = [each.text for each in model.requests] + [recording(analyst, live)]
    assert not any(each in str(sent) for each in ("73191", "73,191", "73141", "928374", "928,374"))


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize(
    ("text", "shown"), [(f"{FOLLOWS}\n\nIt is flat.", "It is 45, 5 under."), ("It is flat.", "45")]
)
def test_after_a_batch_in_a_clone_a_report_has_no_old_words(
    analyst, elsewhere, committed, text, shown
):
    item = {"name": "Sum", "analysis_node_id": "total"}
    writing = (
        Call("save_report", title="Sum", items=[item]),
        Call("get_report_context", report_id="sum"),
        Call("write_file", path="analysis/reports/sum/output.md", content=text),
    )
    analyst.ask(PROMPT, *glued(*writing, "It is {{ total }}: see the report."))
    elsewhere(path="c.txt")
    if not committed:
        shutil.rmtree(analyst.root / "analysis/reports")
    assert "report `sum`" in notices(analyst.ask(PROMPT))
    page = words(exported(analyst.root, "@report:sum")[0])
    assert shown in page and "flat" not in page
    analyst.restart(path="a.txt")
    analyst.ask(PROMPT)
    assert "It is flat." in exported(analyst.root, "@report:sum", "--check")[0]


def test_a_report_of_the_first_release_stays_whole_in_a_clone_that_draws_otherwise(
    analyst, elsewhere
):
    writing = (
        Call("save_report", title="Sum", items=[{"name": "Sum", "analysis_node_id": "total"}]),
        Call("get_report_context", report_id="sum"),
        Call("write_file", path="analysis/reports/sum/output.md", content="It is {{ flat }}."),
    )
    turn = analyst.ask(PROMPT, *glued(*writing, "Done.", code=f"{GLUE}date +%N > output/p.png"))
    (analyst.root / turn.recording).write_text(
        json.dumps(recording(analyst, turn) | {"reports": {}})
    )
    path = analyst.root / "analysis/reports/sum/report.json"
    report = json.loads(path.read_text())
    del report["template"], report["basis"]["portable"], report["basis"]["written"]
    path.write_text(json.dumps(report | {"format_version": 1}))
    elsewhere()
    analyst.ask(PROMPT)
    assert "It is {{ flat }}." in exported(analyst.root, "@report:sum", "--check")[0]
