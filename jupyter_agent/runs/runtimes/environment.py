"""The software of a `host` template: where it lies, how to enter it, and what is installed."""

import ast
import filecmp
import hashlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from jupyter_agent.errors import UserError
from jupyter_agent.project.files import is_private
from jupyter_agent.runs.runtimes.base import Interpreter, Target

SYSTEM_PATH = ("/usr/local/bin", "/opt/homebrew/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")
LAUNCHER_VARIABLES = {"PATH": os.pathsep.join(SYSTEM_PATH)}
"""All that a launcher gets, since a run can read the variables of its first process."""
_PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "share", "etc", "pyvenv.cfg")
_RECORDS = (".dist-info", ".egg-info", ".egg-link", ".json")  # of installed packages
_PYTHON = re.compile(r"python(3(\.\d+)?)?")
_OUR_CHECKOUT = Path(__file__).parents[3]
_MAC = sys.platform == "darwin"


@dataclass(frozen=True)
class Environment:
    python: Path | None
    prefixes: list[Path]  # the first is the environment itself; the rest it depends on
    site_packages: list[Path]
    path: list[str]
    own: bool  # the kernel's, so that the user's own package folders belong to it
    search_paths: dict[str, list[Path]] = field(default_factory=dict)  # by variable

    @classmethod
    def of(cls, target: Target) -> Self:
        if target.template.environment:
            return cls._named(target)
        kernel = target.kernel
        tools = [program.parent for program in kernel.programs]
        folders = [str(folder) for folder in (kernel.python.parent, *tools)]
        searched = kernel.search_paths
        added = [*filter(_has_installs, searched.get("PYTHONPATH", ()))]
        for prefix in searched.get("EBPYTHONPREFIXES", ()):
            added += prefix.glob("lib/python3*/site-packages")
        added = [folder for folder in _unique(added) if folder not in kernel.site_packages]
        return cls(
            python=kernel.python,
            prefixes=_unique(
                [
                    *kernel.prefixes,
                    *_linked_prefixes(kernel.python),
                    *(folder.parent if folder.name == "bin" else folder for folder in tools),
                ]
            ),
            site_packages=[*added, *kernel.site_packages],
            path=[*(folder for folder in folders if folder not in SYSTEM_PATH), *SYSTEM_PATH],
            own=True,
            search_paths=searched,
        )

    @classmethod
    def _named(cls, target: Target) -> Self:
        prefix = _find_prefix(target)
        python = prefix / "bin/python"
        prefixes = _unique([prefix, *_linked_prefixes(python)])
        return cls(
            python=python if python.exists() else None,
            prefixes=prefixes,
            site_packages=[
                folder for each in prefixes for folder in each.glob("lib/python3*/site-packages")
            ],
            path=[str(prefix / "bin"), *SYSTEM_PATH],
            own=False,
        )

    def which(self, interpreter: Interpreter) -> str | None:
        if interpreter == "python" and self.python:
            return str(self.python)
        name = "python3" if interpreter == "python" else interpreter
        return shutil.which(name, path=os.pathsep.join(self.path))

    def conda_prefixes(self) -> list[Path]:
        """Return the conda prefixes that are on the PATH, starting with the environment itself."""
        entered = (p for p in self.prefixes if p == self.prefixes[0] or str(p / "bin") in self.path)
        return [prefix for prefix in entered if (prefix / "conda-meta").is_dir()]

    def variables(self) -> dict[str, str]:
        python = self.which("python") or "python3"
        variables = {
            "PATH": os.pathsep.join(self.path),
            "LANG": "en_US.UTF-8" if _MAC else "C.UTF-8",
            "PYTHON": python,
            "QUARTO_PYTHON": python,
        }
        if self.own:
            # Both are found from $HOME, which a run does not share.
            library = "Library/R/%a/%v/library" if _MAC else "R/%p-library/%v"
            variables["R_LIBS_USER"] = str(Path.home() / library)
            for folder in self.site_packages:
                if not any(
                    map(
                        folder.is_relative_to,
                        [*self.prefixes, *self._searched("PYTHONPATH", "EBPYTHONPREFIXES")],
                    )
                ):
                    variables["PYTHONUSERBASE"] = str(folder.parents[2])
        for name, folders in self.search_paths.items():
            variables[name] = os.pathsep.join(map(str, folders))
        return variables

    def activation(self) -> list[str]:
        """What `conda activate` would do; programs such as Quarto and GDAL depend on it."""
        lines = []
        for prefix in reversed(self.conda_prefixes()):
            lines.append(f"export CONDA_PREFIX={shlex.quote(str(prefix))}")
            scripts = sorted(prefix.glob("etc/conda/activate.d/*.sh"))
            lines += [f". {shlex.quote(str(script))}" for script in scripts]
        return lines

    def readable(self, project: Path) -> list[Path]:
        """Return the paths that a run needs. Of home or the project, only software counts."""
        home = Path.home()
        private = {Path("/"), home, home / ".local"}
        paths = [*self.site_packages, *self._user_r_libraries()] if self.own else []
        paths += self._searched("LD_LIBRARY_PATH")
        # A variable may name any folder, so those that contain home or the project are dropped.
        paths = [
            each
            for each in paths
            if not any(p.is_relative_to(each.resolve()) for p in (home, project))
        ]
        sources = list(self._editable_sources())
        if not self.own and self.prefixes[0].resolve().is_relative_to(project):
            # It may have come with a clone, so it cannot vouch for what lies outside.
            sources = [path for path in sources if project in path.resolve().parents]
        paths += [path for path in sources if not is_private(path.resolve().name)]
        for prefix in self.prefixes:
            if prefix.resolve() == project:
                parts = (prefix / part for part in _PARTS_OF_A_PREFIX)
                paths += [part for part in parts if not part.is_symlink()]
            elif prefix in private:
                paths += [prefix / "bin", prefix / "lib"]
            else:
                paths.append(prefix)
        found = [path for path in paths if path.exists()]
        return _unique([*found, *(path.resolve() for path in found)])

    def fingerprints(self, setup: list[str]) -> list[str]:
        """Return hashes that change when a Python, R or conda package is added, removed or changed.

        The first is the one to record. Version 0.1 recorded any of them, according to whether its
        kernel had been started as `python`, `python3` or the like.
        """
        facts = [_stamp(self.which(name)) for name in ("Rscript", "quarto")]
        for folder in (*self.site_packages, *(p / "conda-meta" for p in self.conda_prefixes())):
            # An install makes its record anew, even at the same version.
            facts += _stamps(folder, _names(folder, _RECORDS))
        for library in self._r_libraries():
            facts += _stamps(library, [f"{name}/DESCRIPTION" for name in _names(library)])
        for source in self._editable_sources():
            if source.name != "jupyter_agent":  # it runs the script, and is no part of the result
                facts += map(_stamp, sorted(source.rglob("*.py")) if source.is_dir() else [source])
        texts = ("\n".join([*setup, _stamp(python), *facts]) for python in self._python_names())
        encoded = (text.encode(errors="surrogateescape") for text in texts)
        return [f"packages:{hashlib.sha256(each).hexdigest()}" for each in encoded]

    def _python_names(self) -> list[Path | None]:
        """Return this Python's aliases in its folder, in the same order from any alias."""
        if not (found := self.which("python")):
            return [None]
        python = Path(found)
        named = (python.with_name(n) for n in _names(python.parent) if _PYTHON.fullmatch(n))
        same = [
            each
            for each in named
            if each.exists() and python.exists() and filecmp.cmp(each, python)
        ]
        return [*same] if python in same else [*same, python]

    def r_packages(self) -> set[str]:
        return {name for library in self._r_libraries() for name in _names(library)}

    def _r_libraries(self) -> list[Path]:
        rscript = self.which("Rscript")
        if not rscript:
            return []
        prefix = Path(rscript).resolve().parents[1]
        shared = ("lib/R/library", "lib/R/site-library", "lib64/R/library", "library")
        return [
            *(prefix / folder for folder in shared),
            Path("/usr/local/lib/R/site-library"),
            *self._user_r_libraries(),
        ]

    def _user_r_libraries(self) -> list[Path]:
        pattern = "Library/R/*/*/library" if _MAC else "R/*-library/*"
        usual = sorted(Path.home().glob(pattern)) if self.own else []
        return _unique([*usual, *self._searched("R_LIBS", "R_LIBS_USER", "R_LIBS_SITE")])

    def _searched(self, *variables: str) -> list[Path]:
        return [folder for name in variables for folder in self.search_paths.get(name, ())]

    def _editable_sources(self) -> Iterator[Path]:
        """The packages of `pip install -e` or PYTHONPATH, without the rest of their checkouts."""
        for folder in self._searched("PYTHONPATH"):
            if folder not in self.site_packages and folder != _OUR_CHECKOUT:
                paths = (f"{folder}/{name}" for name in _names(folder))
                yield from (
                    Path(each) for each in paths if _is_module(each) or each.endswith(".so")
                )
        for folder in self.site_packages:
            for name in _names(folder, (".pth", "_finder.py")):
                with suppress(OSError, ValueError, SyntaxError, TypeError):
                    if name.endswith(".pth"):
                        yield from _packages_on_path(folder / name)
                    elif name.startswith("__editable__"):
                        yield from _packages_in_finder(folder / name)


def _has_installs(folder: Path) -> bool:
    """Whether packages were installed into it. Any other folder may hold data and keys too."""
    return folder.name in ("site-packages", "dist-packages") or bool(_names(folder, ".dist-info"))


def _packages_on_path(pth: Path) -> Iterator[Path]:
    for line in pth.read_text().splitlines():
        if line.startswith("/"):
            paths = (f"{line}/{name}" for name in _names(line))
            yield from map(Path, filter(_is_module, paths))


def _packages_in_finder(finder: Path) -> Iterator[Path]:
    """Yield the packages in the finder module that setuptools writes for an editable install."""
    if match := re.search(r"^MAPPING\b[^=]*= (\{.*\})$", finder.read_text(), re.MULTILINE):
        for location in ast.literal_eval(match[1]).values():
            yield from map(Path, filter(_is_module, (location, f"{location}.py")))


def _is_module(path: str) -> bool:
    return os.path.isfile(path if path.endswith(".py") else f"{path}/__init__.py")  # noqa: PTH113


def _find_prefix(target: Target) -> Path:
    name = target.template.environment
    if "/" in name:
        candidates = [Path(name)]
    else:
        known = Path.home() / ".conda/environments.txt"
        listed = known.read_text().splitlines() if known.exists() else []
        candidates = [Path(line) for line in listed if Path(line).name == name]
    for prefix in candidates:
        if prefix.is_absolute() and any(
            (prefix / m).exists() for m in ("conda-meta", "pyvenv.cfg")
        ):
            return prefix
    raise UserError(
        f"Template `{target.template_id}` names the environment `{name}`, "
        "but there is no such conda or virtual environment.",
        hint="Create it, or set `environment` to its folder.",
    )


def _linked_prefixes(python: Path) -> Iterator[Path]:
    """The installations that a virtual environment's `python` leads through, link by link."""
    while python.is_symlink() and python.exists():
        python = Path(os.path.normpath(python.parent / python.readlink()))
        prefix = python.parent.parent
        if (prefix / "pyvenv.cfg").exists() or any(prefix.glob("lib*/python3*/os.py")):
            yield prefix


# Every run and every cache hit looks at these folders, and strings are much quicker than paths.
def _names(folder: Path | str, endings: str | tuple[str, ...] = "") -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if name.endswith(endings))  # noqa: PTH208
    except OSError:
        return []


def _stamps(folder: Path, names: list[str]) -> list[str]:
    prefix = str(folder)
    return [_stamp(f"{prefix}/{name}") for name in names]


def _stamp(path: Path | str | None) -> str:
    try:
        status = os.stat(path or "")  # noqa: PTH116
    except OSError:
        return ""
    return f"{path} {status.st_mtime_ns}"


def _unique(paths: list[Path]) -> list[Path]:
    return list(dict.fromkeys(paths))
