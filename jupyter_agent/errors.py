"""The one kind of error that is not a bug, and messages that quote data."""

import difflib
import os
from collections.abc import Iterable
from typing import Any, Self


class Quoting(str):
    """Text that quotes data, with a `discreet` wording that doesn't.

    Under `share = "schema"` the model gets that wording, and nothing if it is empty.
    """

    discreet: str

    def __new__(cls, text: str, discreet: str = "") -> Self:
        self = super().__new__(cls, text)
        self.discreet = discreet
        return self


class UserError(Exception):
    """A problem that a person or the model can act on.

    The model gets it as a result's `error`, with the hint and the fields. A person gets one line.
    `discreet` words the message without the table cells or log lines that it quotes.
    """

    def __init__(self, message: str, *, hint: str = "", discreet: str = "", **fields: Any) -> None:
        super().__init__(message)
        self.message = Quoting(message, discreet) if discreet else message
        self.hint = hint
        self.fields = fields

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback.
        return [str(self)]


class Denied(UserError):
    """A call that the policy or a person refused."""


class NobodyToAsk(Denied):
    """A call that needs a person's approval where there is no person. It ends the turn."""


class OutOfBounds(UserError):
    """A path that tools may not touch. The attempt is audited."""


def explained(error: UserError | OSError) -> UserError:
    """A full disk or a missing permission is for a person to mend, not a bug."""
    if isinstance(error, UserError):
        return error
    where = f": {os.fsdecode(error.filename)}" if isinstance(error.filename, str | bytes) else ""
    return UserError(f"{error.strerror or error}{where}.")


def discreetly(problem: str | Exception) -> str:
    """A text or an error in its wording without data, if it has one, and else as it is."""
    message = problem.message if isinstance(problem, UserError) else problem
    return message.discreet if isinstance(message, Quoting) else str(problem)


def prefixed(prefix: str, problem: str | Exception) -> Quoting:
    """A text or an error after some words that hold no data, in both of its wordings."""
    return Quoting(f"{prefix}{problem}", f"{prefix}{discreetly(problem)}")


def shareable(text: str) -> Quoting:
    """Vouch that a text quotes no data, unless it brings a wording without data of its own."""
    return text if isinstance(text, Quoting) else Quoting(text, text)


def suggest(wanted: str, known: Iterable[str]) -> str:
    """A hint that names the known words nearest to a mistyped one; empty if none is near."""
    nearest = difflib.get_close_matches(wanted, list(known), n=3, cutoff=0.5)
    return f"Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
