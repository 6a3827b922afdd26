"""A little disk space held back, so that a full disk does not stop a run from being concluded."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder

RESERVE_BYTES = 2**20
FULL_HINT = "Free some space (`jupyter-agent clean` removes earlier runs), and run it again."
_TRIAL_BYTES = 2**15


def keep_reserve(project: ProjectFolder) -> None:
    """Create the reserve file. Call this within `needing_room`, before a run is submitted."""
    project.state.mkdir(exist_ok=True)
    with suppress(FileExistsError), _reserve(project).open("xb") as file:
        file.write(os.urandom(RESERVE_BYTES))  # zeros would be compressed away


@contextmanager
def needing_room(project: ProjectFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not _is_full(error):
            raise
        _reserve(project).unlink(missing_ok=True)
        message = f"The disk of {project.root} is full, so nothing was started."
        raise UserError(message, hint=FULL_HINT) from error


def make_room(project: ProjectFolder) -> bool:
    """Give up the reserve if the disk is full, and say whether it was."""
    if full := _has_no_room(project):
        _reserve(project).unlink(missing_ok=True)
    return full


def is_full_now(project: ProjectFolder) -> bool:
    """Return whether the disk is full. This is quick enough for each poll, but misses quotas."""
    with suppress(OSError):
        return shutil.disk_usage(project.state).free < _TRIAL_BYTES and _has_no_room(project)
    return False


def _has_no_room(project: ProjectFolder) -> bool:
    try:  # Only a write reveals an exhausted quota.
        with tempfile.TemporaryFile(dir=project.state) as trial:
            trial.write(bytes(_TRIAL_BYTES))
    except OSError as error:
        return _is_full(error)
    return False


def _reserve(project: ProjectFolder) -> Path:
    return project.state / "reserve"


def _is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)
