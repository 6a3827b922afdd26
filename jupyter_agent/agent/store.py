"""A conversation's turns and histories, kept in the project's database at every step."""

from __future__ import annotations

import json
import secrets
import sqlite3
import time
from dataclasses import dataclass, field
from typing import Self

from pydantic import TypeAdapter

from jupyter_agent.agent.history import FIXED_FIELDS, History
from jupyter_agent.agent.providers.anthropic import read_message
from jupyter_agent.agent.turn import Turn
from jupyter_agent.agent.upgrade import upgraded_call
from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.storage import check_version

FORMAT_VERSION = 2  # In version 1, messages were in the form of Anthropic's API.
KEPT = 20


@dataclass
class Store:
    """The turns, and every history that was sent: the analyst's, sub-agents' and summaries'."""

    project: ProjectFolder
    turns: list[Turn] = field(default_factory=list)
    histories: list[History] = field(default_factory=list)
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    _saved_steps: list[int] = field(default_factory=list)  # How many, of each turn.
    _saved: dict[int, tuple[int, str]] = field(default_factory=dict)

    @classmethod
    def latest(cls, project: ProjectFolder) -> Self:
        """A copy of this user's last conversation: the kernel that had it may still be going."""
        missing = UserError(
            "You have no conversation to resume in this project.", hint="Leave out --resume."
        )
        if not project.db.path.exists():
            raise missing
        store = cls(project)
        with project.db.transaction() as db:
            last = db.execute(
                "SELECT * FROM conversations WHERE owner = ? ORDER BY updated DESC LIMIT 1",
                [_owner(project)],
            ).fetchone()
            if last is None:
                raise missing
            check_version(last["format_version"], FORMAT_VERSION, "The last conversation")
            where = "WHERE conversation_id = ? ORDER BY number"
            for row in db.execute(f"SELECT * FROM turns {where}", [last["id"]]):
                store.turns.append(_read_turn(project, row))
            histories = [
                json.loads(row["head"]) | json.loads(row["progress"]) | {"messages": []}
                for row in db.execute(f"SELECT * FROM histories {where}", [last["id"]])
            ]
            for row in db.execute(f"SELECT * FROM messages {where}", [last["id"]]):
                message = json.loads(row["body"])
                if last["format_version"] == 1:
                    message = read_message(message)
                histories[row["history"]]["messages"].append(message)
        store.histories = TypeAdapter(list[History]).validate_python(histories)
        return store

    def save(self) -> None:
        """Write what has changed. Safe to repeat, so an interrupt in here loses nothing."""
        with self.project.db.transaction() as db:
            touch = "UPDATE conversations SET updated = ? WHERE id = ?"
            if not db.execute(touch, [time.time(), self.id]).rowcount:
                self._begin(db)
            for number in range(max(0, len(self._saved_steps) - 1), len(self.turns)):
                self._save_turn(db, number)
            saved = {n: self._save_history(db, n) for n in range(len(self.histories))}
        self._saved_steps, self._saved = [len(turn.steps) for turn in self.turns], saved

    def _begin(self, db: sqlite3.Connection) -> None:
        """Also after the rows have gone, with the database or to make room."""
        self._saved_steps, self._saved = [], {}
        owner = _owner(self.project)
        db.execute(
            "INSERT INTO conversations VALUES (?, ?, ?, ?)",
            [self.id, owner, time.time(), FORMAT_VERSION],
        )
        db.execute(
            "DELETE FROM conversations WHERE id IN (SELECT id FROM conversations"
            " WHERE owner = ? ORDER BY updated DESC LIMIT -1 OFFSET ?)",
            [owner, KEPT],
        )

    def _save_turn(self, db: sqlite3.Connection, number: int) -> None:
        turn = self.turns[number]
        body = json.dumps(turn.model_dump(exclude={"steps"}))
        db.execute("REPLACE INTO turns VALUES (?, ?, ?)", [self.id, number, body])
        saved = self._saved_steps[number] if number < len(self._saved_steps) else 0
        for n, step in enumerate(turn.steps[saved:], saved):
            body = json.dumps(step.model_dump())
            db.execute("REPLACE INTO steps VALUES (?, ?, ?, ?)", [self.id, number, n, body])

    def _save_history(self, db: sqlite3.Connection, number: int) -> tuple[int, str]:
        history = self.histories[number]
        progress = {k: v for k, v in vars(history).items() if k not in (*FIXED_FIELDS, "messages")}
        mark = json.dumps([progress, [len(m.parts) for m in history.messages[-1:]]])
        count, old_mark = self._saved.get(number, (0, ""))
        if (count, old_mark) != (len(history.messages), mark):
            if number not in self._saved:  # The fixed part is large.
                head = json.dumps(
                    {key: getattr(history, key) for key in FIXED_FIELDS}, default=vars
                )
                db.execute("REPLACE INTO histories VALUES (?, ?, ?, '')", [self.id, number, head])
            db.execute(
                "UPDATE histories SET progress = ? WHERE conversation_id = ? AND number = ?",
                [json.dumps(progress), self.id, number],
            )
            # From the last one saved, which may have grown since.
            for n in range(max(0, count - 1), len(history.messages)):
                body = json.dumps(history.messages[n], default=vars)
                db.execute("REPLACE INTO messages VALUES (?, ?, ?, ?)", [self.id, number, n, body])
        return len(history.messages), mark


def recent_turns(project: ProjectFolder, limit: int = 10, holding: str = "") -> list[Turn]:
    """This user's latest turns, newest first. It takes no write lock.

    `holding` is text that a turn's record must contain, to spare reading the others.
    """
    if not project.db.path.exists():
        return []
    rows = project.db.query(
        "SELECT turns.* FROM turns JOIN conversations ON id = conversation_id"
        " WHERE owner = ? AND format_version <= ? AND instr(body, ?)"
        " ORDER BY updated DESC, number DESC LIMIT ?",
        [_owner(project), FORMAT_VERSION, holding, limit],
    )
    turns = (_read_turn(project, row) for row in rows)
    # A resumed conversation holds copies of the turns before it.
    return list({turn.id: turn for turn in reversed(list(turns))}.values())[::-1]


def _read_turn(project: ProjectFolder, row: sqlite3.Row) -> Turn:
    rows = project.db.query(
        "SELECT body FROM steps WHERE conversation_id = ? AND turn = ? ORDER BY number",
        [row["conversation_id"], row["number"]],
    )
    steps = [json.loads(step["body"]) for step in rows]
    steps = [
        upgraded_call(step) if step["type"] == "call" and "effects" not in step else step
        for step in steps
    ]
    return Turn.model_validate(json.loads(row["body"]) | {"steps": steps})


def _owner(project: ProjectFolder) -> str:
    """Made with the user's key, so a database that came from someone else resumes nothing."""
    return project.home.sign("conversations")
