"""An open project: its root, settings, files and database."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from jupyter_agent.errors import UserError
from jupyter_agent.project import layers
from jupyter_agent.project.database import Database
from jupyter_agent.project.files import Files
from jupyter_agent.project.home import Home
from jupyter_agent.project.ids import slug
from jupyter_agent.project.settings import SETTINGS_FILE
from jupyter_agent.project.storage import write_atomic

P = ParamSpec("P")
T = TypeVar("T")

NEW_SETTINGS = "# This file marks the root of a jupyter-agent project, and holds its settings.\n"
GITIGNORE = """\
# Made by jupyter-agent: what a run makes, and what holds this machine's paths, stays out of git.
/nodes/*/runs/
/nodes/*/cached/
/nodes/*/output
/nodes/*/command.log
/nodes/*/params.json
/nodes/*/env.sh
/workflows/*/last-run.json
__pycache__/
.ipynb_checkpoints/
.*.tmp
"""


def find_root(start: Path) -> Path:
    """The nearest folder upward with a settings file, else the git root, else `start`."""
    home = Path.home().resolve()
    # A stray file or a dotfiles repository must not make the whole home folder one project.
    folders = [start, *(each for each in start.parents if not home.is_relative_to(each))]
    for marker in (SETTINGS_FILE, ".git"):
        for folder in folders:
            if os.path.exists(folder / marker):  # noqa: PTH110 (never raises)
                return folder
    return start


class ProjectFolder:
    """One caller's view of a project. Opening it writes nothing.

    Each kernel, command and request opens its own, so what one configures never reaches another.
    """

    def __init__(self, start: str | os.PathLike[str] = ".") -> None:
        try:
            folder = Path(os.path.realpath(Path(start).expanduser()))
        except FileNotFoundError as error:
            raise UserError("The current folder has been deleted.") from error
        if not os.path.isdir(folder):  # noqa: PTH112 (never raises)
            raise UserError(f"There is no folder {folder}.")
        self.root = find_root(folder)
        self.notebook = ""  # The caller's notebook, as a path from the root, if it is known.
        self.id = slug(self.root.name)
        self.analysis = self.root / "analysis"
        self.state = self.root / ".jupyter-agent"
        self.home = Home()
        self.db = Database(self.state / "state.db", Path(__file__).with_name("migrations"))
        self._configured: layers.Layer = {}
        self._named: set[Path] = set()
        self._instances: dict[object, object] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read the settings again, as each cell does, so that an edit needs no restart."""
        self._check_place()
        settings, self.warnings = layers.load_settings(self.root, self.home.path)
        self.settings = layers.apply_configured(settings, self._configured)
        self.files = Files(self.root, self.settings.data_roots, self.home.path, self._named)

    def configure(self, values: Mapping[str, Any]) -> None:
        """Change settings for this view alone, as `%agent_config` does."""
        self._configured |= layers.conversation_layer(values, self.settings)
        self.refresh()

    def prepare(self) -> None:
        """Create the settings file and .gitignore if they are missing. Call this before a write.

        The settings file marks the root, so that a clone finds the same root.
        """
        self._check_place()
        self.files.inside(self.analysis)
        for path, text in (
            (self.root / SETTINGS_FILE, NEW_SETTINGS),
            (self.analysis / ".gitignore", GITIGNORE),
        ):
            if not os.path.lexists(path):
                write_atomic(path, text)

    def database_id(self) -> str:
        """Return the database's random id, which survives a move, or "" with no database."""
        rows = self.db.query("SELECT id FROM identity")
        return str(rows[0]["id"]) if rows else ""

    def instance(self, kind: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Return this object's single instance of a class, which is made on first use."""
        if kind not in self._instances:
            self._instances[kind] = kind(*args, **kwargs)
        return cast(T, self._instances[kind])

    def _check_place(self) -> None:
        if not os.path.isdir(self.root):  # noqa: PTH112 (never raises)
            # Going on would make the old folder again, without the project's settings.
            raise UserError(
                f"The project's folder {self.root} was moved or deleted.",
                hint="Open the project where it is now; in a notebook, restart the kernel.",
            )
        with suppress(OSError):
            for path in (self.state, *(self.state.iterdir() if self.state.is_dir() else ())):
                if path.is_symlink():  # A link in a clone could send our records anywhere.
                    raise UserError(
                        f"{path} is a link, and the project's records are never kept through one.",
                        hint="Remove the link.",
                    )
