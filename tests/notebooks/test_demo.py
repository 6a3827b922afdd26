"""`jupyter-agent demo`, from the checkout and as people install it."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from html import unescape
from pathlib import Path

import pandas as pd
import pytest

from support.commands import cli

CHECKOUT = Path(__file__).parents[2]
PACKAGED = ("jupyter_agent", "jupyter-config", "notebooks", "hatch_build.py", "pyproject.toml")


MARCH = [
    "`store` has no rows for 'Bath'",
    "times larger than before where `store` is 'York'",
    "rows are exact copies of others",
    "'LOOSE TEA' for 'Loose tea'",
    "4 orders are left out, because Harrogate has no target",
]


def text_of(html):
    html = re.sub("</?code>", "`", html.partition("<body")[2])
    return unescape(re.sub("<[^>]*>", "", html))


def check(done, folder):
    assert done.returncode == 0, done.stderr
    assert "scripted" in done.stdout and "5,076 g" in done.stdout
    assert re.findall(r"Exit code (\d)", done.stdout) == ["0", "0", "0", "3"]
    for month, way in (("January", "below"), ("February", "above")):
        sales = pd.read_csv(folder / f"data/{month.lower()}.csv")
        total, target = (
            sales["revenue"].sum(),
            pd.read_csv(folder / "data/stores.csv")["target"].sum(),
        )
        page = (folder / f"{month.lower()}.html").read_text()
        said = (
            f"{month} 2025 was £{total + 0.001:,.0f}, {abs(total / target - 1):.1%} {way} target."
        )
        assert said in text_of(page) and "<img" in page and "<aside" not in page
        assert sales.groupby("product")["revenue"].sum().idxmax() + " earned the most" in text_of(
            page
        )
    assert "January" not in text_of(page)
    top = text_of((folder / "march.html").read_text().partition("<main")[0])
    assert [each for each in MARCH if top.count(each) != 1 or each not in done.stdout] == []
    assert "CC0" in (folder / "data/README.md").read_text()


@pytest.mark.slow
def test_it_needs_no_key_docker_or_bubblewrap_and_runs_twice(tmp_path, no_bubblewrap):
    folder, no_engine = tmp_path / "my démo", f"unix://{tmp_path}/none.sock"
    check(first := cli("demo", folder, DOCKER_HOST=no_engine), folder)
    (folder / "tour.ipynb").write_text("mine")
    assert cli("demo", folder, DOCKER_HOST=no_engine).stdout == first.stdout
    assert (folder / "tour.ipynb").read_text() == "mine"
    [run] = folder.glob("analysis/nodes/mass-by-species/runs/*/run.json")
    assert '"isolated": false' in run.read_text()


def test_a_folder_that_cannot_be_made_is_one_line(tmp_path):
    (tmp_path / "file").touch()
    done = cli("demo", tmp_path / "file" / "demo")
    assert done.returncode == 1 and done.stderr.startswith("Error: Cannot copy the demo")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_installed_outside_the_checkout(tmp_path, source):
    def do(*command, cwd=tmp_path):
        # With no npm the package is built without the lab extension, which has tests of its own.
        variables = os.environ | {"PATH": str(tmp_path / "bin")}
        return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)

    def must(*command, **options):
        done = do(*command, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    (tmp_path / "bin").mkdir()
    for program in ("git", "bash", "sh", "env"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    copy = tmp_path / "source"
    copy.mkdir()
    for name in (*PACKAGED, "README.md", "LICENSE", ".gitignore"):
        if (CHECKOUT / name).is_dir():
            generated = shutil.ignore_patterns("__pycache__", "labextension")
            shutil.copytree(CHECKOUT / name, copy / name, ignore=generated)
        else:
            shutil.copy(CHECKOUT / name, copy)
    if source == "wheel":
        must(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=copy)
        [package] = (copy / "dist").iterdir()
    else:
        must("git", "init", cwd=copy)
        must("git", "add", ".", cwd=copy)
        must("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", cwd=copy)
        package = f"git+{copy.as_uri()}"

    # The dependencies are this environment's, as a plain folder: its editable install stays out.
    must(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = tmp_path / "venv/bin/python"
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    must(python, "-m", "pip", "install", *offline, package)
    shutil.rmtree(copy)

    where = do(python, "-c", "import jupyter_agent; print(jupyter_agent.__file__)")
    assert where.stdout.startswith(str(packages))
    check(do(tmp_path / "venv/bin/jupyter-agent", "demo", "demo"), tmp_path / "demo")
    assert len(list(tmp_path.glob("demo/*.ipynb"))) == 6
