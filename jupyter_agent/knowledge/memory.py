"""Memories: what the agent has learned, kept in the user's own folder."""

import dataclasses
import json
import os
import secrets
import sqlite3
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.knowledge import words
from jupyter_agent.project.database import Database
from jupyter_agent.project.folder import ProjectFolder

Kind = Literal["note", "fact", "preference", "summary", "event"]

MOST_QUERY_WORDS = 300
# These weights are in units of one rare word. A relevant memory shares at least MIN_WEIGHT with the
# prompt, not counting everyday words. In all, it shares either AMPLE_WEIGHT, or MIN_FRACTION of the
# shorter of the two texts.
AMPLE_WEIGHT, MIN_WEIGHT, MIN_FRACTION = 1.5, 0.5, 0.28


@dataclass(frozen=True)
class Memory:
    content: str
    kind: Kind = "note"
    importance: int = 5
    tags: Sequence[str] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    everywhere: bool = False
    saw_data: bool = False  # A model that could see data wrote it, so it may quote data.
    id: str = ""  # empty until it is saved
    updated: float = 0


@dataclass(frozen=True)
class _Match:
    memory: Memory
    weights: Mapping[str, float]  # These are the weights of the query's words that the memory has.
    whole: float  # the weight of all the query's words

    @property
    def shared(self) -> float:
        return sum(self.weights.values())

    @property
    def relevant(self) -> bool:
        if self.shared < MIN_WEIGHT:
            return False
        own = words.searched(" ".join([self.memory.content, *self.memory.tags]))
        singulars = {word.removesuffix("s") for word in own}
        # A stem alone is weak evidence: "product" and "production" have the same one.
        distinctive = sum(
            weight if word.removesuffix("s") in singulars else weight * words.ORDINARY_WEIGHT
            for word, weight in self.weights.items()
            if weight > words.EVERYDAY_WEIGHT
        )
        return distinctive >= MIN_WEIGHT and self.shared >= min(
            AMPLE_WEIGHT, MIN_FRACTION * min(self.whole, len(own))
        )

    @property
    def rank(self) -> tuple[float, float]:
        memory = self.memory
        brevity = (len(memory.content) + 200) ** -0.15
        return self.shared * brevity * (1 + memory.importance / 50), memory.updated


class _MemoryDatabase(Database):
    def __init__(self, home: Path) -> None:
        super().__init__(home / "memory" / "memory.db", Path(__file__).with_name("migrations"))


class Memories:
    """The user's memories for this project and for all projects. Reading creates no file."""

    def __init__(self, project: ProjectFolder) -> None:
        self._project = project
        self._root = str(project.root).encode(errors="backslashreplace").decode()
        self._db = project.instance(_MemoryDatabase, project.home.path)

    def all(self) -> list[Memory]:
        """Return all the memories, the most recently updated first."""
        return [_memory(row) for row in self._select()]

    def newest(self, kind: Kind) -> list[Memory]:
        """Return the memories of one kind that a model may see, most recently updated first."""
        return list(filter(self._may_be_sent, map(_memory, self._select("kind = ?", [kind]))))

    def find(self, memory_id: str) -> Memory | None:
        return next(map(_memory, self._select("id = ?", [memory_id])), None)

    def get(self, memory_id: str) -> Memory:
        if memory := self.find(memory_id):
            return memory
        raise UserError(
            f"There is no memory `{memory_id}`.",
            hint=suggest(memory_id, (each.id for each in self.all()))
            or "recall_memory gives the ids.",
        )

    def search(self, query: str, limit: int = 5) -> list[Memory]:
        """Return the memories that share a word with a query, the most relevant first."""
        return [match.memory for match in self._matches(query)[:limit]]

    def relevant(self, prompt: str, limit: int = 5) -> list[Memory]:
        """Return the few memories to show the model unasked. Often there are none."""
        matches = [
            each
            for each in self._matches(prompt)
            if each.relevant and self._may_be_sent(each.memory)
        ]
        best = max((match.shared for match in matches), default=0)
        return [match.memory for match in matches if match.shared >= best * 0.4][:limit]

    def save(self, memory: Memory) -> tuple[Memory, bool]:
        """Add a memory, or replace the one with its id. Returns it, and whether it is new.

        Duplicates are merged into it, keeping the highest importance and all tags.
        """
        self._make_folder()
        fingerprint = words.fingerprint(memory.content)
        with self._db.transaction() as db:
            project = self._register_project(db)
            for duplicate in map(_memory, self._select("fingerprint = ?", [fingerprint])):
                if duplicate.id != memory.id:
                    memory = _merged(memory, duplicate)
                    _delete(db, duplicate.id)
            created = not memory.id
            _delete(db, memory.id)
            memory = dataclasses.replace(
                memory, id=memory.id or f"m-{secrets.token_hex(5)}", updated=time.time()
            )
            added = db.execute(
                "INSERT INTO memories (id, project, kind, content, fingerprint, importance, tags,"
                " metadata, saw_data, updated) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    memory.id,
                    None if memory.everywhere else project,
                    memory.kind,
                    memory.content,
                    fingerprint,
                    memory.importance,
                    json.dumps(list(memory.tags)),
                    json.dumps(dict(memory.metadata)),
                    memory.saw_data,
                    memory.updated,
                ],
            )
            text = words.indexed(" ".join([memory.content, *memory.tags]))
            db.execute("INSERT INTO search (rowid, words) VALUES (?, ?)", [added.lastrowid, text])
        return memory, created

    def forget(self, memory_id: str) -> bool:
        """Delete a memory, and return whether it existed. Another project's cannot be deleted."""
        if not self.find(memory_id):
            return False
        with self._db.transaction() as db:
            existed = _delete(db, memory_id)
            # Until the index is rewritten, it still holds the words of what was deleted.
            db.execute("INSERT INTO search (search) VALUES ('optimize')")
        return existed

    def _matches(self, query: str) -> list[_Match]:
        wanted = words.searched(query)[:MOST_QUERY_WORDS]
        rows = {row["number"]: row for row in self._select()} if wanted else {}
        shared: dict[int, dict[str, float]] = defaultdict(dict)
        whole = 0.0
        # Search word by word, because FTS5's own rank orders matches but cannot tell that the best
        # one is poor.
        for word in wanted if rows else ():
            found = self._db.query("SELECT rowid FROM search WHERE words MATCH ?", [f'"{word}"'])
            holders = [number for (number,) in found if number in rows]
            whole += (weight := words.weight(word, len(holders), len(rows)))
            for number in holders:
                shared[number][word] = weight
        matches = (_Match(_memory(rows[number]), shared[number], whole) for number in shared)
        return sorted(matches, key=lambda each: each.rank, reverse=True)

    def _may_be_sent(self, memory: Memory) -> bool:
        return self._project.settings.share == "sample" or not memory.saw_data

    def _select(self, where: str = "1", values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        projects = ", ".join(map(str, self._project_ids()))
        return self._db.query(
            f"SELECT * FROM memories WHERE (project IS NULL OR project IN ({projects}))"
            f" AND {where} ORDER BY updated DESC, number DESC",
            values,
        )

    def _project_ids(self) -> list[int]:
        """Return the ids of this project's rows: one for its path, and any for its former paths.

        A copy has the same identity too, but its original is still in place.
        """
        if not self._db.path.exists():
            return []
        rows = self._db.query(
            "SELECT id, root FROM projects WHERE root = ? OR identity = ?",
            [self._root, self._identity() or None],
        )
        state = self._project.db.path.relative_to(self._project.root)
        return [
            row["id"]
            for row in rows
            if row["root"] == self._root or not os.path.exists(Path(row["root"], state))  # noqa: PTH110
        ]

    def _identity(self) -> str:
        try:
            return self._project.database_id()
        except UserError:  # memories don't need the project's database
            return ""

    def _register_project(self, db: sqlite3.Connection) -> int:
        """Merge this project's rows into one with its current path, and return that row's id."""
        earlier = self._project_ids()
        db.execute(
            "INSERT INTO projects (root, identity) VALUES (?, ?)"
            " ON CONFLICT (root) DO UPDATE SET identity = excluded.identity",
            [self._root, self._identity()],
        )
        [(current,)] = db.execute("SELECT id FROM projects WHERE root = ?", [self._root])
        for old in set(earlier) - {current}:
            db.execute("UPDATE memories SET project = ? WHERE project = ?", [current, old])
            db.execute("DELETE FROM projects WHERE id = ?", [old])
        return int(current)

    def _make_folder(self) -> None:
        try:
            for folder in (self._project.home.path, self._db.path.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(
                f"Cannot keep memories in {self._db.path.parent}: {error.strerror}.",
                hint="Set JUPYTER_AGENT_HOME to a folder that you can write to.",
            ) from error


def _delete(db: sqlite3.Connection, memory_id: str) -> bool:
    db.execute("PRAGMA secure_delete = ON")
    db.execute(
        "DELETE FROM search WHERE rowid = (SELECT number FROM memories WHERE id = ?)", [memory_id]
    )
    return db.execute("DELETE FROM memories WHERE id = ?", [memory_id]).rowcount > 0


def _merged(new: Memory, old: Memory) -> Memory:
    return Memory(
        new.content,
        old.kind if new.kind == "note" else new.kind,
        max(new.importance, old.importance),
        tuple(dict.fromkeys([*old.tags, *new.tags])),
        {**old.metadata, **new.metadata},
        new.everywhere or old.everywhere,
        new.saw_data or old.saw_data,
        new.id or old.id,
    )


def _memory(row: sqlite3.Row) -> Memory:
    return Memory(
        row["content"],
        row["kind"],
        row["importance"],
        tuple(json.loads(row["tags"])),
        json.loads(row["metadata"]),
        row["project"] is None,
        bool(row["saw_data"]),
        row["id"],
        row["updated"],
    )
