"""Approvals and questions that wait for a person.

They are kept in the database so that the server can answer for a kernel. Requests and answers are
signed with the user's key, so a database that came from someone else approves nothing.
"""

import secrets
import time
from typing import Any, Literal, Protocol

from pydantic import BaseModel, Field

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Preview
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.home import user_name
from jupyter_agent.project.presence import attending, is_abandoned
from jupyter_agent.project.storage import Stored

State = Literal["open", "shown", "answered", "closed"]


class Origin(BaseModel, frozen=True, defer_build=True):
    """Where in JupyterLab a request comes from."""

    notebook: str
    kernel: str
    cell: str
    prompt: str


class Request(Stored):
    """All that is shown to the person, with credentials already removed."""

    kind: Literal["approval", "question"]
    id: str = Field(default_factory=lambda: secrets.token_hex(16))
    conversation_id: str
    expires: float
    summary: str  # what will happen, or the question
    origin: Origin | None = None

    tool: str = ""
    arguments: dict[str, Any] = Field(default_factory=dict)
    code_hash: str = ""
    operations: list[str] = Field(default_factory=list)
    reason: str = ""  # why it asks
    previews: list[Preview] = Field(default_factory=list)
    template: str = ""
    isolation: str = ""
    grantable: bool = False  # whether "allow for this conversation" would save asking again
    runnable: bool = False  # whether it puts code in a cell, which can then be run too

    options: list[str] = Field(default_factory=list)
    multiple: bool = False


class Answer(Stored):
    # `allow` also grants the operations to the conversation; `run` also runs the cell that is
    # changed, and `reply` answers a question.
    choice: Literal["approve", "allow", "run", "deny", "reply"]
    text: str = ""  # a denial's reason, or a reply in the person's own words
    selected: list[str] = Field(default_factory=list)
    by: str = Field(default_factory=user_name)


class Person(Protocol):
    def ask(self, request: Request, requests: "Requests") -> None:
        """Show a request, and return once it has an answer in `requests` or has expired."""


class Requests:
    def __init__(self, project: ProjectFolder) -> None:
        self._db = project.db
        self._home = project.home
        self._root = str(project.root)

    def put_to(self, person: Person, request: Request) -> Answer | None:
        """Ask a person, and return the answer, or None if there was none in time."""
        if origin := getattr(person, "origin", None):  # Only a person at a notebook has one.
            request = request.model_copy(update={"origin": origin})
        with attending(self._home, request.id):
            self.open(request)
            try:
                person.ask(request, self)
            except BaseException:
                self.close(request)
                raise
            return self.close(request)

    def open(self, request: Request) -> None:
        body = request.model_dump_json()
        with self._db.transaction() as db:
            db.execute("DELETE FROM requests WHERE expires < ?", [time.time() - 86400])
            db.execute(
                "INSERT INTO requests (id, body, signature, expires, state)"
                " VALUES (?, ?, ?, ?, 'open')",
                [request.id, body, self._home.sign("request", self._root, body), request.expires],
            )

    def pending(self) -> list[Request]:
        """Return this user's requests that can still be answered, oldest first."""
        rows = self._db.query(
            "SELECT * FROM requests WHERE state IN ('open', 'shown') AND expires > ?"
            " ORDER BY rowid",
            [time.time()],
        )
        return [
            Request.model_validate_json(row["body"])
            for row in rows
            if self._home.signed(row["signature"], "request", self._root, row["body"])
            and not is_abandoned(self._home, row["id"])
        ]

    def state(self, request_id: str) -> State:
        rows = self._db.query("SELECT state FROM requests WHERE id = ?", [request_id])
        state: State = rows[0]["state"] if rows else "closed"
        return state

    def acknowledge(self, request_id: str) -> None:
        """Note that a browser shows this request and can answer it."""
        self._db.execute(
            "UPDATE requests SET state = 'shown' WHERE id = ? AND state = 'open'", [request_id]
        )

    def answer(self, request_id: str, answer: Answer) -> None:
        """Record the answer to a request. A request can be answered only once."""
        with self._db.transaction() as db:
            request = next((each for each in self.pending() if each.id == request_id), None)
            if request is None:
                raise UserError("That request was already answered, has expired, or is not yours.")
            fitting = ["reply"] if request.kind == "question" else ["approve", "allow"]
            if answer.choice not in (*fitting, "deny", request.runnable and "run"):
                raise UserError(f"`{answer.choice}` is not an answer to this {request.kind}.")
            text = answer.model_dump_json()
            db.execute(
                "UPDATE requests SET state = 'answered', answer = ?, answer_signature = ?"
                " WHERE id = ?",
                [text, self._home.sign("answer", request.model_dump_json(), text), request_id],
            )

    def close(self, request: Request) -> Answer | None:
        """Remove a request, and return its answer if that was signed for this exact request."""
        with self._db.transaction() as db:
            row = db.execute("SELECT * FROM requests WHERE id = ?", [request.id]).fetchone()
            db.execute("DELETE FROM requests WHERE id = ?", [request.id])
        if row is None or row["state"] != "answered":
            return None
        parts = ("answer", request.model_dump_json(), str(row["answer"]))
        if not self._home.signed(row["answer_signature"], *parts):
            return None
        return Answer.model_validate_json(row["answer"])
