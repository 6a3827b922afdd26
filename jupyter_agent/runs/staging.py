"""Turning checked parameters into params.json, and filling a run's folder."""

import itertools
import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import COMMAND_FILE, PARAMS_FILE, VARIABLES_FILE, nodes
from jupyter_agent.project.storage import write_atomic
from jupyter_agent.project.templates import builtin_templates
from jupyter_agent.runs import languages
from jupyter_agent.runs.cache import Cache, files_in
from jupyter_agent.runs.hashes import SMALL
from jupyter_agent.runs.input_files import SQLITE_LOG, FileInput
from jupyter_agent.runs.parameters import TableInput
from jupyter_agent.runs.records import LOG_FILE
from jupyter_agent.runs.table_inputs import CSV, PARQUET, chosen_columns
from jupyter_agent.runs.work import Work

# Mounts take quadratic time, and bubblewrap allows 3,000. Past this many, small files are copied.
MANY_FILES = 64
_PATH_KEY = re.compile(rb"""["'[]path["'\]]""")
_SPLIT = (
    "Input `{}`: an item has a line break in it, so a shell sees more items than there are. "
    "Take the list from params.json instead."
)


class Staging:
    """Prepares a run's files. With no `folder`, it prepares only those in the node's own folder."""

    def __init__(
        self, project: ProjectFolder, work: Work, cache: Cache, folder: Path | None = None
    ) -> None:
        self._project, self._work, self._cache, self._folder = project, work, cache, folder
        self._node = nodes(project).path(work.node_id)
        self._links: dict[Path, Path] = {}  # what to put in the run's inputs/, and from where
        self._copies: dict[Path, Path] = {}
        self._snapshots: dict[Path, Path] = {}
        self._numbers = itertools.count(1)
        values = work.parameters.values
        self._many = sum(1 for value in values.values() for _ in files_in(value)) > MANY_FILES
        self.output, self.cached = (folder or self._node) / "output", self._node / "cached"
        self.mounts: list[Path] = []
        self.warnings: list[tuple[str, str]] = []
        self.errors: list[str | Quoting] = list(work.parameters.errors.values())
        self.inputs: dict[str, Any] = {}
        for name, value in values.items():
            try:
                self.inputs[name] = self._value(name, value)
            except UserError as error:
                self.errors.append(Quoting.join(f"Input `{name}`:", error))
        own = {"output_dir": str(self.output), "node_cached_dir": str(self.cached)}
        self.params = self.inputs | own
        self._variables_file, self.variables = languages.variables_file(self._variables())

    def write_run(self) -> None:
        assert self._folder
        self.output.mkdir(parents=True)
        if self.cached.is_symlink():
            raise UserError(f"{self.cached} is a link, which a run could write through.")
        self.cached.mkdir(exist_ok=True)
        files = {**self._work.code, **self._generated(), **self._for_starter(), LOG_FILE: b""}
        for name, content in files.items():
            path = self._folder / name
            if "/" in name:
                path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            if content.startswith(b"#!"):
                path.chmod(0o755)
        for target, source in (self._links | self._copies).items():
            target.parent.mkdir(parents=True, exist_ok=True)
            if not (target in self._links and _linked(source, target)):
                shutil.copy(source, target)
        for target, source in self._snapshots.items():
            from jupyter_agent.databases.sqlite import snapshot

            target.parent.mkdir(parents=True)
            snapshot(source, target)

    def write_node(self) -> None:
        """Show these parameters in the node's own folder."""
        for name, content in self._generated().items():
            path = self._node / name
            if name in (PARAMS_FILE, VARIABLES_FILE) or (
                name == COMMAND_FILE and not (path.is_file() and path.read_bytes() == content)
            ):
                write_atomic(path, content, durable=False)

    def _generated(self) -> dict[str, bytes]:
        params = json.dumps(self.params, indent=2, ensure_ascii=False) + "\n"
        return {
            PARAMS_FILE: params.encode(errors="backslashreplace"),
            VARIABLES_FILE: self._variables_file,
            **self._work.starter.files,
        }

    def _for_starter(self) -> dict[str, bytes]:
        script, notes = self._work.script, self._work.notes
        if not (script and script.script.preload):
            return {}
        inputs = {
            each.name: {"kind": "lazy" if each.lazy else each.type if each.takes_files else "value"}
            | ({"notes": notes[each.name]} if each.name in notes else {})
            for each in script.schema.inputs
            if script.script.is_cell or each.type == "table"
        }
        return {languages.INPUTS_FILE: json.dumps(inputs).encode()}

    def _variables(self) -> Mapping[str, str]:
        variables = {
            "OUTPUT_DIR": str(self.output),
            "NODE_CACHED_DIR": str(self.cached),
            # Without this, matplotlib would rebuild its font cache on every run.
            "MPLCONFIGDIR": str(self.cached / ".matplotlib"),
        }
        if self._work.script is None:
            variables["PROJECT_DIR"] = str(self._project.root)
        if self._work.is_shell:
            declared = self._work.script.schema.inputs if self._work.script else []
            as_json = [each.name for each in declared if each.type == "json"]
            variables |= languages.shell_variables(self.params, as_json)
            for name, value in self.inputs.items():
                if name not in as_json and languages.splits_in_a_shell(value):
                    self.warnings.append((_SPLIT.format(name), _SPLIT.format(name)))
            names = [name.upper() for name in self.inputs]
            if len(set(names)) < len(names):
                self.errors.append("Two inputs differ only in case, so they share a variable.")
            if any("\0" in name + value for name, value in variables.items()):
                self.errors.append("An input holds a NUL character, which no shell can take.")
        return variables

    def _value(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._value(name, item) for item in value]
        if isinstance(value, TableInput):
            return self._table(name, value)
        return self._file(value) if isinstance(value, FileInput) else value

    def _file(self, file: FileInput) -> dict[str, Any]:
        from jupyter_agent.tables import file_format

        path = file.path
        if self._folder and SQLITE_LOG in file.members and file_format(path) == "sqlite":
            # Its latest rows are in the log, which SQLite cannot read safely from a sandbox.
            path = self._place() / path.name
            self._snapshots[path] = file.path
        elif self._folder and self._many and file.is_file and path.stat().st_size < 4 * SMALL:
            path = self._place() / path.name
            self._copies[path] = file.path
        else:
            self.mounts += file.mounts
        kind = file_format(file.path) if file.path.exists() else "prefix"
        return {"id": file.id, "path": str(path), "name": path.name, "format": kind}

    def _table(self, name: str, table: TableInput) -> dict[str, Any]:
        source: dict[str, Any] = {"id": "", "path": "", "name": name, "format": "dataframe"}
        if table.query:
            source |= {"format": "query", **table.query.shown}
            if table.query.pending:  # The node is only being saved, and that queries nothing.
                return source
        clean = self._cache.tables.clean(table)
        chosen = chosen_columns(table, clean.copies)
        copies = {PARQUET: clean.folder / PARQUET}
        if CSV in clean.copies.written or (not table.declared.lazy and self._may_read_csv()):
            copies[CSV] = self._cache.tables.csv(clean)
        if self._folder:
            folder = self._place()
            self._links |= {folder / each: stored for each, stored in copies.items()}
            copies = {each: folder / each for each in copies}
        self.warnings += [
            (f"Input `{name}`: {text}", f"Input `{name}`: {discreet}")
            for text, discreet in clean.copies.warnings
        ]
        parquet = str(copies[PARQUET])
        source = self._file(table.file) if table.file else source | {"path": parquet}
        sheet = ({} if table.sheet is None else {"sheet": table.sheet}) | clean.copies.corrected
        path = parquet if table.declared.lazy else str(copies.get(CSV, parquet))
        paths = {"path": path, "parquet": parquet, "source": source["path"]}
        return source | paths | sheet | chosen | {"types": clean.copies.types}

    def _may_read_csv(self) -> bool:
        """Return whether the script may read a table's CSV copy.

        A Python script does so only if it uses the key `path`, or has no pyarrow to read Parquet.
        """
        script, template = self._work.script, self._work.target.template
        if script is None or script.script.type != "python":
            return True
        is_ours = template.runtime == "host" and not template.environment
        has_pyarrow = is_ours or template.image == builtin_templates()["python"].image
        code = b"".join(data for name, data in script.files.items() if name.endswith(".py"))
        return bool(_PATH_KEY.search(code)) or (script.script.preload and not has_pyarrow)

    def _place(self) -> Path:
        """The next numbered folder of the run's inputs/."""
        assert self._folder
        return self._folder / "inputs" / str(next(self._numbers))


def _linked(source: Path, target: Path) -> bool:
    try:
        os.link(source, target)
    except OSError:  # a file system without hard links
        return False
    return True
