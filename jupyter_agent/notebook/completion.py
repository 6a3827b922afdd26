"""Tab completion of references, skills and options. It lists one folder at a time, for speed."""

from __future__ import annotations

import heapq
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult

from jupyter_agent.errors import UserError
from jupyter_agent.notebook.lines import SCRIPT_TYPES, options_of
from jupyter_agent.notebook.namespace import Namespace

if TYPE_CHECKING:
    from jupyter_agent.project.folder import ProjectFolder

MAX_COMPLETIONS = 200
LARGE_FOLDER = 20_000
_MAGIC = re.compile(r"\s*%%?(agent(?:_[a-z]+)?|script)[ \t]+(.*)")
_REFERENCE = re.compile(r"""(?<![A-Za-z0-9_@])@(?:(\w+):(?:"([^"]*)|([^\s"]*))|(\w*))$""")
_OPTIONS_SO_FAR = re.compile(r"(?:--into\s+\S+\s+|--\S+\s+)*")
_FOLDERS = {
    "script": "script",
    "analysis_node": "node",
    "dataset": "dataset",
    "workflow": "workflow",
    "report": "report",
}


class _NoCompletions(list[SimpleCompletion]):
    """An empty list that counts as not empty, or IPython would offer Python's names instead."""

    def __len__(self) -> int:
        return 1


class Completer:
    _project: ProjectFolder

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._cached_listing: tuple[Path, int, list[str]] | None = None

    def complete(self, context: CompletionContext) -> SimpleMatcherResult:
        line = context.text_until_cursor
        match = _MAGIC.fullmatch(line)
        in_prompt = re.match(r"\s*%%agent\s", context.full_text) and not line.startswith("%%")
        fragment, kind, found = "", "", list[str]()
        if match or in_prompt:
            from jupyter_agent.project.folder import ProjectFolder

            with suppress(UserError, OSError):  # running the cell will say what is wrong
                self._project = self._namespace.project or ProjectFolder()
                fragment, kind, found = self._complete_word(
                    *match.groups() if match else ("agent", line)
                )
        completions = [SimpleCompletion(text, type=kind) for text in found]
        return {
            "completions": _NoCompletions() if kind == "path" and not found else completions,
            "matched_fragment": fragment,
            "suppress": True,
            "ordered": True,
        }

    def _complete_word(self, magic: str, typed: str) -> tuple[str, str, list[str]]:
        """Return the text to replace, its kind, and its completions."""
        if reference := _REFERENCE.search(typed):
            return reference[0], "path", self._references(*reference.groups())
        *before, word = re.split(r"\s+", typed)
        return word, "param", _starting_with(self._candidates(magic, before, word), word)

    def _candidates(self, magic: str, before: list[str], word: str) -> Iterable[str]:
        if magic == "agent":
            if not _OPTIONS_SO_FAR.fullmatch("".join(f"{each} " for each in before)):
                return ()
            if word.startswith("/"):
                from jupyter_agent.knowledge.skills import Skills

                return (f"/{name}" for name in Skills(self._project).names())
        if word.startswith("-"):
            return options_of(magic).flags
        match magic, before[-1:]:
            case "script", ["--type"]:
                return SCRIPT_TYPES
            case "script", ["--template"]:
                return self._project.settings.templates
            case "script", ["--name"]:
                return self._ids("script", word)
            case "agent_config", _:
                return self._settings(word)
            case "agent_run", []:
                return ("@script:", "@analysis_node:", "@workflow:")
            case "agent_run", _:
                return self._inputs(before)
            case "agent_export", []:
                return ("@report:", "@analysis_node:", "@workflow:")
            case "agent_show", []:
                return self._references(None, None, None, "")
        return ()

    def _references(
        self, kind: Any, quoted: str | None, bare: str | None, start_of_kind: str | None
    ) -> list[str]:
        from jupyter_agent.project.references import Kind, Reference

        if kind is None:
            return [f"@{each}:" for each in get_args(Kind) if each.startswith(start_of_kind)]
        texts = [str(Reference(kind, each)) for each in self._ids(kind, quoted or bare or "")]
        # A folder's quote stays open, so that the next Tab goes on inside it.
        return [text[:-1] if text.endswith('/"') else text for text in texts]

    def _ids(self, kind: str, start: str) -> list[str]:
        if kind == "var":
            return _starting_with(self._namespace.variables, start)
        if kind == "db":
            from jupyter_agent.databases.connections import connections

            return _starting_with(connections(self._project), start)
        if kind == "container":
            return _starting_with(self._project.settings.templates, start)
        if kind == "file" and start.startswith("$"):
            variables = self._namespace.variables.items()
            paths = (f"${k}" for k, v in variables if issubclass(type(v), str | os.PathLike))
            return _starting_with(paths, start)
        if kind == "file":
            return self._files(start)
        if kind not in _FOLDERS:
            return []
        folder = self._project.analysis / f"{_FOLDERS[kind]}s"
        names = _starting_with(self._names(folder), start)
        return [name for name in names if (folder / name / f"{_FOLDERS[kind]}.json").is_file()]

    def _files(self, start: str) -> list[str]:
        from jupyter_agent.project.files import is_private

        files = self._project.files
        root, colon, _ = start.partition(":")
        cut = max(start.rfind("/") + 1, len(root) + 1 if colon and root in files.data_roots else 0)
        prefix, folder = start[:cut], files.locate(start[:cut] or ".")
        found = [
            f"{prefix}{name}/" if os.path.isdir(folder / name) else prefix + name  # noqa: PTH112
            for name in _starting_with(self._names(folder), start[cut:])
            if not is_private(name) and name != "__pycache__"
        ]
        return found + _starting_with(
            (f"{name}:" for name in files.data_roots if not prefix), start
        )

    def _settings(self, word: str) -> Iterable[str]:
        from jupyter_agent.project.layers import TABLES

        fields = type(self._project.settings).model_fields
        key, equals, _ = word.partition("=")
        if not equals:
            return (f"{name}=" for name in fields if name not in (*TABLES, "format_version"))
        choices = get_args(fields[key].annotation) if key in fields else ()
        return (f"{key}={choice}" for choice in choices if isinstance(choice, str) and choice)

    def _inputs(self, before: list[str]) -> Iterable[str]:
        from jupyter_agent.tools.actions.typed import inputs_of
        from jupyter_agent.tools.context import Context

        reference = next((word for word in before if word.startswith("@")), "")
        inputs, _ = inputs_of(Context(self._project, "magic"), reference)
        return (f"{each.name}=" for each in inputs)

    def _names(self, folder: Path) -> list[str]:
        """List a folder. The last large one is cached, since 100,000 files take 0.1 seconds."""
        try:
            changed = folder.stat().st_mtime_ns
            if self._cached_listing and self._cached_listing[:2] == (folder, changed):
                return self._cached_listing[2]
            names = os.listdir(folder)  # noqa: PTH208 (a Path for each name is slow)
        except OSError:
            return []
        if len(names) > LARGE_FOLDER:
            self._cached_listing = (folder, changed, names)
        return names


def _starting_with(names: Iterable[str], start: str) -> list[str]:
    """Return the sorted names that have this prefix, up to a limit.

    The very last name is always included, because a frontend inserts the prefix that all
    completions share.
    """
    fitting = [name for name in names if name.startswith(start)]
    if len(fitting) <= MAX_COMPLETIONS:
        return sorted(fitting)
    return [*heapq.nsmallest(MAX_COMPLETIONS - 1, fitting), max(fitting)]
