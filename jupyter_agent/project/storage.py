"""Stored files: versioned, checked when read, and written atomically."""

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from jupyter_agent.errors import UserError


class Stored(BaseModel):
    """A JSON file of ours. A subclass that changes its format raises the default version."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    format_version: int = 1

    def to_json(self) -> str:
        try:
            return self.model_dump_json(indent=2) + "\n"  # This is ten times faster than `json`.
        except ValueError:  # A file name is not valid UTF-8.
            return json.dumps(self.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n"


S = TypeVar("S", bound=Stored)


def draft_in(folder: Path) -> Path:
    """Return a temporary path to write before a rename. Tools and git both ignore it."""
    return folder / f".{secrets.token_hex(6)}.tmp"


def write_atomic(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Replace a file whole or not at all. `durable=False` is for files that can be made again."""
    data = content.encode() if isinstance(content, str) else content
    folder = path.parent
    draft = draft_in(folder)
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if path.is_file():
                draft.chmod(path.stat().st_mode)
            os.replace(draft, path)  # noqa: PTH105 (a run writes several, and this is quicker)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that atomically replaces `path`, for content too large for memory.

    The file has no name until it is complete, so a kill leaves nothing behind.
    """
    draft = draft_in(path.parent)
    try:
        with _nameless(path.parent) as file:
            yield file
            file.seek(0)  # Seeking flushes the file.
            try:
                # Older Pythons follow the link only when given `src_dir_fd`, whose value is ignored
                # here.
                os.link(f"/proc/self/fd/{file.fileno()}", draft, src_dir_fd=file.fileno())
            except OSError:  # macOS and NFS cannot give such a file a name
                with draft.open("xb") as named:
                    shutil.copyfileobj(file, named)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _nameless(folder: Path) -> IO[bytes]:
    try:
        return os.fdopen(os.open(folder, getattr(os, "O_TMPFILE", 0) | os.O_RDWR, 0o666), "w+b")
    except OSError:
        return tempfile.TemporaryFile(dir=folder)


def save(path: Path, stored: Stored) -> None:
    write_atomic(path, stored.to_json())


def load(path: Path, model: type[S]) -> S:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    return parse(content, model, str(path))


def parse(content: str | bytes, model: type[S], where: str) -> S:
    """Check a stored file's content; `where` names the file in messages."""
    try:
        data = json.loads(content)
    except ValueError as error:
        raise UserError(f"{where} is not valid JSON: {error}.") from error
    if isinstance(data, dict):
        check_version(
            data.get("format_version"), model.model_fields["format_version"].default, where
        )
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise UserError(f"{where} has a mistake: {explain(error)}.") from error


def check_version(found: Any, supported: int, where: str) -> None:
    if isinstance(found, int) and found > supported:
        raise UserError(
            f"{where} has format version {found}, and this jupyter-agent reads up to {supported}.",
            hint="Upgrade jupyter-agent to open it.",
        )


def explain(error: ValidationError) -> str:
    """A validation error on one line. It quotes no value, since a value may be data or a key."""
    problems = []
    for problem in error.errors()[:5]:
        place = ".".join(map(str, problem["loc"]))
        text = {"missing": "is required", "extra_forbidden": "is not known"}.get(problem["type"])
        reason = problem["msg"].removeprefix("Value error, ")
        if text:
            problems.append(f"`{place}` {text}")
        else:
            problems.append(f"`{place}`: {reason}" if place else reason)
    return "; ".join(problems)
