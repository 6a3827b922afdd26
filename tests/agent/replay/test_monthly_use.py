"""`analyze`, the tables of a prompt, placeholders and checks, as they are used together."""

import pytest

from jupyter_agent.reports.numbers import unheld
from jupyter_agent.testing import Call
from support.people import Typist
from support.recordings import notices

PROMPT = "add up @file:$path"
SIZE = '$(wc -c < "$PARAM_DATA")'


def glue(value=SIZE, name="total"):
    return f'test -e "$PARAM_DATA"\necho "{{\\"{name}\\": {value}}}" > output/values.json\n'


def analyze(code, **inputs):
    inputs = {"data": "@file:$path", **inputs}
    return Call("analyze", name="total", code=code, script_type="shell", inputs=inputs)


@pytest.fixture
def months(analyst):
    for name, last, rows in (("jan.csv", "Bath", 137), ("feb.csv", "Hull", 150)):
        stores = ("Leeds", "York", last)
        analyst.write(
            name, "store,units", *(f"{stores[n % 3]},{4000 + 7 * n}" for n in range(rows))
        )
    analyst.restart(path="jan.csv")


def test_a_number_from_the_prompts_table_is_held_in_a_replay_too(analyst, months, batch):
    analyst.ask(PROMPT, analyze("wc -c < $PARAM_DATA"), "The most is 4952, and not 8765.")
    analyst.ask("and so?", "It has 137 rows.")
    batch()
    assert unheld(analyst.ask(PROMPT).numbers) == ["8765"]
    assert not unheld(analyst.ask("and so?").numbers)


def test_what_the_prompts_table_showed_is_a_result_even_in_arithmetic(analyst, months, batch):
    stale = "York and Bath took {{ total }}.\n\nEach is {{ (total / 137) | number }}."
    answer = f"{stale}\n\nWithout Leeds it is {{{{ (total / 1000) | number }}}}k."
    analyst.ask(PROMPT, analyze(f"skip=Leeds\n{glue()}"), answer, answer)
    batch(path="feb.csv")
    turn = analyst.ask(PROMPT)
    assert (turn.text, turn.outdated) == ("Without Leeds it is 1.87k.", True)


def test_a_follow_up_that_shows_a_value_is_not_asked_again(analyst):
    analyst.ask(PROMPT, analyze(glue()), "{{ total }}")
    analyst.ask("and so?", "Still {{ total }}.")
    analyst.restart(path="b.txt")
    analyst.ask(PROMPT, person=Typist())
    assert analyst.ask("and so?", person=Typist()).text == "Still 8."


def test_a_script_that_is_run_on_two_files_warns_of_either(analyst, batch):
    code = glue() + 'grep -q 10 "$PARAM_DATA" && echo "WARNING: A store is missing."; true'
    calls = (analyze(code, data=name) for name in ("a.txt", "b.txt"))
    live = analyst.ask("both", *calls, '{{ runs["total"][0].total }}')
    batch()
    for turn in (live, analyst.ask("both")):
        assert "A store is missing." in "".join(turn.warnings) and len(turn.final_effects) == 2


def test_a_mend_may_add_an_input_and_leaves_nothing_of_the_first_attempt(analyst):
    first = analyze(glue('1, \\"wrong\\": 1') + "echo 'WARNING: Wrong.'")
    turn = analyst.ask(PROMPT, first, analyze(glue(2), least=3), "{{ total }}")
    assert (turn.text, turn.values, turn.warnings) == ("2", {"total": 2}, [])
    assert analyst.steps(turn) == ["script", "analyze"]


def test_an_edit_of_a_follow_ups_script_does_not_answer_the_first_question(analyst):
    analyst.ask(PROMPT, analyze(glue(100)), "In all, {{ total }}.")
    analyst.ask("without returns", analyze(f"returns=no\n{glue(80)}"), "Net, {{ total }}.")
    path = analyst.root / "analysis/scripts/total/main.sh"
    path.write_text(path.read_text().replace("80", "81"))
    analyst.restart()
    first = analyst.ask(PROMPT)
    assert first.text == "In all, 100." and "Another turn's version" in notices(first)
    assert analyst.ask("without returns").text == "Net, 81."


def test_with_schema_a_first_row_that_was_taken_for_names_stays_out_of_git(analyst, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_SHARE", "schema")
    analyst.write("h.csv", "Quill,Leeds,73191", *(f"N{n}x,York,{31 * n}" for n in range(9)))
    analyst.restart(path="h.csv")
    turn = analyst.ask(PROMPT, analyze('cp "$PARAM_DATA" output/all.csv'), "Done.")
    recorded = (analyst.root / turn.recording).read_text()
    assert '"rows": 9' in recorded and "Quill" not in recorded and "73191" not in recorded


def test_a_text_that_is_no_number_does_not_become_zero(analyst):
    answer = "It is {{ total | int }}.\n\nOr {{ total | float }}.\n\nIt is {{ total }}."
    turn = analyst.ask(PROMPT, analyze(glue('\\"n/a\\"')), answer, answer)
    assert (turn.text, turn.outdated) == ("It is n/a.", True)


def test_a_label_from_an_earlier_turn_is_withheld_once_that_turn_changes(analyst, batch):
    best = 'b=York; grep -q 10 "$PARAM_DATA" && b=Leeds\n' + glue('\\"$b\\"', "best")
    analyst.ask(PROMPT, analyze(best), "{{ best }}")
    answer = "Leeds, the best, has {{ total }}.\n\nIt is {{ total }}."
    assert "Leeds" in analyst.ask("size of @file:a.txt", analyze(glue(), data="a.txt"), answer).text
    for path, shown in (("a.txt", "Leeds, the best, has 9.\n\nIt is 9."), ("b.txt", "It is 9.")):
        batch(path=path)
        analyst.ask(PROMPT)
        assert analyst.ask("size of @file:a.txt").text == shown
