"""Checking a request against a schema, and finding what its references name. Writes nothing."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from jupyter_agent.databases.queries import QUERY_KEYS, is_query, make_query
from jupyter_agent.errors import Quoting, UserError, suggest
from jupyter_agent.project.datasets import datasets
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import TABLE_KEYS, Input, typed_list
from jupyter_agent.project.nodes import KEPT_OUT
from jupyter_agent.project.references import Reference, parse_reference, variables_in
from jupyter_agent.runs import records
from jupyter_agent.runs.input_files import FileInput, find_input
from jupyter_agent.runs.query_inputs import QueryInput
from jupyter_agent.runs.variables import familiar, is_array, is_frame, items_of, plain, plain_items


@dataclass(frozen=True)
class TableInput:
    declared: Input
    file: FileInput | None = None
    frame: Any = None  # a DataFrame, in place of a file
    sheet: str | int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    chosen: Mapping[str, Any] = field(default_factory=dict)  # columns, by alias
    guessed: bool = False  # read as someone else's file, even if a run wrote it
    query: QueryInput | None = None  # in place of a file


@dataclass
class Parameters:
    # By name: a plain value, a FileInput or a TableInput, or a list of them; None if left out.
    values: dict[str, Any] = field(default_factory=dict)
    errors: dict[str, Quoting] = field(default_factory=dict)  # by name
    warnings: list[str] = field(default_factory=list)
    arrays: dict[str, Any] = field(default_factory=dict)  # the Series or array behind a list
    notes: dict[str, Any] = field(default_factory=dict)  # see `Work.notes`, if they are known


@dataclass(frozen=True)
class Resolver:
    project: ProjectFolder
    variable: Callable[[str], Any]
    own_runs: Mapping[str, str] = field(default_factory=dict)  # see `find_input`

    def resolve(self, inputs: Sequence[Input], request: Mapping[str, Any]) -> Parameters:
        found = Parameters()
        for declared in inputs:
            name, given = declared.name, request.get(declared.name)
            try:
                found.values[name] = self._value(declared, given, found.arrays)
                found.warnings += self._mistyped(declared, given)
            except (UserError, OSError) as error:
                # An error may quote a literal value, which the caller knows, but not a variable's
                # value.
                problem = error if variables_in(given) else str(error)
                found.errors[name] = Quoting.join(f"Input `{name}`:", problem)
        names = [each.name for each in inputs]
        found.warnings += [
            f"`{name}` is not an input, and was left out. {suggest(name, names)}".strip()
            for name in request
            if name not in names
        ]
        return found

    def _value(self, declared: Input, given: Any, arrays: dict[str, Any]) -> Any:
        if isinstance(given, str) and given == KEPT_OUT:
            raise UserError(
                "its value held a credential, which stays with whoever gave it. "
                f"Give it again, as in `{declared.name}=...`."
            )
        expanded = self._located if declared.takes_files else self._expanded
        value = expanded(given)
        if value is None or (isinstance(value, str) and not value and declared.takes_files):
            value = expanded(declared.default)
        if value is None:
            if declared.required:
                raise UserError("it is required.")
            return [] if declared.multiple else None
        if not declared.multiple:
            return self._item(declared, value)
        # References are expanded in a literal list, but not in a list that a variable holds.
        if isinstance(given, list):
            value = [expanded(item) for item in given]
        elif variables_in(given) and (written := typed_list(self._expanded(given))) is not None:
            # papermill makes text of `-p shops '["a", "b"]'`.
            value = self.project.files.from_variable(written) if declared.takes_files else written
        items = _listed(value)
        if declared.takes_files:
            items = [each for item in items for each in self._of_dataset(item)]
        if declared.required and not items:
            raise UserError("it needs at least one value.")
        if is_array(value) and not declared.takes_files:
            arrays[declared.name] = value
            return [None if item is None else self._item(declared, item) for item in items]
        if declared.inferred and declared.type == "string" and variables_in(given):
            arrays[declared.name] = items  # Its numbers are text in params.json.
        return [self._item(declared, item) for item in items]

    def _mistyped(self, declared: Input, given: Any) -> list[str]:
        """A warning for a variable that papermill, which guesses types, may have changed."""
        reference = parse_reference(given)
        if not (reference and reference.variable and declared.type in ("string", "text")):
            return []
        value, start = self._expanded(given), f"`{reference.variable}` holds"
        if type(value) in (int, float):
            return [
                f"{start} a number, and the input `{declared.name}` takes text. papermill's -p "
                "drops leading zeros, so use -r or `jupyter-agent batch`. In a cell, add quotes."
            ]
        is_text = declared.multiple and isinstance(value, str) and typed_list(value) is None
        if is_text and ("," in value or value.startswith("[")):
            return [
                f"{start} text, which the input `{declared.name}` took as a list of one item. "
                'For several items, write ["a", "b"].'
            ]
        return []

    def _expanded(self, value: Any) -> Any:
        reference = parse_reference(value)
        name = reference and reference.variable
        return familiar(self.variable(name)) if name else value

    def _located(self, value: Any) -> Any:
        """As `_expanded`, for a value that names files."""
        found = self._expanded(value)
        return value if found is value else self.project.files.from_variable(found)

    def _of_dataset(self, value: Any) -> list[Any]:
        reference = parse_reference(value)
        if reference and reference.kind == "dataset":
            return [each.file_id for each in datasets(self.project).get(reference.id).files]
        return [value]

    def _item(self, declared: Input, value: Any) -> Any:
        if declared.type == "table":
            return self._table(declared, value)
        if declared.type == "file":
            return self._file(value)
        value = plain_items(value) if declared.type == "json" else plain(value)
        if declared.type in ("string", "text") and type(value) in (int, float):
            value = str(value)  # papermill makes a number of `-p year 2024`
        if problem := declared.problem(value):
            raise UserError(f"it {problem}.")
        return int(value) if declared.type == "integer" and value == int(value) else value

    def _file(self, value: Any) -> FileInput:
        if isinstance(value, Mapping):
            if "path" in value:
                raise UserError("a request cannot set `path`.", hint="Give the file's id.")
            if len(value) == 1:
                value = self._located(value.get("file", value.get("id", value)))
        if is_frame(value) or is_query(value) or isinstance(value, QueryInput):
            what = "a DataFrame" if is_frame(value) else "a query"
            raise UserError(f"{what} needs an input of type `table`.")
        if not isinstance(value, str | os.PathLike):
            raise UserError(f"it must be a file's id, not a {type(value).__name__}.")
        file_id = os.fsdecode(value)
        match parse_reference(file_id):
            case Reference("file", name):
                file_id = name
            case Reference("dataset", name):
                file_id = str(datasets(self.project).path(name))
            case Reference("analysis_node", name):
                file_id = f"analysis/nodes/{name}/output"
            case Reference():
                raise UserError(f"`{file_id}` is not a file.")
        try:
            return find_input(self.project, file_id, self.own_runs)
        except UserError as error:  # a variable's value may be data, and no file's name
            raise UserError(str(error), discreet="it does not name a readable file.") from error

    def _table(self, declared: Input, value: Any) -> TableInput:
        given = dict(value) if isinstance(value, Mapping) else {"file": value}
        aliases = [column.name for column in declared.columns]
        if "lazy" not in aliases and given.pop("lazy", None) and not declared.lazy:
            raise UserError('the script has to declare it with `"lazy": true` in io_schema.json.')
        if is_query(given):
            if taken := [name for name in aliases if name in QUERY_KEYS]:
                raise UserError(
                    f"a query has its own `{taken[0]}`, so no column can have that alias."
                )
            asked = {key: given.pop(key) for key in QUERY_KEYS if key in given}
            given["file"] = self._query(asked)
        for key in given:
            if key == "path":
                raise UserError("a request cannot set `path`.", hint="Give the id as `file`.")
            if key not in (*TABLE_KEYS, *aliases):
                known = ", ".join([*TABLE_KEYS, *aliases])
                raise UserError(
                    f"a table has no key `{key}`. It takes: {known}.",
                    hint="To choose a column, declare its alias in io_schema.json's `columns`.",
                )
        given = {
            key: self._located(each) if key == "file" else self._expanded(each)
            for key, each in given.items()
            if each is not None
        }
        if "file" not in given:
            raise UserError("it needs `file`.")
        chosen: dict[str, Any] = {}
        for column in declared.columns:
            if column.name in given:
                names = [str(plain(each)) for each in _listed(given[column.name])]
                if not column.multiple and len(names) != 1:
                    raise UserError(f"`{column.name}` takes one column.")
                chosen[column.name] = names if column.multiple else names[0]
        if isinstance(given["file"], QueryInput):
            if given.get("sheet") is not None or given.get("options"):
                raise UserError("a query has no `sheet` or `options`.")
            return TableInput(declared, query=given["file"], chosen=chosen)
        if is_frame(given["file"]):
            return TableInput(declared, frame=given["file"], chosen=chosen)
        file = self._file(given["file"])
        if "" not in file.members:
            # The hint goes in the message, since a list of input errors has no place for hints.
            way = f" For its files, a workflow takes `{file.id}/*`." if file.path.is_dir() else ""
            raise UserError(f"`{file.id}` is not one file, so it cannot be a table.{way}")
        sheet, options = plain(given.get("sheet")), given.get("options", {})
        if not isinstance(sheet, str | int | None) or not isinstance(options, Mapping):
            raise UserError("`sheet` takes a name or a number, and `options` an object.")
        return TableInput(declared, file, None, sheet, options, chosen)

    def _query(self, given: Mapping[str, Any]) -> QueryInput:
        return QueryInput.of(make_query(self.project, given, self.variable), given)


def queries_in(values: Mapping[str, Any]) -> dict[str, QueryInput]:
    """Each query among resolved values, once, by its input's name and its place in a list."""
    found: dict[QueryInput, str] = {}
    for name, value in values.items():
        for place, item in enumerate(value if isinstance(value, list) else [value]):
            if isinstance(item, TableInput) and item.query:
                found.setdefault(item.query, f"{name}[{place}]" if place else name)
    return {name: query for query, name in found.items()}


def portable(
    project: ProjectFolder, inputs: Sequence[Input], request: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a request for saving, with file ids that stay valid in a clone and after reruns."""
    latest_of = partial(records.latest_id, project)

    def saved(value: Any) -> Any:
        if isinstance(value, list):
            return [saved(item) for item in value]
        if isinstance(value, dict):
            keys = ("database",) if is_query(value) else ("file", "id", "path")
            return {key: saved(each) if key in keys else each for key, each in value.items()}
        reference = parse_reference(value)
        if reference and (reference.kind != "file" or reference.variable):
            return value
        if not isinstance(value, str) or not value or "\0" in value:
            return value
        named = reference.id if reference else value
        file_id = records.following_latest(project.files.normal_id(named), latest_of)
        return value if file_id == named else f"@file:{file_id}" if reference else file_id

    files = {each.name for each in inputs if each.takes_files}
    return {name: saved(value) if name in files else value for name, value in request.items()}


def _listed(value: Any) -> list[Any]:
    if is_array(value):
        return items_of(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return list(value) if isinstance(value, list | tuple | range) else [value]
