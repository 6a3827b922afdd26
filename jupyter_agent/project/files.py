"""File ids, and the one check of which paths a tool may read or write."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jupyter_agent.errors import OutOfBounds, UserError, suggest
from jupyter_agent.project.settings import SETTINGS_FILE

_KEY_FILE = re.compile(
    r".*\.(pem|key|p12|pfx|ppk|jks|keystore|kdbx|keytab|env)"
    r"|id_(rsa|dsa|ecdsa|ed25519)([._-].*)?"
    r"|(credentials|secrets?)(\.(json|toml|ya?ml|ini|cfg|txt|csv))?"
    r"|(client_secret|service[-_]account).*\.json|token\.json|kaggle\.json|.*accesskeys\.csv",
    re.IGNORECASE | re.DOTALL,
)
_MANIFESTS = {
    "scripts": ("script.json",),
    "datasets": ("dataset.json",),
    "workflows": ("workflow.json", "last-run.json"),
    "reports": ("report.json",),
}


def is_private(name: str) -> bool:
    """Whether a name is that of a hidden file or a key file, which no tool reads or writes."""
    return name.startswith(".") or _KEY_FILE.fullmatch(name) is not None


class Files:
    """The files of a project and its data roots, and those outside that a person has named."""

    def __init__(
        self, root: Path, data_roots: Mapping[str, str], home: Path, named: set[Path]
    ) -> None:
        self.root = root
        self.data_roots = {name: _real(_expand(path)) for name, path in data_roots.items()}
        self._home = home
        self._named = named

    def locate(self, file_id: str) -> Path:
        """The path that an id or a path means. It checks nothing and follows no link."""
        if not file_id or "\0" in file_id:
            raise UserError("A file's id cannot be empty or hold a null character.")
        name, colon, rest = file_id.partition(":")
        if colon and name in self.data_roots:
            return _as_stored(Path(os.path.normpath(self.data_roots[name] / rest.lstrip("/"))))
        expanded = _expand(file_id) if file_id.startswith("~") else file_id
        return _as_stored(Path(os.path.normpath(os.path.join(self.root, expanded))))  # noqa: PTH118

    def from_variable(self, value: Any) -> Any:
        """A variable's path or paths. One that leads nowhere from the root is tried from the
        kernel's folder, as pandas would take it in a notebook that is in a subfolder.
        """
        if isinstance(value, list | tuple):
            return [self.from_variable(item) for item in value]
        if isinstance(value, str | os.PathLike) and os.path.lexists(value):
            text = os.fsdecode(value)
            if not os.path.lexists(self.locate(text)):
                return self.id_of(Path(os.path.normpath(Path.cwd() / text)))
        return value

    def id_of(self, path: Path) -> str:
        if (parts := _below(path, self.root)) is not None:
            return "/".join(parts) or "."
        for name, folder in self.data_roots.items():
            if path.is_relative_to(folder):
                return f"{name}:{path.relative_to(folder).as_posix()}"
        if path.is_relative_to(Path.home()):
            return f"~/{path.relative_to(Path.home()).as_posix()}"
        return str(path)

    def normal_id(self, file_id: str) -> str:
        """Return a path's canonical id. This checks nothing and follows no link."""
        return self.id_of(self.locate(file_id))

    def admit(self, file_id: str) -> None:
        """Let tools read one file outside the project. Only for an id that a person typed."""
        path = self.locate(file_id)
        # A link inside the project may have come with a clone: its target was not named.
        if self._base(path) is None and os.path.isfile(path):  # noqa: PTH113 (never raises)
            self._named.add(_real(path))

    def inside(self, path: Path) -> Path:
        """Return the path unchanged, or raise if a link leads it outside the project."""
        if _below(_real(path), self.root) is None:
            raise UserError(f"{path} is a link that leads outside the project.")
        return path

    def readable(self, file_id: str, *, must_exist: bool = True) -> Path:
        """The real path of a file or folder that tools may read."""
        path = self.locate(file_id)
        real = _real(path)
        if real in self._named and self._base(real) is None:
            if is_private(real.name) or real.parent.name.startswith(".") or self._is_own(real):
                raise _private(file_id)
        else:
            self._check_inside(file_id, path, real)
        if must_exist and not os.path.exists(real):  # noqa: PTH110 (never raises)
            raise UserError(f"There is no file `{file_id}`.", hint=self._nearest(path))
        if must_exist and not (real.is_file() or real.is_dir()):
            raise UserError(f"`{file_id}` is not an ordinary file.")
        return real

    def writable(self, file_id: str) -> Path:
        """The real path of a file that tools may write."""
        path = self.locate(file_id)
        real = _real(path)
        self._check_inside(file_id, path, real)
        for parts in (self._in_analysis(path), self._in_analysis(real)):
            if parts[:1] in (("nodes",), ("recordings",)):
                raise OutOfBounds(
                    f"`{file_id}` is in analysis/{parts[0]}, which tools never write."
                )
            if len(parts) >= 3 and parts[2] in _MANIFESTS.get(parts[0], ()):
                raise OutOfBounds(
                    f"`{file_id}` is a manifest, which file tools never write.",
                    hint=f"Use the tools for {parts[0]}.",
                )
        named = SETTINGS_FILE in (part.casefold() for part in real.parts)
        if named or real == _real(self.root / SETTINGS_FILE):
            raise OutOfBounds(f"`{file_id}` holds settings, which only a person may change.")
        in_script = self._in_analysis(real)[:1] == ("scripts",) and self.covered_by_grant(real)
        if real.suffix.casefold() == ".ipynb" and not in_script:
            raise UserError(
                f"`{file_id}` is a notebook, and writing to an open notebook damages it.",
                hint="Use insert_cell, or a script of type jupyter.",
            )
        if os.path.exists(real) and not real.is_file():  # noqa: PTH110 (never raises)
            raise UserError(f"`{file_id}` is not an ordinary file.")
        # An atomic rename ignores the file's mode, and people often protect raw data with that
        # mode.
        if os.path.exists(real) and not real.stat().st_mode & 0o222:  # noqa: PTH110
            raise UserError(f"`{file_id}` is read-only.")
        return real

    def covered_by_grant(self, real: Path) -> bool:
        """Return whether the `write` grant covers this path.

        It covers only files that cannot run code or change behaviour outside a container.
        """
        parts = self._in_analysis(real)
        if len(parts) < 3:
            return parts == ("state.md",)
        return parts[0] in ("scripts", "datasets") or (
            parts[0] == "reports" and real.suffix in (".md", ".txt")
        )

    def matching(self, pattern: str) -> list[str]:
        """Sorted ids of readable files. A pattern is a folder, or a glob on the id or the name."""
        fixed = re.split(r"[*?\[]", pattern, maxsplit=1)[0]
        if pattern and fixed == pattern and self.locate(pattern).is_dir():
            fixed, pattern = f"{pattern}/", ""
        folder = fixed[: max(fixed.rfind("/"), fixed.find(":")) + 1]
        start = self.readable(folder or ".", must_exist=False)
        # The part before the first wildcard may be an absolute path or go through a link.
        rest = pattern.removeprefix(folder).replace("**/", "*") or "*"
        fits = re.compile(fnmatch.translate(_composed(rest)), re.IGNORECASE).match
        prefix = self.id_of(start / "_")[:-1]
        return sorted(
            prefix + name
            for name in self.walk(start)
            if fits(_composed(name)) or (not folder and fits(_composed(name).rpartition("/")[2]))
        )

    def walk(self, folder: Path) -> Iterator[str]:
        """Readable files under a real folder, as paths from it.

        Node folders are entered only from within analysis/nodes, and environments not at all: both
        would bury the user's own files.
        """
        skipped = {str(self.root / "analysis" / "nodes"), str(self._home)}
        pending = [(str(folder), "")]
        while pending:
            directory, prefix = pending.pop()
            try:
                with os.scandir(directory) as scan:
                    entries = list(scan)
            except OSError:
                continue
            if any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries) and prefix:
                continue
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if not (
                        entry.name.startswith(".")
                        or entry.name in ("__pycache__", "node_modules")
                        or entry.path in skipped
                    ):
                        pending.append((entry.path, f"{prefix}{entry.name}/"))
                elif not is_private(entry.name) and self._is_readable_file(entry):
                    yield prefix + entry.name

    def _is_readable_file(self, entry: os.DirEntry[str]) -> bool:
        if not entry.is_symlink():
            return entry.is_file()
        try:
            self._check_inside(entry.name, Path(entry.path), _real(Path(entry.path)))
        except UserError:
            return False
        return os.path.isfile(entry.path)  # noqa: PTH113 (never raises)

    def _check_inside(self, file_id: str, path: Path, real: Path) -> None:
        if self._base(real) is None:
            how = "a link that leads outside" if self._base(path) else "outside"
            raise OutOfBounds(
                f"`{file_id}` is {how} the project and its data roots.",
                hint="A person can name one file with @file:PATH, or add a folder to `data_roots`.",
            )
        for each in {path, real}:
            base = self._base(each)
            parts = each.parts[len(base.parts) :] if base else ()
            if any(part.startswith(".") for part in parts) or self._is_own(each):
                raise _private(file_id)
            if parts and is_private(parts[-1]) and not os.path.isdir(each):  # noqa: PTH112
                raise _private(file_id)
        for parent in path.parents if path != real else ():  # Equal paths involve no link.
            run_folder = self._run_folder(_real(parent))
            if run_folder and not real.is_relative_to(run_folder):
                raise OutOfBounds(f"`{file_id}` is a link that leads out of its run's folder.")

    def _run_folder(self, real: Path) -> Path | None:
        """The folder that a run could write, if this path is in one."""
        match self._in_analysis(real):
            case ("nodes", _, "runs", _, *rest) | ("nodes", _, "cached", *rest):
                return real.parents[len(rest) - 1] if rest else real
        return None

    def _base(self, path: Path) -> Path | None:
        roots = (self.root, *self.data_roots.values())
        bases = [base for base in roots if _below(path, base) is not None]
        return max(bases, key=lambda base: len(base.parts), default=None)

    def _is_own(self, path: Path) -> bool:
        return _below(path, self._home) is not None and _below(self.root, self._home) is None

    def _in_analysis(self, path: Path) -> tuple[str, ...]:
        """Return a path's parts below analysis/, if any, case-folded since macOS ignores case."""
        parts = tuple(part.casefold() for part in _below(path, self.root) or ())
        return parts[1:] if parts[:1] == ("analysis",) else ()

    def _nearest(self, path: Path) -> str:
        # The search is bounded, so that a typo in a huge project is still answered at once.
        ids: list[str] = []
        folders = [self.root]
        if self._base(_real(path.parent)) and _real(path.parent) != self.root:
            folders.insert(0, _real(path.parent))
        for folder in folders:
            prefix = self.id_of(folder / "_")[:-1]
            ids += (prefix + name for name, _ in zip(self.walk(folder), range(2000), strict=False))
        same_name = [each for each in ids if each.rpartition("/")[2] == path.name]
        if same_name:
            return f"Did you mean {same_name[0]!r}?"
        return suggest(self.id_of(path), set(ids)) or "Ids are paths from the project's root."


def _private(file_id: str) -> UserError:
    return OutOfBounds(f"`{file_id}` is a hidden file or a key file, which tools never touch.")


def _expand(path: str) -> Path:
    return Path.home() / path[2:] if path == "~" or path.startswith("~/") else Path(path)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _as_stored(path: Path) -> Path:
    """The path as the disk spells it. A Mac stores é as two characters, where people type one."""
    if str(path).isascii() or os.path.lexists(path):
        return path
    folder = _as_stored(path.parent)
    spellings = (unicodedata.normalize(form, path.name) for form in ("NFC", "NFD"))
    return folder / next((name for name in spellings if os.path.lexists(folder / name)), path.name)


def _real(path: Path) -> Path:
    # `Path.resolve` raises on a loop of links.
    real = os.path.realpath(path)
    return path if real == str(path) else Path(real)


def _below(path: Path, base: Path) -> tuple[str, ...] | None:
    """A path's parts below a folder; None if it is elsewhere. `relative_to` is ten times slower."""
    depth = len(base.parts)
    return path.parts[depth:] if path.parts[:depth] == base.parts else None
