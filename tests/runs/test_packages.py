"""Packages on approval, from a real index on loopback, with the real uv."""

import contextlib
import importlib.metadata
import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.project.packages import LOCK_FILE, lock_in, with_packages
from jupyter_agent.tools.actions.typed import run_cell
from jupyter_agent.tools.dispatcher import call_tool
from support.analyses import Analyses, text_of
from support.index import Index
from support.people import Typist
from support.reports import command, entries

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("bubblewrap")]

VERSIONS = "import ja_stats, ja_base\nprint(ja_stats.VERSION, ja_base.VERSION)\n"


def script(packages=("ja-stats",), name="s", code=VERSIONS, kind="python"):
    return {"name": name, "script_type": kind, "content": code, "packages": list(packages)}


def create(study, *arguments, **named):
    return study.call("create_script", **script(*arguments, **named))


def run(study, name="s"):
    return study.call("create_script_analysis", script_id=name)


def lock_path(study, name="s"):
    return study.root / "analysis/scripts" / name / LOCK_FILE


def asked(study, tool, arguments, answer="y"):
    """The request that the person saw, and the result."""
    person = Typist(answer)
    outcome = call_tool(study.ctx(confirmed=False, person=person), tool, arguments)
    return person.requests[0], outcome.result


def nothing_is_left(study, home):
    return not [*study.root.glob("analysis/*/*"), *home.glob("packages/layers/*")] and not [
        *home.glob("packages/.*")
    ]


@pytest.mark.parametrize("runtime", ["host", "docker"])
def test_a_run_imports_from_a_layer_that_it_cannot_change(study, index, request, runtime):
    study.on(request, runtime, "python_image")
    code = f"""{VERSIONS}
import os, socket, subprocess, urllib.request
subprocess.run(["ja-stats"], check=True)
print("compiled" if os.path.exists(ja_stats.__cached__) else "not compiled")
for attempt in (
    lambda: open(os.path.dirname(ja_stats.__file__) + "/new.py", "w"),
    lambda: urllib.request.urlopen({index.url!r} + "/ja-stats/"),
):
    try:
        attempt()
    except OSError:
        print("refused")
"""
    made = create(study, code=code)
    assert made["locked_packages"] == ["ja-base==1.0", "ja-stats==2.0"]
    assert run(study)["log"].split("\n")[:5] == ["2.0 1.0", "2.0", "compiled", "refused", "refused"]
    with pytest.raises(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("ja-stats")
    assert "ja_stats" in study.node("import ja_stats", name="other", kind="python")["error"]


def test_without_isolation_even_the_install_says_so(study, index, no_bubblewrap):
    request, _ = asked(study, "create_script", script())
    assert request.operations == ["write", "network", "unisolated"]
    assert run(study)["log"] == "2.0 1.0\n"


def test_a_job_on_a_cluster_finds_the_layer(study, index, slurm):
    study.configure(f'[specs.far]\nslurm = {{ partition = "{slurm}" }}')
    run_cell(study.ctx(), "s", VERSIONS, packages=["ja-stats"], run=False)
    result = study.call("create_script_analysis", script_id="s", spec="far")
    assert result["log"] == "2.0 1.0\n" and result["container_instance_id"].isdigit()


def test_two_installs_at_once_make_one_layer(study, index, home):
    both = threading.Barrier(2)
    with ThreadPoolExecutor() as pool:

        def install(name):
            own = Analyses(study.root)
            both.wait()
            return create(own, name=name)

        assert all(each.get("locked_packages") for each in pool.map(install, "st"))
    assert len([*home.glob("packages/layers/*"), *home.glob("packages/.*")]) == 1


def test_only_the_first_install_needs_the_network(study, index, home):
    request, _ = asked(study, "create_script", script(), "n")
    assert request.operations == ["write", "network"]
    assert ("Packages", "ja-stats") in [(e.title, e.text.split("\n")[0]) for e in request.previews]
    assert not index.asked and nothing_is_left(study, home)

    asked(study, "create_script", script())
    index.asked.clear()
    request, result = asked(study, "create_script_analysis", {"script_id": "s"})
    assert "network" not in request.operations and "without network" in request.isolation
    assert "ja-base==1.0, ja-stats==2.0" in "".join(each.text for each in request.previews)
    assert result["log"] == "2.0 1.0\n"
    request, _ = asked(study, "create_script", script(["JA_Stats"], "second"))
    assert request.operations == ["write"] and not index.asked
    assert lock_path(study, "second").read_text() == lock_path(study).read_text()


def test_the_lock_fixes_the_versions_and_holds_no_address(study, index, home, monkeypatch):
    index.login = "ana:hunter2222"
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    create(study)
    first, text = run(study), lock_path(study).read_text()
    assert not any(each in text for each in ("127.0.0.1", "hunter", "http", str(home)))
    assert all(pin["sha256"] for pin in json.loads(text)["pins"])

    index.add("ja-stats", "3.0", "ja-base")
    index.add("ja-base", "1.1")
    shutil.rmtree(home / "packages")
    assert study.run(force=True)["log"] == first["log"] == "2.0 1.0\n"
    changed = study.call("update_script", script_id="s", packages=["ja-stats>=3"])
    assert changed["changed"] == ["packages"] and study.get()["stale"]
    again = study.run()
    assert again["log"] == "3.0 1.0\n" and LOCK_FILE in again["cache_reason"]
    assert study.call("get_script", script_id="s")["packages"] == ["ja-stats>=3"]
    study.call("update_script", script_id="s", packages=[])
    assert not lock_path(study).exists() and not study.run()["success"]


def test_a_wheel_that_is_not_the_locked_one_is_refused(study, index, home):
    create(study)
    shutil.rmtree(home / "packages")
    shutil.rmtree(os.environ["UV_CACHE_DIR"])
    index.add("ja-base", "1.0", code="print('swapped')")
    result = run(study)
    assert "not the one that was locked" in result["hint"]
    assert not [*home.glob("packages/layers/*"), *study.root.glob("analysis/nodes/*")]


def test_the_templates_own_versions_are_used_where_they_fit(study, index, home):
    own = importlib.metadata.version("click")
    index.add("click", own)
    index.add("click", "999", code="")
    index.add("ja-cli", "1.0", "click")
    index.add("ja-cli", "2.0", "click>=999")
    code = "import click, ja_cli; print(ja_cli.VERSION, getattr(click, 'VERSION', 'own'))"
    assert create(study, ["ja-cli"], code=code)["locked_packages"][0] == f"click=={own}"
    assert run(study)["log"] == "1.0 own\n" and not [*home.glob("packages/layers/*/click")]
    study.call("update_script", script_id="s", packages=["ja-cli>=2"])
    assert study.run()["log"] == "2.0 999\n"


@pytest.mark.parametrize(
    ("packages", "said"),
    [
        (["ja-stats", "ja-stast"], "The package index has no package `ja-stast`."),
        (["ja-stats>9"], "no wheels that fit"),
        (["ja-source"], "no wheels that fit"),
    ],
)
def test_a_package_that_cannot_be_had_leaves_nothing(study, index, home, packages, said):
    index.files["ja_source-1.0.tar.gz"] = b"never fetched"
    assert said in create(study, packages)["error"]
    assert nothing_is_left(study, home) and not any("tar.gz" in each for each in index.asked)


def test_an_index_that_refuses_or_is_gone_is_named_without_its_password(
    study, index, home, monkeypatch
):
    index.login = "ana:wrong-one"
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/t0ken")
    index.login = "ana:right-one"
    refused = create(study)
    index.close()
    gone = create(study)
    assert "401" in refused["error"] and "could not be installed" in gone["error"]
    for result in (refused, gone):
        assert "127.0.0.1" in result["error"] and "index that pip or uv is set to" in result["hint"]
        assert "wrong-one" not in str(result) and "t0ken" not in str(result)
    assert nothing_is_left(study, home)


def test_an_interrupted_install_leaves_nothing_and_can_be_done_again(study, index, home):
    released, main = threading.Event(), threading.main_thread().ident

    def interrupt():
        if any(home.glob("packages/.*/layer")):
            index.before_download = lambda: released.wait(30)
            signal.pthread_kill(main, signal.SIGINT)
            released.wait(30)

    index.before_download = interrupt
    with pytest.raises(KeyboardInterrupt):
        create(study)
    released.set()
    assert nothing_is_left(study, home)
    create(study)
    assert run(study)["log"] == "2.0 1.0\n"


@pytest.mark.parametrize("way", ["pip.conf", "find-links", "uv.toml", "uv's variable"])
def test_the_index_is_the_users_and_never_the_projects(study, index, tmp_path, monkeypatch, way):
    nowhere = (tmp_path / "nowhere").as_uri()
    study.write("uv.toml", f'no-index = true\nfind-links = ["{nowhere}"]')
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    (tmp_path / "uv").mkdir()
    # Whatever else goes wrong, no test reaches the public index.
    own = index.url if way == "uv.toml" else nowhere
    (tmp_path / "uv/uv.toml").write_text(f'[[index]]\nurl = "{own}"\ndefault = true')
    if way == "pip.conf":
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {index.url}")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    elif way == "find-links":
        for name, content in index.files.items():
            (tmp_path / name).write_bytes(content)
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path / 'gone'} {tmp_path}")
    elif way == "uv's variable":
        monkeypatch.setenv("PIP_INDEX_URL", nowhere)
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    assert create(study).get("locked_packages") == ["ja-base==1.0", "ja-stats==2.0"]


def test_an_extra_index_with_other_versions_does_not_hide_the_main_one(study, index, monkeypatch):
    with contextlib.closing(Index()) as extra:
        extra.add("ja-stats", "0.5")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", extra.url)
        assert "ja-stats==2.0" in create(study, ["ja-stats>=1"])["locked_packages"]


def test_a_cell_is_offered_the_package_that_it_lacks_and_then_keeps_its_lock(study, index, home):
    def cell(*packages, **options):
        return run_cell(study.ctx(), "s", VERSIONS, packages=packages, **options).result

    assert "no package `ja-stast`" in cell("ja-stast")["error"] and nothing_is_left(study, home)
    lacking = cell()
    assert "`--with ja_stats`" in lacking["hint"] and "pip install" not in lacking["hint"]
    cell("ja_stats", run=False)
    assert study.run()["log"] == "2.0 1.0\n" and not study.get()["stale"]
    index.asked.clear()
    assert cell("ja_stats")["cached"] and not index.asked
    assert "no package `ja-stast`" in cell("ja-stats", "ja-stast")["error"]
    assert cell("ja_stats")["cached"]
    assert not cell()["success"] and not lock_path(study).exists()


@pytest.mark.parametrize("linked", [True, False])
def test_a_helper_of_ones_own_is_not_taken_for_a_package(study, linked):
    study.write("lib/helpers.py", "")
    study.script("import lib.helpers", kind="python")
    if linked:
        (study.root / "analysis/scripts/s/lib").symlink_to(study.root / "lib")
    result = run(study)
    assert result["error"].startswith("The run cannot import `lib`")
    assert ("is a link" if linked else "Copy the project's lib into") in result["hint"]
    assert ("left out: lib." in str(result.get("warnings"))) == linked


def test_an_archive_has_the_lock_and_runs_again_with_it(study, index, home, monkeypatch):
    create(study, code="import ja_stats; open('output/v.txt', 'w').write(ja_stats.VERSION)")
    run(study)
    command("export", "s", "-o", "out.zip")
    assert entries("out.zip")[f"scripts/s/{LOCK_FILE}"] == lock_path(study).read_bytes()
    index.add("ja-stats", "3.0")
    shutil.rmtree(home / "packages")
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "analysis_node")
    assert "`network`" in command("verify", "out.zip", "--rerun", exits=1)
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "analysis_node,network")
    assert "identical" in command("verify", "out.zip", "--rerun")


def test_a_workflow_installs_what_its_steps_need(study, index, home):
    create(study, code="import ja_stats; open('output/v', 'w').write(ja_stats.VERSION)")
    shutil.rmtree(home / "packages")
    study.call("save_workflow", name="w", steps=[{"id": "a", "script_id": "s"}])
    request, result = asked(study, "run_workflow", {"workflow_id": "w"})
    assert "network" in request.operations and text_of(result) == "2.0"


@pytest.mark.parametrize(
    "requirement",
    [
        "",
        "a @ https://ana:hunter2222@example.test/a.whl",
        "git+https://example.test/a",
        "./a",
        "a-1.0-py3-none-any.whl",
        "-e .",
        "--index-url=x",
        "a\n--no-binary :all:",
        "a; os_name == 'posix'",
        "a===any",
    ],
)
def test_requirements_are_names_and_versions_only(requirement):
    with pytest.raises(UserError, match="a package is a name") as refused:
        with_packages({}, [requirement])
    assert "hunter" not in str(refused.value)


def test_a_module_of_pythons_own_is_not_fetched_from_a_stranger():
    with pytest.raises(UserError, match="`statistics` comes with Python"):
        with_packages({}, ["scipy", "statistics"])


def test_requirements_are_read_as_people_type_them():
    files = with_packages({}, ["SciPy, Ruamel.YAML >= 0.1, <2", "dask[array,dataframe]", "scipy"])
    assert lock_in(files).requirements == ["dask[array,dataframe]", "ruamel-yaml<2,>=0.1", "scipy"]


@pytest.mark.parametrize(
    "change",
    [{"name": "a @ file:///a"}, {"version": "1\n-e ."}, {"only_if": "a --hash"}, {"sha256": []}],
)
def test_a_lock_from_a_clone_can_hold_nothing_else(change):
    pin = {"name": "a", "version": "1", "sha256": ["0" * 64]}
    lock = {"requirements": ["a"], "resolved_for": ["a"], "pins": [pin]}
    assert lock_in({LOCK_FILE: json.dumps(lock)}).is_resolved
    with pytest.raises(UserError, match="has a mistake"):
        lock_in({LOCK_FILE: json.dumps(lock | {"pins": [pin | change]})})
