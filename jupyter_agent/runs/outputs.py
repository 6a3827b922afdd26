"""What a run left in output/."""

import os
import stat
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import Output
from jupyter_agent.runs.hashes import Hashes, digest, is_settled, stamp_of
from jupyter_agent.runs.records import OutputFile, Run

# With this many outputs or more, later checks compare stamps instead of hashing each file.
MANY_OUTPUTS = 100
_ROLES = {
    "TABLE": (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".feather", ".xlsx", ".jsonl"),
    "FIGURE": (".png", ".jpg", ".jpeg", ".svg", ".gif", ".webp"),
    "REPORT": (".md", ".html", ".pdf"),
}


def collect(
    folder: Path, declared: Sequence[Output], shown: Sequence[str], hashes: Hashes
) -> tuple[list[OutputFile], list[str]]:
    """Return the output files and their problems. Declared files come first, then `shown` ones."""
    found: list[tuple[int, OutputFile]] = []
    problems: list[str] = []
    places = {path: place for place, path in enumerate(shown)}
    for path in sorted(_files(folder), key=lambda path: (places.get(path, len(places)), path)):
        exact = (each for each in declared if each.path == path)
        entry = next(exact, None) or next((each for each in declared if each.covers(path)), None)
        try:
            sha256, size = hashes.of(folder / path)
        except PermissionError:
            problems.append(f"output/{path} cannot be read.")
            continue
        name, role = (entry.name, entry.role) if entry else (path, "")
        file = OutputFile(path=path, name=name, role=role or _role(path), sha256=sha256, size=size)
        found.append((declared.index(entry) if entry else len(declared), file))
    files = [file for _, file in sorted(found, key=lambda pair: pair[0])]
    problems += (
        f"The required output `{each.name}` is missing: nothing matches output/{each.path}."
        for each in declared
        if each.required and not any(each.covers(file.path) for file in files)
    )
    return files, problems


def why_not_intact(project: ProjectFolder, run: Run, hashes: Hashes) -> str:
    """How an output differs from what the run left; empty if none does."""
    folder = run.folder(project) / "output"
    real = os.path.realpath(folder)
    # A run may have tens of thousands of outputs, so this uses strings and checks each folder once.
    is_inside = cache(lambda path: f"{os.path.realpath(path)}/".startswith(f"{real}/"))
    found = []
    for output in run.outputs:
        path = f"{folder}/{output.path}"
        try:
            status = os.lstat(path)
            if is_link := stat.S_ISLNK(status.st_mode):
                status = os.stat(path)  # noqa: PTH116
        except OSError:
            return f"output `{output.path}` was deleted"
        if not stat.S_ISREG(status.st_mode):
            return f"output `{output.path}` was deleted"
        inside = is_inside(path if is_link else path.rpartition("/")[0])
        if not (inside and real.startswith(f"{project.root}/") and status.st_size == output.size):
            return f"output `{output.path}` was edited"
        found.append(status)
    stamped = listed = ""
    if len(found) >= MANY_OUTPUTS and all(map(is_settled, found)):
        stamped = digest(list(map(stamp_of, found)))
        listed = digest([each.sha256 for each in run.outputs])
        if hashes.recall(folder, stamped) == listed:
            return ""
    for output in run.outputs:
        if hashes.of(folder / output.path)[0] != output.sha256:
            return f"output `{output.path}` was edited"
    if stamped:
        hashes.remember(folder, stamped, listed)
    return ""


def _files(folder: Path) -> Iterator[str]:
    """Paths of the ordinary files. A link counts only if it leads to one of them."""
    real = os.path.realpath(folder)
    if folder.is_symlink():
        return
    for parent, _, names in os.walk(folder):
        for name in names:
            path = Path(parent, name)
            inside = not path.is_symlink() or os.path.realpath(path).startswith(f"{real}/")
            if inside and os.path.isfile(path):  # noqa: PTH113 (never raises)
                yield path.relative_to(folder).as_posix()


def _role(path: str) -> str:
    roles = (role for role, endings in _ROLES.items() if path.lower().endswith(endings))
    return next(roles, "DEFAULT")
