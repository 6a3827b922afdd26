"""The lab extension in the wheel and the sdist, with Node.js and without."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from jupyter_core import paths

from jupyter_agent.cli.commands.doctor import doctor
from support.services import require

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
INSTALLED = "share/jupyter/labextensions/jupyter-agent/"


@pytest.fixture
def source(tmp_path):
    """What a fresh clone has of the package: no bundle."""

    def left_out(folder, names):
        generated = {"node_modules", "__pycache__"}
        by_folder = {"jupyter_agent": {"labextension"}, "labextension": {"lib"}}
        return generated | by_folder.get(Path(folder).name, set())

    copy = tmp_path / "source"
    for name in ("jupyter_agent", "jupyter-config", "labextension", "notebooks"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=left_out)
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    return copy


def build(source, target, **variables):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target]
    done = subprocess.run(
        command, cwd=source, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    [made] = (source / "dist").iterdir()
    return made, done.stdout + done.stderr


def test_without_node_the_wheel_is_built_without_the_extension(source, tmp_path):
    wheel, said = build(source, "wheel", PATH=str(tmp_path))

    names = zipfile.ZipFile(wheel).namelist()
    assert "extension was not built" in said
    assert not [name for name in names if "labextension" in name]
    assert "jupyter_agent/notebook/widgets/style.css" in names
    assert any(name.endswith("jupyter_server_config.d/jupyter_agent.json") for name in names)


def test_doctor_says_that_the_extension_is_missing(root, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    monkeypatch.delenv("JUPYTER_PATH", raising=False)
    for folders in ("ENV_JUPYTER_PATH", "SYSTEM_JUPYTER_PATH"):
        monkeypatch.setattr(paths, folders, [])

    findings = json.loads(CliRunner().invoke(doctor, ["--json"]).stdout)

    [finding] = [each for each in findings if each["subject"] == "JupyterLab extension"]
    assert finding["status"] == "note" and "Node.js" in finding["message"]


def test_an_sdist_brings_the_bundle_so_that_its_wheel_needs_no_node(source, tmp_path):
    packages = CHECKOUT / "labextension" / "node_modules"
    require(shutil.which("npm") and packages.is_dir(), "labextension/node_modules is missing")
    (source / "labextension" / "node_modules").symlink_to(packages)
    # As old as what was installed from it, or npm would install again, through the link.
    os.utime(source / "labextension" / "package-lock.json", (0, 0))

    sdist, _ = build(source, "sdist")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if "node_modules" in name]
    (tmp_path / "unpacked").mkdir()
    subprocess.run(["tar", "-xf", sdist, "-C", tmp_path / "unpacked"], check=True)
    [unpacked] = (tmp_path / "unpacked").iterdir()
    wheel, _ = build(unpacked, "wheel", PATH=str(tmp_path))

    bundle = [name for name in zipfile.ZipFile(wheel).namelist() if "labextension" in name]
    assert all(INSTALLED in name for name in bundle)
    for part in ("package.json", "static/remoteEntry", "schemas/jupyter-agent/plugin.json"):
        assert any(INSTALLED + part in name for name in bundle)
