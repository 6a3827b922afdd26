"""Values on their way from a workflow's inputs and steps to a node's parameters."""

import fnmatch
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.files import Files, is_private
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import Input, Output
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.workflows_wiring import is_pattern
from jupyter_agent.runs import records
from jupyter_agent.runs.input_files import FileInput, find_input
from jupyter_agent.runs.parameters import Resolver, TableInput
from jupyter_agent.runs.query_inputs import QueryInput
from jupyter_agent.runs.records import Run


class Checker(Resolver):
    """Checks values that are already resolved. A cell that reads `@var:x` stays that text."""

    def _expanded(self, value: Any) -> Any:
        return value

    def _query(self, given: Mapping[str, Any]) -> QueryInput:
        raise UserError("a sheet's cell cannot hold a query.")

    def _file(self, value: Any) -> FileInput:
        return value if isinstance(value, FileInput) else super()._file(value)


def offered(value: Any, declared: Input, columns: Mapping[str, Any]) -> Any:
    """Turn a resolved value back into a request for this input, as a table or as a file."""
    if isinstance(value, list):
        return [offered(item, declared, columns) for item in value]
    if declared.type != "table" or value is None:
        return (
            (value.file or value.query or value.frame) if isinstance(value, TableInput) else value
        )
    if not isinstance(value, TableInput):
        return {**(value if isinstance(value, dict) else {"file": value}), **columns}
    aliases = {column.name for column in declared.columns}
    chosen = {alias: name for alias, name in value.chosen.items() if alias in aliases}
    source = {
        "file": value.file or value.query or value.frame,
        "sheet": value.sheet,
        "options": value.options,
    }
    return {**source, **chosen, **columns}


def as_saved(value: Any, given: Any = None) -> Any:
    """A resolved value as a node saves it. What was `given` as a variable is saved as that."""
    reference = parse_reference(given)
    if reference and reference.variable:
        return given
    if isinstance(value, list):
        each = given if isinstance(given, list) and len(given) == len(value) else None
        return [as_saved(item, each and each[place]) for place, item in enumerate(value)]
    if isinstance(value, FileInput):
        return records.in_run(value.id, "")
    if not isinstance(value, TableInput):
        return value
    if value.query:
        return {**value.query.request, **value.chosen}
    source = as_saved(value.file, given.get("file") if isinstance(given, dict) else None)
    more = {"sheet": value.sheet, "options": dict(value.options) or None, **value.chosen}
    more = {key: each for key, each in more.items() if each is not None}
    return {"file": source, **more} if more else source


def with_patterns(
    project: ProjectFolder, inputs: Sequence[Input], request: Mapping[str, Any]
) -> dict[str, Any]:
    """A request in which a pattern such as `data/*.csv` has become the files that match."""

    def files(name: str, value: Any) -> list[Any]:
        reference = parse_reference(value)
        text = reference.id if reference and reference.kind == "file" else value
        if not (isinstance(text, str) and is_pattern(text)):
            return [value]
        if os.path.lexists(project.files.locate(text)):
            return [value]
        if found := sorted(set(_matches(project.files, text))):
            return found
        raise UserError(f"Input `{name}`: no file matches `{text}`.")

    expanded = dict(request)
    for declared in inputs:
        given = request.get(declared.name, declared.default)
        if declared.multiple and declared.takes_files and given:
            found = [each for item in declared.items(given) for each in files(declared.name, item)]
            if found != declared.items(given):
                expanded[declared.name] = found
    return expanded


def _matches(files: Files, pattern: str) -> Iterator[str]:
    """Match a pattern as a shell does: `reads/*.fq` takes nothing from `reads/old/`.

    A link that leads outside is a match, for the checks to refuse, so that no sample goes missing.
    """

    def below(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
        if not parts:
            yield folder
        elif not is_pattern(parts[0]):
            if os.path.lexists(folder / parts[0]):
                yield from below(folder / parts[0], parts[1:])
        elif files.readable(str(folder), must_exist=False).is_dir():
            paths = [each for each in folder.iterdir() if not is_private(each.name)]
            if parts[0] == "**":
                yield from below(folder, parts[1:] or ["*"])
                for path in paths:
                    if path.is_dir() and not path.is_symlink() and path != files.root / "analysis":
                        yield from below(path, parts)
            else:
                for path in paths:
                    if fnmatch.fnmatchcase(path.name, parts[0]):
                        yield from below(path, parts[1:])

    # Only what was typed is a pattern: the project's own path may have a bracket in it.
    head = re.split(r"[*?\[]", pattern, maxsplit=1)[0]
    start = head[: max(head.rfind("/"), head.find(":")) + 1]
    found = below(files.locate(start or "."), pattern.removeprefix(start).rstrip("/").split("/"))
    return (files.id_of(path) for path in found if path.is_dir() or not pattern.endswith("/"))


def outputs_of(project: ProjectFolder, run: Run, declared: Output) -> list[FileInput]:
    """What a run made for one of its declared outputs: a file, a folder, or a pattern's files."""
    folder = f"{run.folder_id}/output"
    paths = [each.path for each in run.outputs if declared.covers(each.path)]
    if paths and not is_pattern(declared.path) and paths != [declared.path]:
        return [find_input(project, f"{folder}/{declared.path}", {})]
    # The run's record vouches for these, and checking each path again would cost most of a rerun.
    ids = [f"{folder}/{path}" for path in paths if not any(map(is_private, path.split("/")))]
    return [FileInput(i, path, {"": path}, [path]) for i in ids for path in [project.root / i]]


def as_list(declared: Input) -> Input:
    """An input that takes the whole list of which `declared` takes one item."""
    return declared.model_copy(update={"multiple": True, "required": False, "default": None})
