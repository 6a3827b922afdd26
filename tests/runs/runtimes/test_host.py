import os
import shutil
import signal
import subprocess
import sys
import venv

import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes.control import Control
from jupyter_agent.runs.runtimes.installing import (
    how_to_install_interpreter,
    how_to_install_package,
)
from support.files import put
from support.launches import alive, make_bench, unique_sleep
from support.services import require
from support.waiting import eventually


@pytest.fixture
def bench(request, tmp_path):
    return make_bench(request, tmp_path, "host")


def make_venv(prefix):
    venv.create(prefix, symlinks=True)
    return next(prefix.glob("lib/*/site-packages"))


def test_the_kernels_packages_import(bench):
    assert bench.output('"$PYTHON" -c "import pandas, jupyter_agent, sys; print(sys.prefix)"') == (
        f"{sys.prefix}\n"
    )


def test_a_run_whose_wrapper_was_killed_is_lost_and_leaves_no_process(bench):
    sleep = unique_sleep()
    launch = bench.start(f"{sleep}; :")
    eventually(lambda: alive(sleep))
    os.kill(int(Control(launch).started.read_text().split()[0]), signal.SIGKILL)
    assert bench.wait(launch).cause == "lost"
    eventually(lambda: not alive(sleep))


def test_a_run_approved_as_isolated_never_runs_without(bench, no_bubblewrap):
    probe = bench.runtime.probe(bench.target())
    assert (probe.usable, probe.isolated) == (True, False)
    assert "No permissions" in probe.reason
    with pytest.raises(UserError, match="approved as isolated"):
        bench.start("touch output/ran")
    assert not list(bench.project.rglob("ran"))


@pytest.mark.parametrize(
    ("system", "reason"), [("darwin", "only Linux"), ("linux", "not installed")]
)
def test_it_runs_where_there_is_no_bubblewrap(bench, monkeypatch, system, reason):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys, "platform", system)
    assert reason in bench.runtime.probe(bench.target()).reason
    monkeypatch.setattr(sys, "platform", "linux")
    assert bench.output("echo ran", unisolated=True) == "ran\n"


def test_a_specs_variables_do_not_reach_the_launcher(bench):
    spec = {"variables": {"FROM_SPEC": "yes"}}
    assert bench.output("grep -c FROM_SPEC /proc/1/environ /proc/1/cmdline -h; :", spec=spec) == (
        "0\n0\n"
    )


def test_a_virtual_environment_inside_the_project_with_an_editable_package(bench):
    packages = make_venv(bench.project / ".venv")
    (bench.project / "mylab").mkdir()
    (bench.project / "mylab/__init__.py").write_text("ANSWER = 1")
    (bench.project / "data.csv").write_text("x")
    (packages / "mylab.pth").write_text(f"{bench.project}\n")
    template = {"environment": str(bench.project / ".venv")}
    script = f"python -c 'import mylab; print(mylab.ANSWER)'; ls -A '{bench.project}'"
    assert bench.output(script, template=template).split() == ["1", ".venv", "mylab", "runs"]

    target = bench.target(template)
    identities = [bench.runtime.identity(target)]
    (packages / "__pycache__").mkdir()
    assert bench.runtime.identity(target) == identities[0]
    (packages / "scipy-1.0.dist-info").mkdir()
    identities.append(bench.runtime.identity(target))
    (packages / "scipy-1.0.dist-info").rename(packages / "scipy-1.1.dist-info")
    identities.append(bench.runtime.identity(target))
    os.utime(bench.project / "mylab/__init__.py", (1, 1))
    identities.append(bench.runtime.identity(target))
    assert len(set(identities)) == 4


@pytest.mark.slow
def test_an_r_package_is_part_of_the_identity_and_can_be_loaded(
    bench, rscript, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    ask = [rscript, "-e", 'cat(path.expand(Sys.getenv("R_LIBS_USER")))']
    library = tmp_path / subprocess.check_output(ask, text=True)
    library.mkdir(parents=True)
    before = bench.runtime.identity(bench.target())
    (library / "mine").mkdir()
    (library / "mine/DESCRIPTION").write_text("Package: mine\n")
    assert bench.runtime.identity(bench.target()) != before
    assert bench.output("Rscript -e 'cat(.libPaths()[1])'") == str(library)


@pytest.mark.slow
def test_a_conda_environment_is_found_by_name_and_activated(bench, quarto, tmp_path, monkeypatch):
    prefix = bench.target().kernel.programs[-1].parents[1]
    require((prefix / "conda-meta").exists(), "this Quarto is not from conda")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".conda").mkdir()
    (tmp_path / ".conda/environments.txt").write_text(f"{prefix}\n")
    for template in ({"environment": prefix.name}, {}):
        assert "quarto" in bench.runtime.interpreters(bench.target(template))
        log = bench.output("echo $CONDA_PREFIX; quarto pandoc --version", template=template)
        assert log.startswith(f"{prefix}\npandoc ")
    hint = how_to_install_interpreter(bench.target({"environment": prefix.name}), "Rscript")
    assert f"`conda install -p {prefix} -c conda-forge r-base`" in hint


def test_a_folder_that_is_no_environment_is_refused(bench, tmp_path):
    target = bench.target({"environment": str(tmp_path)})
    assert "no such conda or virtual environment" in bench.runtime.probe(target).reason
    with pytest.raises(UserError, match="no such conda"):
        bench.start(":", template={"environment": str(tmp_path)})


def test_an_environment_that_came_with_the_project_shows_nothing_outside_it(bench, tmp_path):
    outside = tmp_path / "outside"
    (outside / "bin").mkdir(parents=True)
    for name in ("bin/python", "__init__.py"):
        (outside / name).touch()
    prefix = bench.project / "env"
    packages = make_venv(prefix)
    (prefix / "bin/python").unlink()
    (prefix / "bin/python").symlink_to(outside / "bin/python")
    (packages / "path.pth").write_text(f"{tmp_path}\n")
    (packages / "__editable___a_finder.py").write_text(f"MAPPING = {{'a': '{outside}'}}\n")
    bench.output(f"[ ! -e {outside} ]", template={"environment": str(prefix)})


def test_hints_name_the_template_and_the_command(bench):
    assert how_to_install_package(bench.target(), "python", "sklearn.svm") == (
        f"Install it for template `test` with `{sys.executable} -m pip install scikit-learn`."
    )
    image = bench.target({"runtime": "docker", "image": "lab/r:4"})
    assert '`FROM lab/r:4` and `RUN Rscript -e \'install.packages("lme4"' in (
        how_to_install_package(image, "r", "lme4")
    )
    assert "apt-get install -y r-base-core" in how_to_install_interpreter(image, "Rscript")


def test_a_loaded_modules_packages_and_libraries_are_found(bench, tmp_path, monkeypatch):
    packages, checkout = tmp_path / "apps/site-packages", tmp_path / "checkout"
    put(packages / "installed.py", "")
    put(checkout / "mylab/__init__.py", "")
    put(checkout / "data.csv", "")
    put(tmp_path / "apps/lib/libx.so", "")
    put(bench.project / "undeclared.csv", "")
    before = bench.runtime.identity(bench.target())
    monkeypatch.setenv("PYTHONPATH", f"{packages}::.:{checkout}:{bench.project}")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/apps/lib:{tmp_path}")
    script = (
        f""""$PYTHON" -c "import installed, mylab"; ls "${{LD_LIBRARY_PATH%:*}}"; ls {checkout}"""
    )
    assert bench.output(f"{script}; ls ../..") == "libx.so\nmylab\nruns\n"
    loaded = bench.runtime.identity(bench.target())
    (packages / "new-1.dist-info").mkdir()
    assert len({before, loaded, bench.runtime.identity(bench.target())}) == 3


def test_apparmor_is_named_with_the_command_that_allows_bubblewrap(
    bench, no_bubblewrap, tmp_path, monkeypatch
):
    setting = put(tmp_path / "setting", "1\n")
    monkeypatch.setattr("jupyter_agent.runs.runtimes.bubblewrap._APPARMOR_RESTRICTS", setting)
    reason = bench.runtime.probe(bench.target()).reason
    assert "AppArmor blocks bubblewrap" in reason
    assert f'profile bwrap "{shutil.which("bwrap")}" flags=(unconfined) {{ userns, }}' in reason


def test_files_in_shared_memory_count_towards_the_limit_once(bench):
    hog = "head -c 150000000 /dev/zero > /dev/shm/x; sleep 30"
    assert bench.run(hog, spec={"memory": "100MB"})[0].cause == "out of memory"
    mapping = (
        "import mmap, time; file = open('/dev/shm/x', 'w+b'); file.truncate(70_000_000)\n"
        "pages = mmap.mmap(file.fileno(), 0); pages[::4096] = b'x' * 17_090; time.sleep(1)"
    )
    bench.output("", command=[sys.executable, "-S", "-c", mapping], spec={"memory": "100MB"})
