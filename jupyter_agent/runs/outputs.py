"""What a run left in output/."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import Output
from jupyter_agent.runs.hashes import Hashes
from jupyter_agent.runs.records import OutputFile, Run

_ROLES = {
    "TABLE": (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".feather", ".xlsx", ".jsonl"),
    "FIGURE": (".png", ".jpg", ".jpeg", ".svg", ".gif", ".webp"),
    "REPORT": (".md", ".html", ".pdf"),
}


def collect(
    folder: Path, declared: Sequence[Output], shown: Sequence[str], hashes: Hashes
) -> tuple[list[OutputFile], list[str]]:
    """Every file, and what is wrong with them. The declared come first, then those `shown`."""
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
    for output in run.outputs:
        path = folder / output.path
        if not path.is_file():
            return f"output `{output.path}` was deleted"
        inside = real.startswith(f"{project.root}/") and os.path.realpath(path).startswith(
            f"{real}/"
        )
        if not inside or path.stat().st_size != output.size or hashes.of(path)[0] != output.sha256:
            return f"output `{output.path}` was edited"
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
