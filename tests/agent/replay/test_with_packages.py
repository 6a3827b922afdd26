"""A turn whose script asked for packages, replayed here and in a clone."""

import pytest

from jupyter_agent.errors import Denied
from jupyter_agent.notebook.freezing import cells_of
from jupyter_agent.testing import Call
from support.people import Typist
from support.recordings import made, run

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("bubblewrap")]

CODE = "import ja_stats\nprint(ja_stats.VERSION, file=open('output/version.txt', 'w'))\n"
SCRIPT = {"name": "s", "script_type": "python", "content": CODE}
WITH = Call("create_script", **SCRIPT, packages=["ja-stats"])
WAYS = {
    "create_script": (WITH, run("s")),
    # The lock is then made by the call that runs it, after that has been approved.
    "analyze": (Call("analyze", name="s", code=CODE, packages=["ja-stats"]),),
}


@pytest.mark.parametrize("way", WAYS)
def test_one_approval_serves_replays_and_a_clone_gets_the_same_versions(
    analyst, elsewhere, index, monkeypatch, way
):
    monkeypatch.delenv("JUPYTER_AGENT_ALLOW")
    analyst.restart()
    person = Typist(*"y" * len(WAYS[way]))
    live = analyst.ask("which version?", *WAYS[way], "Done.", person=person)
    assert made(live) == {"version": "2.0"}
    [recording] = analyst.root.glob("analysis/recordings/*.json")
    assert '"network"' not in recording.read_text().replace('"network": false', "")

    assert "--with ja-stats" in cells_of(live.work).cells[0].partition("\n")[0]

    analyst.restart()
    assert analyst.ask("which version?", person=Typist()).replayed

    index.add("ja-stats", "3.0")
    elsewhere()
    (analyst.root / "analysis/scripts").rename(analyst.root / "elsewhere")
    replayed = analyst.ask("which version?")
    assert made(replayed) == {"version": "2.0"} and not replayed.outdated


def test_the_grant_recorded_does_not_cover_a_lock_that_was_edited(
    analyst, elsewhere, index, monkeypatch
):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "write,analysis_node,network")
    analyst.ask("which version?", WITH, run("s"), "Done.")
    elsewhere()
    lock = analyst.root / "analysis/scripts/s/packages.lock.json"
    lock.write_text(lock.read_text().replace('"2.0"', '"1.0"'))
    index.asked.clear()
    with pytest.raises(Denied, match="`network`"):
        analyst.ask("which version?")
    assert not index.asked
