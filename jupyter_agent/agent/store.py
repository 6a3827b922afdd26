"""A conversation's turns and histories, kept in the project's database at every step."""

from __future__ import annotations

import json
import secrets
import sqlite3
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from pydantic import TypeAdapter

from jupyter_agent.agent.history import FIXED_FIELDS, History
from jupyter_agent.agent.providers.anthropic import read_message
from jupyter_agent.agent.turn import Trace, Turn
from jupyter_agent.agent.upgrade import upgraded_call
from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.presence import is_abandoned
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
    # This counts the saved steps of each turn.
    _saved_steps: list[int] = field(default_factory=list)
    _saved: dict[int, tuple[int, str]] = field(default_factory=dict)

    @classmethod
    def latest(
        cls, project: ProjectFolder, turn_id: str = "", cell_ids: Collection[str] = ()
    ) -> Self:
        """Load a copy of one of this user's conversations, since its kernel may still be using it.

        It is the latest conversation that has this turn, or else the latest of the caller's
        notebook.
        """
        wanted = _to_resume(project, turn_id, cell_ids)
        store = cls(project)
        with project.db.transaction() as db:
            last = db.execute("SELECT * FROM conversations WHERE id = ?", [wanted]).fetchone()
            if last is None:
                raise UserError("That conversation is no longer kept.")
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
        """Insert the conversation's row, and remove old conversations.

        This also runs if the row was deleted, so that everything is saved again.
        """
        self._saved_steps, self._saved = [], {}
        owner = _owner(self.project)
        db.execute(
            "INSERT INTO conversations VALUES (?, ?, ?, ?)",
            [self.id, owner, time.time(), FORMAT_VERSION],
        )
        # A notebook keeps its last conversation, however many the others have had since.
        last_turns = _last_turns(self.project)
        kept = {_trace(turn).notebook: each for each, turn in reversed(last_turns.items())}
        kept.pop("", None)
        older = db.execute(
            "SELECT id FROM conversations WHERE owner = ? ORDER BY updated DESC LIMIT -1 OFFSET ?",
            [owner, KEPT],
        )
        for row in older.fetchall():
            if row["id"] not in kept.values():
                db.execute("DELETE FROM conversations WHERE id = ?", [row["id"]])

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
            # Start from the last message saved, which may have grown since.
            for n in range(max(0, count - 1), len(history.messages)):
                body = json.dumps(history.messages[n], default=vars)
                db.execute("REPLACE INTO messages VALUES (?, ?, ?, ?)", [self.id, number, n, body])
        return len(history.messages), mark


def recent_turns(project: ProjectFolder, limit: int = 10, holding: str = "") -> list[Turn]:
    """Return this user's latest turns, newest first, without taking a write lock.

    `holding` is text that a turn's record must contain, to spare reading the others.
    """
    # A resumed conversation holds copies of the turns before it.
    rows: dict[str, tuple[float, sqlite3.Row]] = {}
    for row in _turn_rows(project, holding):
        if row["format_version"] <= FORMAT_VERSION:
            body = json.loads(row["body"])
            rows.setdefault(body["id"], (body["trace"].get("started") or 0, row))
    newest = sorted(rows.values(), key=lambda each: each[0], reverse=True)[:limit]
    turns = [_read_turn(project, row) for _, row in newest]
    for turn in turns:
        unknown = turn.trace.started is None  # Version 0.1 stored no start time and held no lock.
        if turn.status == "running" and (unknown or is_abandoned(project.home, turn.id)):
            turn.status, turn.error = "interrupted", "Its kernel ended before the turn did."
    return turns


def _to_resume(project: ProjectFolder, turn_id: str, cell_ids: Collection[str]) -> str:
    if turn_id:
        for row in _turn_rows(project, turn_id):
            if json.loads(row["body"])["id"] == turn_id:
                return str(row["conversation_id"])
        raise UserError(
            f"No conversation that is kept has the turn `{turn_id}`.",
            hint="Press Resume under a turn in the Agent panel.",
        )
    here = project.notebook
    traces = {each: _trace(turn) for each, turn in _last_turns(project).items()}

    def is_ours(trace: Trace) -> bool:
        # A renamed notebook is recognized by its cell ids. A copy has the same ids, but then the
        # original file still exists.
        has_cell = trace.cell.rpartition(":")[0] in cell_ids
        renamed = has_cell and not (trace.notebook and (project.root / trace.notebook).exists())
        return not here or trace.notebook == here or renamed

    # Any notebook may continue a conversation that belongs to none, such as one from the command
    # line.
    found = [each for each in traces if is_ours(traces[each])]
    found += (each for each in traces if not traces[each].notebook)
    if found:
        return found[0]
    if traces:
        raise UserError(
            "This notebook has no conversation to resume.",
            hint="Leave out --resume, or press Resume under a turn in the Agent panel.",
        )
    raise UserError(
        "You have no conversation to resume in this project.", hint="Leave out --resume."
    )


def _turn_rows(project: ProjectFolder, holding: str = "") -> list[sqlite3.Row]:
    """Return the rows of this user's turns, newest first within the newest conversation first."""
    if not project.db.path.exists():
        return []
    return project.db.query(
        "SELECT turns.*, format_version FROM turns JOIN conversations ON id = conversation_id"
        " WHERE owner = ? AND instr(body, ?) ORDER BY updated DESC, number DESC",
        [_owner(project), holding],
    )


def _last_turns(project: ProjectFolder) -> dict[str, sqlite3.Row]:
    """Return each conversation's last turn, with the newest conversation first."""
    found: dict[str, sqlite3.Row] = {}
    for row in _turn_rows(project):
        found.setdefault(row["conversation_id"], row)
    return found


def _trace(row: sqlite3.Row) -> Trace:
    return Trace.model_validate(json.loads(row["body"]).get("trace", {}))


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
    """Return an id made with the user's key, so that someone else's database resumes nothing."""
    return project.home.sign("conversations")
