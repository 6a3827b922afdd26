"""The audit log: one hash chain for each user, of who did what in a project.

Each entry has a MAC, made with the user's key, that also covers the previous entry's MAC. The
newest MAC, called the head, is kept in the user's own folder, so that removing the last entries is
detected too.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.home import user_name
from jupyter_agent.project.locks import locked


class Head(storage.Stored):
    root: str
    database: str  # This is the id in state.db, which identifies a project that has moved.
    number: int = 0
    mac: str = ""


@dataclass(frozen=True)
class Verification:
    checked: int
    broken_at: int | None = None
    problem: str = ""


class AuditChain:
    def __init__(self, project: ProjectFolder) -> None:
        self._project = project
        self._db = project.db
        self._home = project.home
        self._root = str(project.root)
        self._heads = project.home.path / "audit"
        self._place = hashlib.sha256(self._root.encode(errors="surrogatepass")).hexdigest()[:16]

    def append(self, **fields: Any) -> int:
        """Add an entry, and return its number."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        entry = json.dumps({"format_version": 1, "time": now, "user": user_name(), **fields})
        chain = self._chain
        with self._locked():
            with self._db.transaction() as db:
                # Continue from the head and not from the last row, so that removed entries stay
                # detectable.
                head = self._head()
                last = db.execute(
                    "SELECT number, mac FROM audit WHERE chain = ? ORDER BY number DESC LIMIT 1",
                    [chain],
                ).fetchone()
                # A crash came before the head was written.
                if last and last["number"] > head.number:
                    head.number, head.mac = last["number"], last["mac"]
                head.number += 1
                head.mac = self._mac(head.database, head.number, head.mac, entry)
                db.execute(
                    "INSERT INTO audit VALUES (?, ?, ?, ?)", [chain, head.number, entry, head.mac]
                )
            storage.write_atomic(self._head_path(head.database), head.to_json(), durable=False)
        return head.number

    def entries(self, last: int = -1) -> list[dict[str, Any]]:
        """Return this user's newest entries, oldest first."""
        if not self._db.path.exists():
            return []
        rows = self._db.query(
            "SELECT number, entry FROM audit WHERE chain = ? ORDER BY number DESC LIMIT ?",
            [self._chain, last],
        )
        try:
            return [{"number": row["number"], **json.loads(row["entry"])} for row in rows[::-1]]
        except (ValueError, TypeError) as error:
            raise UserError(
                "The audit chain has an entry that cannot be read.",
                hint="`jupyter-agent audit verify` finds it.",
            ) from error

    def verify(self) -> Verification:
        # Read the head first, so that a concurrent append only makes the chain longer than the
        # head.
        head = self._head()
        rows = self._db.path.exists() and self._db.query(
            "SELECT * FROM audit WHERE chain = ? ORDER BY number", [self._chain]
        )
        mac, checked = "", 0
        for number, row in enumerate(rows or [], 1):
            if row["number"] != number:
                return Verification(checked, number, f"Entry {number} was removed.")
            mac = self._mac(head.database, number, mac, str(row["entry"]))
            if mac != row["mac"] or (number == head.number and mac != head.mac):
                return Verification(checked, number, f"Entry {number} was edited or moved.")
            checked = number
        if checked < head.number:
            problem = f"The chain ends at entry {checked}, but it had {head.number}."
            return Verification(checked, checked + 1, problem)
        for path in self._heads.glob(f"*-{self._place}.json"):
            earlier = storage.load(path, Head)
            if earlier.database != head.database:
                problem = (
                    f"This folder's database was removed or replaced, with {earlier.number} "
                    f"entries. If that was meant, delete {path}."
                )
                return Verification(checked, 1, problem)
        return Verification(checked)

    @property
    def _chain(self) -> str:
        # A chain is identified by the user's key, since two people may both be named `jovyan`.
        return self._home.sign("audit chain")[:16]

    def _mac(self, database: str, number: int, previous: str, entry: str) -> str:
        return self._home.sign("audit", database, str(number), previous, entry)

    def _head_path(self, database: str) -> Path:
        name = hashlib.sha256(database.encode()).hexdigest()[:16]
        return self._heads / f"{name}-{self._place}.json"

    def _head(self) -> Head:
        database = self._project.database_id()
        path = self._head_path(database)
        if path.exists():
            return storage.load(path, Head)
        # A project that moved takes its head along. A copy starts a head of its own.
        for other in self._heads.glob(f"{path.name.split('-')[0]}-*.json"):
            head = storage.load(other, Head)
            if not Path(head.root, self._db.path.relative_to(self._root)).exists():
                other.replace(path)
                head.root = self._root
                storage.save(path, head)
                return head
        return Head(root=self._root, database=database)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep an older head from overwriting a newer one."""
        with ExitStack() as stack:
            try:
                self._heads.mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(self._heads / f"{self._place}.lock"))
            except OSError as error:
                raise UserError(f"Cannot write to {self._heads}: {error.strerror}.") from error
            yield
