"""Adds the demo's files and the lab extension to the package. The extension needs Node.js."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE = "labextension"
BUILT = "jupyter_agent/labextension"
INSTALLED = "share/jupyter/labextensions/jupyter-agent"
# What the bundle is made from.
INPUTS = (
    f"{SOURCE}/package*.json",
    f"{SOURCE}/schema/*",
    f"{SOURCE}/src/**/*.ts*",
    f"{SOURCE}/style/*",
    "jupyter_agent/rendering/style.css",
)
# Of `notebooks/`, less whatever running them there has left.
DEMO_FILES = ("*.ipynb", "jupyter-agent.toml", "data/*", "analysis/recordings/*.json")


class BuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if self.target_name == "wheel" and version != "editable":
            notebooks = root / "notebooks"
            build_data["force_include"] |= {
                str(path): f"jupyter_agent/cli/demo_files/{path.relative_to(notebooks)}"
                for pattern in DEMO_FILES
                for path in notebooks.glob(pattern)
            }
        if not _is_current(root):
            try:
                _build(root / SOURCE)
            except (OSError, subprocess.CalledProcessError) as error:
                # A release or a test run must never go without it unnoticed.
                if os.environ.get("CI") == "true" and shutil.which("npm"):
                    raise
                self.app.display_warning(
                    f"The JupyterLab extension was not built, so it is left out: {error}"
                )
                return
        if self.target_name == "sdist":
            build_data["force_include"][str(root / BUILT)] = BUILT
        else:
            build_data["shared_data"][str(root / BUILT)] = INSTALLED


def _is_current(root: Path) -> bool:
    built = root / BUILT / "package.json"
    if not built.exists() or not any(built.parent.glob("static/remoteEntry*.js")):
        return False
    if (root / "PKG-INFO").exists():  # an sdist, which brings the bundle of its own sources
        return True
    inputs = (path for pattern in INPUTS for path in root.glob(pattern))
    return all(path.stat().st_mtime <= built.stat().st_mtime for path in inputs)


def _build(source: Path) -> None:
    npm = shutil.which("npm")
    if npm is None:
        raise OSError("Node.js and npm are not on the PATH.")
    installed = source / "node_modules" / ".package-lock.json"
    lock = source / "package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < lock.stat().st_mtime - 5:
        subprocess.run([npm, "ci", "--ignore-scripts"], cwd=source, check=True)
    # The build calls `jupyter-builder`, which is beside this Python if not on the PATH.
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    subprocess.run([npm, "run", "build"], cwd=source, check=True, env=os.environ | {"PATH": path})
