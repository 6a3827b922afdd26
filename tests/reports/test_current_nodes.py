"""A status that remembers current nodes must say what a full examination says."""

import os
import shutil

import pytest

from jupyter_agent.reports import current_nodes
from jupyter_agent.runs.staleness import Staleness
from support.reports import BIRDS, COUNT

MEMO = ".jupyter-agent/current-nodes.json"


@pytest.fixture
def examined(monkeypatch):
    """The nodes that were examined in full. Files count as old at once."""
    monkeypatch.setattr(current_nodes, "UNCHANGED_SECONDS", -1)
    monkeypatch.setattr(current_nodes, "is_settled", lambda status: True)
    seen, examine = [], Staleness.examine
    monkeypatch.setattr(
        Staleness, "examine", lambda self, run: seen.append(run.node_id) or examine(self, run)
    )
    return seen


def same_size_and_time(study):
    path = study.root / "data/birds.csv"
    before = path.stat()
    path.write_text(BIRDS.replace("3750", "3751"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def linked_elsewhere(study):
    (study.root / "data/birds.csv").unlink()
    (study.root / "data/birds.csv").symlink_to("sites.csv")


def served_from_the_cache(study):
    study.update("heaviest", data="analysis/nodes/clean/output/rows.csv", top=2)
    study.run("count")
    study.stale()
    study.update("heaviest", data="analysis/nodes/clean/output/rows.csv", top=1)


def asked_for_another_file(study):
    path = study.root / "analysis/nodes/sites/node.json"
    path.write_text(path.read_text().replace("data/sites.csv", "data/birds.csv"))


def other_variables(study):
    settings = study.project.home.path / "jupyter-agent.toml"
    settings.write_text('[specs.default]\nvariables = { A = "1" }')
    study.project.refresh()


CHANGES = {
    "input": same_size_and_time,
    "link": linked_elsewhere,
    "upstream": served_from_the_cache,
    "request": asked_for_another_file,
    "deleted": lambda study: (study.root / "data/sites.csv").unlink(),
    "log": lambda study: study.write("data/sites.csv-wal", "more"),
    "output": lambda study: study.write("analysis/nodes/count/output/n.txt", "9\n"),
    "script": lambda study: study.write("analysis/scripts/count/main.sh", f"{COUNT} # edited"),
    "no script": lambda study: shutil.rmtree(study.root / "analysis/scripts/count"),
    "variables": other_variables,
    "run": lambda study: study.run("sites", force=True),
    "record": lambda study: next(study.root.glob("*/*/sites/runs/*/run.json")).write_text("{"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_noticed(chain, examined, change):
    before = chain.call("project_status")
    examined.clear()
    assert (chain.call("project_status"), examined) == (before, [])

    CHANGES[change](chain)
    after = chain.call("project_status")

    (chain.root / MEMO).unlink()
    assert after == chain.call("project_status") != before


def test_a_folder_is_examined_each_time(study, examined):
    study.write("data/old/a.csv", "a\n")
    study.step("listing", 'ls "$PARAM_DATA" > output/names.txt', "data")
    assert study.stale() == {}
    study.write("data/new/b.csv", "b\n")
    assert study.stale() == {"listing": "input `data` changed"}


def test_a_log_beside_the_target_of_a_link_is_noticed(study, examined):
    study.write("store/shop.db", "rows")
    (study.root / "shop.db").symlink_to("store/shop.db")
    study.step("size", 'wc -c "$PARAM_DATA" > output/size.txt', "shop.db")
    assert study.stale() == {}
    study.write("store/shop.db-wal", "more rows")
    assert study.stale() == {"size": "input `data` changed"}


def test_a_report_on_remembered_nodes_is_judged_as_before(chain, examined):
    chain.report("Mass", "count")
    assert chain.call("project_status") == chain.call("project_status")
    (chain.root / MEMO).write_text("{")
    assert chain.stale("stale_reports") == {}
    chain.write("data/birds.csv", f"{BIRDS}Emperor,23000\n")
    assert chain.stale("stale_reports").keys() == {"mass"}


def test_a_file_that_has_just_changed_is_not_trusted(chain):
    assert chain.stale() == {}
    assert not (chain.root / MEMO).exists()
