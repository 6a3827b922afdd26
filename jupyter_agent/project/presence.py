"""Whether the process that began something, such as a turn or a request, is still at it."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from jupyter_agent.project.home import Home
from jupyter_agent.project.locks import is_locked, locked

SECONDS_KEPT = 30 * 86400  # How long to keep a lock file that a killed process left.


@contextmanager
def attending(home: Home, thing_id: str) -> Iterator[None]:
    """Hold a lock during the block. The system releases it if this process dies."""
    path = _path(home, thing_id)
    with ExitStack() as stack:
        with suppress(OSError):  # Without the lock the work still goes on; only a crash is missed.
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(path))
            stack.callback(path.unlink, missing_ok=True)
            for old in path.parent.iterdir():
                if old.stat().st_mtime < time.time() - SECONDS_KEPT and not is_locked(old):
                    old.unlink()
        yield


def is_abandoned(home: Home, thing_id: str) -> bool:
    path = _path(home, thing_id)
    return not is_locked(path) and path.exists()


def _path(home: Home, thing_id: str) -> Path:
    return home.path / "attending" / f"{thing_id}.lock"
