import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jupyter_agent.runs import hashes
from jupyter_agent.runs.reading import get_run
from jupyter_agent.runs.runtimes.environment import Environment
from support.analyses import GATED, Analyses, N, text_of
from support.people import Typist
from support.services import require, succeeds

DATA = {"name": "data", "type": "file"}
COPY = 'cat "$PARAM_DATA" > output/copy'


@pytest.fixture
def first(study):
    study.write("in.txt", "one")
    return study.node(COPY, DATA, N, values={"data": "in.txt"})


def edit_keeping_size_and_time(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_hit_runs_nothing_and_points_at_the_run_that_made_it(anywhere):
    first = anywhere.node("echo $RANDOM > output/r")
    hit = anywhere.run()
    assert (first["cache_reason"], first["cached"]) == ("it has not run before", False)
    assert (hit["ran"], hit["success"], hit["cached"]) == (False, True, True)
    assert (hit["run_id"], hit["outputs"]) == (first["run_id"], first["outputs"])
    assert anywhere.run(force=True)["run_id"] != first["run_id"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            lambda study: edit_keeping_size_and_time(study.root / "in.txt", "two"),
            "input `data` changed",
        ),
        (lambda study: study.update(data="in.txt", n=2, run=False), "input `n` changed"),
        (
            lambda study: study.write("analysis/scripts/s/lib/x.sh", ""),
            "script file `lib/x.sh` changed",
        ),
        (
            lambda study: (study.root / "analysis/nodes/s/output/copy").unlink(),
            "output `copy` was deleted",
        ),
        (
            lambda study: edit_keeping_size_and_time(
                study.root / "analysis/nodes/s/output/copy", "two"
            ),
            "output `copy` was edited",
        ),
    ],
)
def test_each_change_is_a_miss_with_its_reason_and_known_beforehand(study, first, change, reason):
    change(study)
    assert study.get()["stale_reason"] == reason
    result = study.run()
    assert (result["ran"], result["cache_reason"]) == (True, reason)
    assert (study.get()["stale"], study.run()["cached"]) == (False, True)


def test_what_cannot_change_a_result_is_still_a_hit(study, first):
    (study.root / "in.txt").touch()
    study.call("update_script", script_id="s", name="Renamed")
    study.write("analysis/scripts/s/.ipynb_checkpoints/main.sh", "")
    assert study.update(data="@file:in.txt", n=1)["cached"]
    assert not study.get()["stale"]


def test_earlier_parameters_are_a_hit_and_become_the_latest(study, first):
    study.update(data="in.txt", n=2)
    assert study.update(data="in.txt")["run_id"] == first["run_id"] == study.get()["run_id"]
    assert '"n": 1' in (study.root / "analysis/nodes/s/params.json").read_text()


def test_a_failure_is_never_served(study):
    study.node("exit 3")
    again = study.run()
    assert (again["ran"], again["exit_code"]) == (True, 3)
    assert again["cache_reason"] == "the last run failed"


def test_a_new_package_or_variable_is_a_miss(study, home, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (home / "jupyter-agent.toml").write_text(
        f'[templates.own]\nruntime = "host"\nenvironment = "{tmp_path}/env"\ndefault = true\n'
        'spec = "passing"\n[specs.passing]\npass_variables = ["SEED"]'
    )
    study.project.refresh()
    study.node("echo $SEED")
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    (packages / "new-1.0.dist-info").mkdir()
    assert study.run()["cache_reason"] == "the environment's packages changed"
    monkeypatch.setenv("SEED", "5")
    assert study.run()["log"] == "5\n"


@pytest.mark.slow
def test_a_tag_that_moves_to_another_image_is_a_miss(
    study, docker_engine, tiny_image, python_image
):
    name = f"ja-test:moving-{os.getpid()}"
    study.configure(f'[templates.box]\nruntime = "docker"\nimage = "{name}"\ndefault = true')
    try:
        docker_engine.images.get(tiny_image).tag(name)
        study.node("true")
        docker_engine.images.get(python_image).tag(name)
        assert study.run()["cache_reason"] == "the image changed"
    finally:
        docker_engine.images.remove(name)


def test_a_large_input_is_hashed_once_and_an_edit_is_still_seen(study, monkeypatch):
    monkeypatch.setattr(hashes, "SETTLED_SECONDS", 0)
    read, real = [], hashlib.file_digest
    monkeypatch.setattr(
        hashlib, "file_digest", lambda f, name: read.append(f.name) or real(f, name)
    )
    path = study.write("big", "a" * 2**20)
    study.node("true", DATA, N, values={"data": "big"})
    assert Analyses(study.root).run()["cached"]
    assert study.update(data="big", n=2)["ran"]
    assert read == [str(path)]
    edit_keeping_size_and_time(path, "b" * 2**20)
    assert study.run()["cache_reason"] == "input `data` changed"


def test_a_result_whose_input_changed_under_it_is_not_served_for_the_old_content(study):
    study.write("in.txt", "one")
    study.node(GATED + COPY, DATA, N, values={"data": "in.txt"}, run=False)
    run_id = study.run(timeout_seconds=0)["run_id"]
    study.began()
    study.write("in.txt", "two")
    study.release()
    assert "An input was changed" in study.wait(run_id).warnings[0][0]
    study.write("in.txt", "one")
    assert "changed while it ran" in study.get()["stale_reason"]
    assert text_of(study.run(), "copy") == "one"


def test_a_node_follows_the_latest_output_of_another_by_its_content(study, first):
    study.node(COPY, DATA, name="next", values={"data": first["outputs"][0]["file_id"]})
    assert study.get("next")["request_param"] == {"data": "analysis/nodes/s/output/copy"}
    study.run(force=True)
    assert (study.run("next")["cached"], "warnings" in study.run("next")) == (True, False)
    study.write("in.txt", "two")
    assert "`s`, which is stale: input `data` changed" in study.run("next")["warnings"][0]
    study.run()
    assert study.get("next")["stale_reason"] == "input `data` changed"
    assert text_of(study.run("next")) == "two"
    study.write("analysis/scripts/s/main.sh", "echo half > output/copy; exit 1")
    study.run()
    assert "did not succeed" in study.run("next")["error"]


def test_an_output_replaced_by_a_link_to_elsewhere_is_a_miss(study, first, tmp_path):
    output = Path(first["outputs"][0]["path"])
    output.symlink_to(output.rename(tmp_path / "elsewhere"))
    assert study.run()["cache_reason"] == "output `copy` was edited"


def test_a_notebook_takes_its_own_runs_output_with_or_without_a_person(study, first):
    study.node(COPY, DATA, name="next", values={"data": "analysis/nodes/s/output/copy"}, run=False)
    study.write("other.txt", "another batch's")
    Analyses(study.root).update(data="other.txt")
    assert text_of(study.run("next")) == "one"
    study.ctx = lambda ctx=study.ctx: ctx(person=Typist())
    assert text_of(study.run("next")) == "one"


def test_provenance_and_the_cache_survive_a_move_and_the_loss_of_the_database(
    study, first, tmp_path
):
    shutil.copytree(study.root, tmp_path / "移动 moved", symlinks=True)
    shutil.rmtree(tmp_path / "移动 moved/.jupyter-agent")
    moved = Analyses(tmp_path / "移动 moved")
    run = get_run(moved.project, first["run_id"])
    one = hashlib.sha256(b"one").hexdigest()
    assert [(each.file_id, each.sha256) for each in run.input_files] == [("in.txt", one)]
    assert [each.sha256 for each in run.outputs] == [one]
    assert run.user and run.facts.environment and run.submitted <= run.finished + 0.1
    assert (run.folder(moved.project) / "main.sh").read_text() == COPY
    hit = moved.run()
    assert hit["cached"] and Path(hit["outputs"][0]["path"]).is_relative_to(moved.root)
    assert text_of(moved.run(force=True)) == "one"


@pytest.fixture
def other_name():
    """This very Python, under another of its names."""
    python = Path(sys.executable)
    return str(python.with_name("python3" if python.name == "python" else "python"))


def test_python_under_another_name_is_the_same_environment(study, first, other_name, monkeypatch):
    monkeypatch.setattr(sys, "executable", other_name)
    assert not study.call("get_analysis_node", analysis_node_id="s")["stale"]
    assert study.run()["run_id"] == first["run_id"]


def test_a_run_that_recorded_pythons_other_name_stays_cached(study, monkeypatch):
    with monkeypatch.context() as earlier:
        fingerprints = Environment.fingerprints
        earlier.setattr(Environment, "fingerprints", lambda *given: fingerprints(*given)[1:])
        first = study.node("echo $RANDOM > output/r")
    assert not study.call("get_analysis_node", analysis_node_id="s")["stale"]
    assert study.run()["run_id"] == first["run_id"]


@pytest.mark.parametrize("in_memory", [False, True])
def test_an_input_that_is_changed_through_a_memory_map_is_a_miss(
    request, study, monkeypatch, in_memory
):
    monkeypatch.setattr(hashes, "SETTLED_SECONDS", 0)
    (folder := study.root / "data").mkdir()
    if in_memory:
        require(succeeds("mount", "-t", "tmpfs", "-o", "size=2m", "x", folder), "it needs root")
        request.addfinalizer(lambda: subprocess.run(["umount", "--lazy", folder], check=True))
    array = np.memmap(folder / "big", "uint8", "w+", shape=2**20)
    array[0] = ord("a")
    first = study.node('head -c 1 "$PARAM_DATA" > output/x', DATA, values={"data": "data/big"})
    array[0] = ord("b")
    assert (text_of(first), text_of(study.run())) == ("a", "b")
    assert study.run()["cached"]


def test_an_input_that_is_changed_through_a_memory_map_during_a_run_is_noticed(study):
    array = np.memmap(study.root / "small", "uint8", "w+", shape=1)
    array[0] = 1
    study.node(GATED + COPY, DATA, N, values={"data": "small"}, run=False)
    run_id = study.run(timeout_seconds=0)["run_id"]
    array[0] = 2
    study.release()
    assert study.wait(run_id).not_cacheable == "an input was changed while it ran"


def test_an_empty_folder_is_part_of_an_input(study):
    study.write("in/a/x", "")
    study.node('ls "$PARAM_DATA" > output/names', DATA, values={"data": "in"})
    (study.root / "in/b").mkdir()
    assert study.call("project_status")["stale"][0]["reason"] == "input `data` changed"
    assert text_of(study.run()) == "a\nb\n"
    assert study.run()["cached"]
    (study.root / "in/b").rename(study.root / "in/c")
    assert text_of(study.run()) == "a\nc\n"
    (study.root / "in/c").rmdir()
    assert text_of(study.run()) == "a\n"


def test_a_run_whose_record_notes_no_empty_folders_serves_until_there_is_a_new_one(study):
    (study.root / "in/a").mkdir(parents=True)
    record = Path(study.node("true", DATA, values={"data": "in"})["run_dir"], "run.json")
    released = json.loads(record.read_text())
    del released["facts"]["empty_folders"]
    record.write_text(json.dumps(released))
    assert (study.run()["cached"], study.call("project_status")["stale"]) == (True, [])
    (study.root / "in/b").mkdir()
    assert study.run()["cache_reason"] == "input `data` changed"


def test_many_outputs_are_read_once_and_an_edit_is_still_seen(study, monkeypatch):
    monkeypatch.setattr(hashes, "SETTLED_SECONDS", 0)
    first = study.node("for n in $(seq 100); do echo a > output/$n; done")
    assert study.run()["cached"]
    with monkeypatch.context() as patch:
        patch.setattr(hashes.Hashes, "of", lambda self, path: pytest.fail(f"{path} was read"))
        assert study.run()["cached"]
    edit_keeping_size_and_time(Path(first["run_dir"], "output/57"), "b\n")
    assert study.run()["cache_reason"] == "output `57` was edited"
