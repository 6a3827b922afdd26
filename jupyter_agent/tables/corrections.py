"""Options that a person has saved for a file or a pattern of files, in the project's git folder."""

from __future__ import annotations

import glob
import os
import unicodedata
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.results import TableError

FILE_ID = "analysis/table-corrections.json"
# Corrections never apply to the outputs of runs, whatever a pattern says.
_OUTPUTS = "analysis/nodes/"


class Correction(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    # A path from the project's root, or with no slash, a name in any folder. It may hold * and ?.
    files: str
    # The one sheet that the options are for. With no options, it is the sheet to read by default.
    sheet: str = ""
    options: ReadOptions = ReadOptions()

    def fits(self, file_id: str) -> bool:
        pattern, name = (unicodedata.normalize("NFC", each) for each in (self.files, file_id))
        if "/" not in pattern:
            name = name.rpartition("/")[2]
        return fnmatchcase(name, pattern.removeprefix("./")) and not file_id.startswith(_OUTPUTS)


class CorrectionsFile(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    format_version: Literal[1] = 1
    corrections: list[Correction] = []

    @classmethod
    def of(cls, root: Path) -> CorrectionsFile:
        try:
            return cls.model_validate_json((root / FILE_ID).read_text("utf-8-sig", "replace"))
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except ValidationError as error:
            places = [".".join(map(str, each["loc"])) for each in error.errors()]
            if "format_version" in places:
                raise TableError(f"{FILE_ID} is from a newer jupyter-agent; upgrade") from None
            place = f" at `{places[0]}`" if places[0] else ""
            raise TableError(
                f"{FILE_ID} has a mistake{place}: {error.errors()[0]['msg']}"
            ) from None


@dataclass(frozen=True)
class Saved:
    """The corrections that fit one file. A later one overrides an earlier one."""

    corrections: tuple[Correction, ...] = ()

    @classmethod
    def of(cls, path: Path, root: Path | None = None) -> Saved:
        """Load a file's corrections from `root`, or else from its project or the current one."""
        if root is None:
            folders = (*Path(os.path.realpath(path)).parents, Path.cwd(), *Path.cwd().parents)
            root = next((each for each in folders if _is_root(each)), None)
        found = CorrectionsFile.of(root).corrections if root else []
        return cls(tuple(each for each in found if root and each.fits(file_id_of(path, root))))

    @property
    def sheet(self) -> str:
        """The sheet to read when none is chosen."""
        return next((c.sheet for c in self.corrections[::-1] if not c.options.given), "")

    def of_sheet(self, name: str) -> list[Correction]:
        return [each for each in self.corrections if each.sheet in ("", name)]

    def under(self, options: ReadOptions, sheet: str = "") -> ReadOptions:
        """Return the saved options, overridden by those that were given."""
        saved = ReadOptions()
        for each in self.of_sheet(sheet):
            saved = each.options.over(saved)
        return options.over(saved)

    def content(self) -> list[Any]:
        """Return all that can affect a table, for hashing."""
        return [[each.sheet, each.options.given] for each in self.corrections]


def file_id_of(path: Path, root: Path) -> str:
    """Return the path from the root. A file elsewhere gets its name, the same in any clone."""
    real, base = Path(os.path.realpath(path)), os.path.realpath(root)
    return real.relative_to(base).as_posix() if real.is_relative_to(base) else f"../{real.name}"


def pattern_of(path: Path, root: Path) -> str:
    """The pattern that fits just this file."""
    name = glob.escape(file_id_of(path, root))
    return name.removeprefix("../") if "/" in name else f"./{name}"


def _is_root(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (FILE_ID, "jupyter-agent.toml"))
