"""Replays of turns that read tables: after a change of the reader, a correction, or more rows."""

import shutil
from pathlib import Path

import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.runs import table_inputs
from jupyter_agent.runs.reading import get_run
from jupyter_agent.runs.staleness import Staleness
from support.commands import cli
from support.record_tables import FILES, TURNS, replies
from support.recordings import made, run

RELEASED = Path(__file__).parents[2] / "formats/tables-0.1"
TEN_ROWS = FILES["titled.csv"].replace("a,100\n" * 3, "a,100\n" * 10)


@pytest.fixture
def tables(analyst):
    for name in TURNS:
        (analyst.root / name).write_text(FILES[name])
    return analyst


@pytest.fixture
def released(tables, batch):
    shutil.copytree(RELEASED, tables.root / "analysis/recordings")
    batch()
    return tables


def test_an_answer_of_the_release_stays_current_if_its_results_do(released):
    for name, total in [("clean.csv", 30), ("titled.csv", 300)]:
        turn = released.ask(f"add up @file:{name}")
        assert (turn.text, turn.outdated) == (f"The total is {total}.", False)


def test_an_answer_of_the_release_from_a_misread_table_is_withheld(released):
    turn = released.ask("add up @file:marked.csv")
    assert (made(turn), turn.outdated, "30" in turn.text) == ({"total": "41"}, True, False)


def test_a_closed_range_of_the_release_stops_on_a_longer_table(released):
    (released.root / "titled.csv").write_text(TEN_ROWS)
    with pytest.raises(UserError, match="ends at row 6, but the data goes on to row 13"):
        released.ask("add up @file:titled.csv")


def test_the_range_that_a_preview_reported_follows_a_longer_table(tables, batch):
    tables.ask("add up @file:titled.csv", *replies("titled.csv", {"range": "A3:B6"}, 300))
    batch()
    assert not tables.ask("add up @file:titled.csv").outdated
    (tables.root / "titled.csv").write_text(TEN_ROWS)
    assert made(tables.ask("add up @file:titled.csv")) == {"total": "1000"}


def test_a_range_that_cuts_on_purpose_holds_while_the_table_keeps_its_length(tables, batch):
    tables.ask("add up @file:titled.csv", *replies("titled.csv", {"range": "A3:B5"}, 200))
    batch()
    (tables.root / "titled.csv").write_text(FILES["titled.csv"].replace("100", "7"))
    assert made(tables.ask("add up @file:titled.csv")) == {"total": "14"}
    (tables.root / "titled.csv").write_text(TEN_ROWS)
    with pytest.raises(UserError, match="range does not fit"):
        tables.ask("add up @file:titled.csv")


def test_a_run_is_made_again_by_a_new_reader_or_a_correction(tables, monkeypatch):
    def ask(*replies):
        turn = tables.ask("add up @file:$path", *replies)
        return turn, get_run(tables.conversation.project, turn.trace.runs[0][1])

    def staleness(each):
        return Staleness(tables.conversation.project).reason(each)

    tables.restart(path="clean.csv")
    script, _, answer = replies("clean.csv", {}, 30)
    _, first = ask(script, run("clean", data="@file:$path"), answer)
    assert staleness(first) == ""

    monkeypatch.setattr(table_inputs, "READER_VERSION", table_inputs.READER_VERSION + 1)
    assert "the table reader" in staleness(first)
    turn, second = ask()
    assert (turn.text, second.id == first.id, staleness(second)) == (answer, False, "")

    cli("preview", "clean.csv", "--rename", "Umsatz=units", "--save", "*.csv")
    assert "corrections saved for `data`" in staleness(second)
    turn, third = ask()
    assert (turn.text, third.id == second.id) == (answer, False)

    cli("preview", "clean.csv", "--range", "A2", "--header", "2", "--save")
    tables.conversation.project.configure({"replay": "only"})
    turn, _ = ask()
    assert (made(turn), turn.outdated) == ({"total": "20"}, True)
