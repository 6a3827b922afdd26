import dataclasses
import json
import os
import time

import pytest

from jupyter_agent.tools.dispatcher import call_tool
from support.reports import BIRDS, COUNT

KEY = "sk-ant-api03-" + "a1B2c3D4" * 5


def test_the_context_has_each_items_results_parameters_and_environment(chain, root):
    document = "printf '# Found\\n\\n![Mass](plot.png)\\n' > output/output.md; : > output/plot.png"
    chain.node(document, name="notes")
    extra = [
        {"name": "Raw", "file_id": "@file:data/sites.csv"},
        {"name": "Aim", "content": "Weigh {{ 6 * 7 }} birds."},
    ]
    assert chain.report("Mass", "@analysis_node:heaviest", "notes", items=extra) == "mass"
    context = chain.context("@report:mass")
    for expected in (
        f"Output file: {root}/analysis/reports/mass/output.md",
        "Source type: analysis_node `heaviest`",
        "Gentoo,5076",
        "1 row: species (text), mass (integer)",
        "top: 1",
        "data: clean/rows.csv",
        "template host",
        "ranked them",
        "# Found",
        "![Mass](../../nodes/notes/output/plot.png)",
        "Dream",
        "Weigh {{ 6 * 7 }} birds.",
    ):
        assert expected in context
    assert "**" not in context


def test_items_that_failed_never_ran_are_stale_or_are_gone_are_marked(chain, root):
    chain.node("echo 1 > output/half.txt; exit 3", name="broken")
    chain.node("true", name="idle", run=False)
    chain.report(
        "Mass", "broken", "idle", "count", items=[{"name": "F", "file_id": "data/sites.csv"}]
    )
    chain.write("data/birds.csv", "species,mass\n")
    (root / "data/sites.csv").unlink()
    broken, idle, count, gone = chain.context().split("\n## ")[1:]
    assert "**FAILED**" in broken and "half.txt" not in broken
    assert "**NEVER RAN**" in idle
    assert "**STALE**: it takes an output of `heaviest`" in count
    assert "**MISSING**" in gone


@pytest.mark.parametrize(
    ("item", "error"),
    [
        ({"name": "a"}, "exactly one"),
        ({"name": "a", "content": "x", "file_id": "y"}, "exactly one"),
        ({"name": "a", "analysis_node_id": "none"}, "no node `none`"),
        ({"name": "a", "workflow_id": "none"}, "no workflow `none`"),
        ({"name": "a", "file_id": "none.csv"}, "no file"),
        ({"name": "a", "file_id": "../out.csv"}, "outside"),
        ({"name": "a", "file_id": "."}, "folder"),
    ],
)
def test_a_wrong_item_saves_nothing(study, root, item, error):
    assert error in study.call("save_report", title="Mass", items=[item])["error"]
    assert not (root / "analysis/reports").exists()


def test_saving_again_keeps_the_id_and_the_text(study, root):
    items = [{"name": "Aim", "content": "Weigh."}]
    study.report("Mass", items=items)
    study.text("Written.")
    again = study.call("save_report", title="Weight", items=items, report_id="mass")
    assert again["report_id"] == "mass" and study.context().startswith("# Weight")
    assert (root / "analysis/reports/mass/output.md").read_text() == "Written."
    study.call("save_report", title="", items=items, report_id="mass")
    assert study.context().startswith("# Weight")
    assert "needs a title" in study.call("save_report", title=" ", items=items)["error"]
    assert study.report("Mass", items=items) == "mass-2"
    assert "Did you mean" in study.call("get_report_context", report_id="mas")["hint"]


def test_a_long_item_leaves_room_for_the_last(study):
    study.node("for n in $(seq 40); do seq 100000 103000 > output/$n.txt; done", name="long")
    study.node("echo the last word > output/end.txt", name="short")
    study.report("Mass", *["long"] * 6, "short")
    result = study.call("get_report_context", report_id="mass")
    assert "the last word" in result["context"] and "truncated" not in result
    assert "The rest is in" in result["context"]


@pytest.mark.parametrize("share", ["schema", "sample"])
def test_data_reaches_the_model_only_if_shared_and_a_key_never(study, share):
    study.write("d.csv", f"species,mass\nMARKER,71234\n{KEY},2\n")
    study.write("headless.csv", "71234,8.5\n71235,9.5\n")
    copy = 'for to in t.csv output.md n.txt; do tee output/$to < "$PARAM_DATA"; done'
    study.step("copy", copy, "d.csv", {"name": "word", "default": "MARKER"})
    study.node('cat <<< "ValueError: MARKER"; exit 1', name="broken")
    files = [{"name": "File", "file_id": each} for each in ("d.csv", "headless.csv")]
    study.report("Mass", "copy", "broken", items=[*files, {"name": "Note", "content": "MARKER"}])
    study.write("d.csv", f"species,mass\nMARKER,71234\n{KEY},3\n")
    study.project.configure({"share": share})

    def shared(tool, **arguments):
        return json.dumps(call_tool(study.ctx(), tool, arguments).shared)

    context = shared("get_report_context", report_id="mass")
    assert "species (text)" in context and "STALE" in context
    assert ("MARKER" in context) == ("71234" in context) == (share == "sample")
    assert KEY not in context
    status = shared("project_status")
    assert "input `data` changed" in status and "MARKER" not in status and "withheld" not in status
    # Which numbers are found is data too.
    path = "analysis/reports/mass/output.md"
    written = shared("write_file", path=path, content="It is 71234, or 81234.")
    assert ("81234" in written) == (share == "sample") and "is stale" in written


def test_writing_the_text_checks_its_numbers(chain):
    chain.report("Mass", "heaviest", items=[{"name": "Aim", "content": "Weigh those of 2024."}])
    good = "In 2024 the heaviest of 3 birds weighed 5,076 g, or about 5,100 g."
    assert "warnings" not in chain.text(good)
    [warning] = chain.text(f"{good} That is 35.4% more.")["warnings"]
    assert "holds: 35.4%." in warning
    path = "analysis/reports/mass/output.md"
    assert "6,076" in chain.call("edit_file", path=path, old="5,076", new="6,076")["warnings"][0]


def test_a_text_is_outdated_by_new_results_until_it_is_written_again(chain, root):
    chain.report("Mass", "heaviest")
    chain.text("It weighed 5,076 g.")
    chain.run("heaviest", force=True)
    assert chain.stale("outdated_reports") == {}

    def weigh(mass):
        chain.write("data/birds.csv", f"{BIRDS}Emperor,{mass}\n")
        chain.run("clean")
        chain.run("heaviest")
        assert chain.stale("stale_reports") == {}
        assert "`Heaviest` changed after it was written" in chain.stale("outdated_reports")["mass"]

    weigh(23000)
    assert "Its text is outdated" in chain.context()
    chain.text("It weighed 23,000 g.")
    assert chain.stale("outdated_reports") == {}
    weigh(24000)
    by_hand = chain.write("analysis/reports/mass/output.md", "It weighed 24,000 g.")
    os.utime(by_hand, (time.time() + 1,) * 2)
    assert chain.stale("outdated_reports") == {}


def test_a_figure_that_only_the_text_shows_counts_too(chain):
    chain.report("Mass", "sites")
    chain.text("![Mass](../../nodes/heaviest/output/plot.png)\n\n```\n![x](none.png)\n```")
    assert chain.stale("stale_reports") == {}
    chain.write("analysis/scripts/clean/main.sh", COUNT)
    assert "heaviest/plot.png" in chain.stale("stale_reports")["mass"]


def test_a_replayed_text_stays_outdated(chain):
    chain.report("Mass", "heaviest")
    chain.text("It weighed 5,076 g.")
    chain.update("heaviest", data="analysis/nodes/clean/output/rows.csv", top=2)
    replay = dataclasses.replace(chain.ctx(), way_in="replay")
    assert call_tool(
        replay,
        "write_file",
        {"path": "analysis/reports/mass/output.md", "content": "It weighed 5,076 g."},
    ).ok
    assert chain.stale("outdated_reports").keys() == {"mass"}


def test_of_an_input_table_only_the_size_that_the_run_saw_counts(study):
    study.write("d.csv", "mass\n" + "3750\n" * 17)
    study.node("echo done", {"name": "data", "type": "table", "default": "d.csv"})
    study.report("Mass", "s")
    study.write("d.csv", "mass\n" + "3750\n" * 29)
    stale, numbers = study.text("Of 17 birds, or 29, one weighed 3750 g.")["warnings"]
    assert "is stale" in stale and "holds: 29; 3750." in numbers
