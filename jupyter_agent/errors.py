"""The one kind of error that is not a bug, and messages that quote data."""

import difflib
import os
from collections.abc import Iterable
from typing import Any

WITHHELD = "[withheld: share is schema]"


class Quoting:
    """A message that may quote data, with a `discreet` wording that doesn't.

    Under `share = "schema"` the model gets that wording. So does an f-string, so that a slip
    cannot leak data. Whoever may see the data reads `text`. This is not a dataclass, because
    libraries would serialize both of its fields.
    """

    __slots__ = ("discreet", "text")

    def __init__(self, text: str, discreet: str = "") -> None:
        self.text = text
        self.discreet = discreet or WITHHELD

    def __repr__(self) -> str:
        return self.discreet

    @staticmethod
    def of(said: "str | Quoting | BaseException") -> "Quoting":
        """Both wordings of a message. To pass a plain text is to vouch that it quotes no data."""
        if isinstance(said, Quoting):
            return said
        if isinstance(said, UserError):
            return Quoting.join(said.wordings, said.hint)
        return Quoting(str(said), getattr(said, "discreet", str(said)))

    @staticmethod
    def join(*parts: "str | Quoting | Exception") -> "Quoting":
        """Messages one after another, with spaces between them, in both wordings."""
        each = [Quoting.of(part) for part in parts if part]
        return Quoting(" ".join(e.text for e in each), " ".join(e.discreet for e in each))


class UserError(Exception):
    """A problem that a person or the model can act on.

    The model gets it as a result's `error`, with the hint and the fields. A person gets one line.
    `discreet` words the message without the table cells or log lines that it quotes.
    """

    def __init__(
        self, message: str | Quoting, *, hint: str = "", discreet: str = "", **fields: Any
    ) -> None:
        text = message
        if isinstance(message, Quoting):
            text, discreet = message.text, discreet or message.discreet
        super().__init__(text)
        self.message = str(text)
        self.discreet = discreet
        self.hint = hint
        self.fields = fields

    @property
    def wordings(self) -> Quoting:
        """The message without its hint. An error that it repeats keeps its discreet wording."""
        discreet = self.discreet or self.message
        if cause := self.__cause__ or self.__context__:
            inner = cause.wordings if isinstance(cause, UserError) else Quoting.of(cause)
            if inner.text and not self.discreet:
                discreet = discreet.replace(inner.text, inner.discreet)
        return Quoting(self.message, discreet)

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


def suggest(wanted: str, known: Iterable[str]) -> str:
    """A hint that names the known words nearest to a mistyped one; empty if none is near."""
    nearest = difflib.get_close_matches(wanted, list(known), n=3, cutoff=0.5)
    return f"Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
