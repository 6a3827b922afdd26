"""Skills: folders of instructions in the Agent Skills format, `<name>/SKILL.md`."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, cast, get_args

import yaml

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project.files import is_private
from jupyter_agent.project.folder import ProjectFolder

Mode = Literal["auto", "always", "manual"]
Source = Literal["project", "user", "built-in"]

MAIN_FILE = "SKILL.md"
LARGEST_MAIN_FILE = 200_000
LONGEST_DESCRIPTION = 1024  # the format's own limit
MOST_RESOURCES = 200

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)?---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)
_NAME = re.compile(r"\w[\w.-]{0,63}")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    mode: Mode
    source: Source
    folder: Path  # with links resolved
    body: str

    def resources(self) -> list[str]:
        """Return the other readable files of the skill's folder, as relative paths."""
        return sorted(islice(self._walk(), MOST_RESOURCES))

    def resource(self, path: str) -> Path:
        """Return the real path of one file of this skill."""
        real = _inside(self.folder, path)
        if not os.path.isfile(real):  # noqa: PTH113 (never raises)
            raise UserError(
                f"The skill `{self.name}` has no file `{path}`.",
                hint=suggest(path, self.resources()) or "get_skill lists its resources.",
            )
        return real

    def _walk(self) -> Iterator[str]:
        for directory, folders, names in os.walk(self.folder):
            folders[:] = sorted(
                name
                for name in folders
                if not name.startswith(".") and name not in ("__pycache__", "node_modules")
            )
            for name in sorted(names):
                path = Path(directory, name).relative_to(self.folder).as_posix()
                try:
                    if path != MAIN_FILE and _inside(self.folder, path).is_file():
                        yield path
                except (UserError, OSError):
                    continue


class Skills:
    """The skills on disk now. A project's overrides the user's, which overrides a built-in one.

    One that cannot be loaded is left out, and `warnings` says why.
    """

    def __init__(self, project: ProjectFolder) -> None:
        self.warnings: list[str] = []
        self._project = project
        self._skills: dict[str, Skill] = {}
        self._add("project", project.analysis / "skills")
        self._add("user", project.home.path / "skills")
        self._add("built-in", Path(__file__).with_name("builtin"))

    def __iter__(self) -> Iterator[Skill]:
        """Iterate over the project's skills, then the user's, then the built-in ones."""
        return iter(self._skills.values())

    def with_mode(self, mode: Mode) -> list[Skill]:
        return [skill for skill in self if skill.mode == mode]

    def names(self) -> list[str]:
        return sorted(self._skills)

    def get(self, name: str) -> Skill:
        if skill := self._skills.get(name.removeprefix("/")):
            return skill
        raise UserError(
            f"There is no skill `{name}`.",
            hint=suggest(name, self._skills) or f"There are: {', '.join(self.names()[:30])}.",
        )

    def _add(self, source: Source, parent: Path) -> None:
        try:
            folders = sorted(parent.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self.warnings.append(f"The skills in {parent} were left out: {error.strerror}.")
            return
        for folder in folders:
            if folder.name.startswith((".", "_")) or os.path.isfile(folder):  # noqa: PTH113
                continue
            try:
                real = Path(os.path.realpath(folder))
                if source == "project":
                    self._check_cloned(_inside(real, MAIN_FILE))
                skill = _load(real, folder.name, source)
                first = self._skills.setdefault(skill.name, skill)
                if first is not skill and first.source == source:
                    raise UserError(f"{first.folder} already has the name `{skill.name}`.")
            except (UserError, OSError) as error:
                reason = f"{error.strerror}." if isinstance(error, OSError) else str(error)
                self.warnings.append(f"The skill in {folder} was left out: {reason}")

    def _check_cloned(self, main: Path) -> None:
        """Refuse a project's skill that links to where the file tools may not read.

        Such a link may have come with a clone.
        """
        project = self._project
        parts = main.relative_to(project.root).parts if main.is_relative_to(project.root) else ()
        if not parts or any(part.startswith(".") for part in parts):
            raise UserError(
                "It is a link that leads outside the project, or into a hidden folder.",
                hint=f"Copy it in, or link to it from {project.home.path / 'skills'}.",
            )
        in_nodes = [part.casefold() for part in parts[:2]] == ["analysis", "nodes"]
        if in_nodes or project.files.covered_by_grant(main):
            raise UserError("It is a link into a folder that the agent or a run can write.")
        project.files.readable(str(main), must_exist=False)


def _inside(folder: Path, path: str) -> Path:
    """Return the real path of something in a skill's folder. Hidden and key files are refused."""
    if not path or "\0" in path:
        raise UserError("A resource's path cannot be empty or hold a null character.")
    named = Path(os.path.normpath(folder / path))
    real = Path(os.path.realpath(named))
    for each in (named, real):
        if not each.is_relative_to(folder):
            raise UserError(f"`{path}` leads out of the skill's folder.")
        parts = each.relative_to(folder).parts
        if any(part.startswith(".") for part in parts) or (parts and is_private(parts[-1])):
            raise UserError(f"`{path}` is a hidden file or a key file, which tools never touch.")
    return real


def _load(folder: Path, folder_name: str, source: Source) -> Skill:
    main = _inside(folder, MAIN_FILE)
    if not main.is_file():
        raise UserError(f"It has no {MAIN_FILE}.")
    if main.stat().st_size > LARGEST_MAIN_FILE:
        raise UserError(
            f"{MAIN_FILE} is larger than {LARGEST_MAIN_FILE:,} bytes.",
            hint="Move the details to other files of its folder.",
        )
    try:
        parts = _FRONT_MATTER.fullmatch(main.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{MAIN_FILE} is not UTF-8 text.") from error
    if parts is None:
        raise UserError(f"{MAIN_FILE} must start with a name and a description between --- lines.")
    fields = _fields(parts[1] or "")
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        raise UserError(f"{MAIN_FILE} needs a `description` that says when to use the skill.")
    # Some skills in the wild have a title there, which could not be typed after a slash.
    names = (fields.get("name"), folder_name)
    name = next((each for each in names if isinstance(each, str) and _NAME.fullmatch(each)), None)
    if name is None:
        raise UserError("Its `name` must be up to 64 letters, digits and hyphens.")
    description = " ".join(description.split())[:LONGEST_DESCRIPTION]
    return Skill(name, description, _mode(fields), source, folder, parts[2].strip())


def _fields(text: str) -> dict[str, Any]:
    # Skills written for other agents have lines such as `description: Use when: ...`, which are not
    # valid YAML.
    lenient = re.sub(r"(?m)^([\w-]+):[ \t]+(?=[^\s\"'|>].*(?::\s|\] ))", r"\1: >-\n  ", text)
    problem = "is not a list of `key: value` lines"
    for attempt in (text, lenient):
        try:
            # This loader makes only text, lists and maps: `name: 2024` and `no` stay as written.
            fields = yaml.load(attempt, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            if attempt is text:
                problem = "is not valid YAML" + (f" (line {mark.line + 2})" if mark else "")
        else:
            if isinstance(fields, dict):
                return fields
    raise UserError(f"The top of {MAIN_FILE} {problem}.")


def _mode(fields: dict[str, Any]) -> Mode:
    # The format's validator allows custom keys only under `metadata`.
    metadata = fields.get("metadata")
    nested = metadata.get("mode") if isinstance(metadata, dict) else None
    for mode in (fields.get("mode"), nested):
        if mode in get_args(Mode):
            return cast(Mode, mode)
    # Another agent uses `mode` as a true-or-false flag, which is ignored here.
    if fields.get("mode") not in (None, "", "true", "false"):
        raise UserError("Its `mode` must be auto, always or manual.")
    return "manual" if fields.get("disable-model-invocation") in ("true", "True") else "auto"
