"""Replayed calls pass the gate."""

import pytest

from jupyter_agent.errors import Denied, NobodyToAsk
from jupyter_agent.testing import Call
from support.people import Typist
from support.recordings import made, total

PROMPT = "add up @file:$path"


@pytest.fixture
def approved(analyst, monkeypatch):
    """A turn whose every call a person approved, with no grant."""
    monkeypatch.delenv("JUPYTER_AGENT_ALLOW")
    analyst.ask(
        PROMPT,
        Call("create_dataset", name="raw"),
        Call("add_file_to_dataset", dataset_id="raw", path=str(analyst.root / "a.txt")),
        *total(),
        person=Typist(*"yyyy"),
    )
    monkeypatch.setenv("JUPYTER_AGENT_REPLAY", "only")


def test_approved_work_is_not_asked_again_but_only_in_a_replay(
    analyst, approved, home, monkeypatch
):
    analyst.restart(path="b.txt")
    assert made(analyst.ask(PROMPT)) == {"total": "700"}
    notes = "".join(path.read_text() for path in (home / "approvals").iterdir())
    assert "create_script_analysis" in notes and ".txt" not in notes

    monkeypatch.setenv("JUPYTER_AGENT_REPLAY", "auto")
    with pytest.raises(NobodyToAsk):
        analyst.ask("once more", total()[1])


def test_a_clone_needs_a_person_once_or_the_grant(analyst, approved, elsewhere, monkeypatch):
    elsewhere()
    monkeypatch.delenv("JUPYTER_AGENT_ALLOW")
    with pytest.raises(NobodyToAsk, match="JUPYTER_AGENT_ALLOW=recorded"):
        analyst.ask(PROMPT)
    with pytest.raises(Denied):
        analyst.ask(PROMPT, person=Typist("y", "n"))
    assert not (analyst.root / "analysis/nodes/total/runs").exists()
    assert made(analyst.ask(PROMPT, person=Typist("y"))) == {"total": "60"}
    assert analyst.ask(PROMPT).text == "The total is 60."


def test_the_grant_covers_nothing_new_and_yields_to_the_mode(analyst, batch, monkeypatch):
    analyst.ask(PROMPT, *total())
    batch()
    monkeypatch.setenv("JUPYTER_AGENT_REPLAY", "auto")
    with pytest.raises(NobodyToAsk):
        analyst.ask("once more", total()[1])
    monkeypatch.setenv("JUPYTER_AGENT_MODE", "readonly")
    with pytest.raises(Denied, match="readonly"):
        analyst.ask(PROMPT)
