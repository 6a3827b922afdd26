import os
import time

import pytest

from jupyter_agent.runs.records import run_ids
from support.analyses import N
from support.commands import cli

CODE = 'head -c 100000 /dev/zero > output/o; [ "$PARAM_N" -gt 0 ]'


def runs_of(study, *values):
    study.node(CODE, N, run=False)
    return [study.update(n=n)["run_id"] for n in values]


def age(study):
    then = time.time() - 3 * 86400
    for path in study.root.glob("analysis/nodes/*/runs/*/run.json"):
        os.utime(path, (then, then))


def kept(study):
    return run_ids(study.project, "s")[::-1]


def test_todays_runs_stay_and_earlier_ones_are_kept_within_the_count(study):
    study.project.configure({"keep_runs": 2})
    ids = runs_of(study, 1, 2, 3)
    assert kept(study) == ids
    age(study)
    newest = study.update(n=4)["run_id"]
    assert kept(study) == [ids[-1], newest]
    assert {path.name for path in study.root.glob(".jupyter-agent/runs/*")} == set(kept(study))


def test_the_size_limit_spares_the_last_good_run(study):
    study.project.configure({"keep_size": "150kB"})
    ids = runs_of(study, 1, 2, -1)
    age(study)
    newest = study.update(n=-2)["run_id"]
    assert kept(study) == [ids[1], newest]


@pytest.mark.slow
def test_a_run_that_a_node_or_a_report_uses_is_kept_even_by_clean(study):
    study.project.configure({"keep_runs": 1})
    ids = runs_of(study, 1, 2, 3, 4)
    output = "analysis/nodes/s/runs/{}/output/o".format
    study.node("true", {"name": "f", "type": "file"}, name="user", values={"f": output(ids[0])})
    study.write("analysis/reports/r/output.md", f"![]({output(ids[1])})")
    age(study)
    newest = study.update(n=5)["run_id"]
    assert kept(study) == [*ids[:2], newest]
    assert cli("clean").stdout.startswith("Removed 0 runs")


@pytest.mark.slow
def test_clean_frees_earlier_runs_unless_it_is_a_dry_run_or_readonly(study):
    ids = runs_of(study, 1, 2, 3, -1)
    assert "Would remove 2 runs" in cli("clean", "--dry-run").stdout
    refused = cli("clean", JUPYTER_AGENT_MODE="readonly")
    assert (refused.returncode, kept(study)) == (1, ids)
    assert cli("clean", "--cached").stdout.startswith("Removed 2 runs, 20")
    assert kept(study) == ids[2:]
    assert not (study.root / "analysis/nodes/s/cached").exists()
    assert study.update(n=3)["cached"]
