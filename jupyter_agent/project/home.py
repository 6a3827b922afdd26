"""The user's own folder, and the key that tells their records from anyone else's."""

import getpass
import hmac
import os
import re
import secrets
from functools import cached_property
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project.storage import draft_in


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid{os.getuid()}"


class Home:
    def __init__(self) -> None:
        if chosen := os.environ.get("JUPYTER_AGENT_HOME"):
            self.path = Path(chosen).expanduser().resolve()
        else:
            from jupyter_core.paths import jupyter_data_dir

            self.path = Path(jupyter_data_dir(), "jupyter-agent").resolve()

    def sign(self, *parts: str) -> str:
        """Return a signature of these parts that only this user can make."""
        message = "".join(f"{len(part)}:{part}" for part in parts)
        return hmac.new(self._key, message.encode(errors="surrogatepass"), "sha256").hexdigest()

    def signed(self, signature: str, *parts: str) -> bool:
        return hmac.compare_digest(str(signature).encode(), self.sign(*parts).encode())

    @cached_property
    def _key(self) -> bytes:
        path = self.path / "audit.key"
        try:
            if not path.exists():
                self._make_key(path)
            key = path.read_bytes()
        except OSError as error:
            raise UserError(
                f"Cannot use {path}: {error.strerror}.",
                hint="Set JUPYTER_AGENT_HOME to a folder that you can write to.",
            ) from error
        if not re.fullmatch(rb"v1:[0-9a-f]{64}\n", key):  # Anyone could sign with an empty key.
            raise UserError(
                f"{path} is damaged, or is from a newer jupyter-agent.",
                hint="Restore it. A new key would not verify your earlier audit entries.",
            )
        return key

    def _make_key(self, path: Path) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = draft_in(path.parent)
        draft.touch(mode=0o600)
        try:
            draft.write_text(f"v1:{secrets.token_hex(32)}\n")
            # A link fails where a rename would replace the key of a process that got here first.
            os.link(draft, path)
        except FileExistsError:
            pass
        except OSError:  # a file system without links
            if not draft.stat().st_size:
                raise
            if not path.exists():
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
