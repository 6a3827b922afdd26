"""A request to a model, its reply, the ways in which it fails, and the retries."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from jupyter_agent.agent.messages import Message, ReplyPart, Text, Thinking, ToolCall, ToolSpec
from jupyter_agent.agent.turn import Listener, Notice, ReplyStep
from jupyter_agent.agent.usage import Usage
from jupyter_agent.errors import UserError

ATTEMPTS = 7
FIRST_WAIT = 0.5
LONGEST_WAIT = 120


class ModelError(UserError):
    """The model gave no reply."""


class NoKey(ModelError):
    """There is no credential to reach a model with."""


class TooLong(ModelError):
    """The request does not fit in the model's window. Its field `window` may give the true one."""


class Unsigned(ModelError):
    """The history's thinking was signed elsewhere, as by another server."""


class Transient(ModelError):
    """A failure that may pass. Its message has no full stop, as it is quoted in others."""

    def __init__(self, message: str, retry_after: float | None = None, hint: str = "") -> None:
        super().__init__(message, hint=hint)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Request:
    system: list[str]
    tools: list[ToolSpec]
    messages: list[Message]
    max_tokens: int
    cache: bool = True
    """Whether to cache it. Writing to the cache costs more, so a one-off request does not."""
    silence: float | None = None
    """How many seconds of silence to wait for, if not the default."""


@dataclass
class Reply:
    parts: list[ReplyPart]
    stop_reason: str
    """`end_turn`, `tool_use`, `max_tokens`, `unreadable_call`, `refusal`, or the vendor's own."""
    usage: Usage = field(default_factory=Usage)
    explanation: str = ""
    """Why the model refused, if it did."""
    scripted: bool = False

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def step(self) -> ReplyStep:
        text = "\n\n".join(p.text for p in self.parts if isinstance(p, Text) and p.text)
        if self.stop_reason == "unreadable_call":  # Its text is the broken call, and no answer.
            text = ""
        thinking = "\n\n".join(p.text for p in self.parts if isinstance(p, Thinking) and p.text)
        return ReplyStep(text=text, thinking=thinking, stop_reason=self.stop_reason)


def with_retries(ask: Callable[[], Reply], listener: Listener, attempts: int = ATTEMPTS) -> Reply:
    """Ask until a whole reply comes. Nothing of a broken one is kept, so no call runs twice."""
    attempt = 1
    while True:
        try:
            return ask()
        except Transient as failure:
            listener.on_discard()
            wait = failure.retry_after
            if wait is None:
                wait = FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1)
            if attempt >= attempts:
                raise ModelError(
                    failure.message + (f", after {attempt} attempts." if attempt > 1 else "."),
                    hint=failure.hint or "The conversation is kept; ask again when you are ready.",
                ) from None
            if wait > LONGEST_WAIT:
                raise ModelError(
                    f"{failure.message}.", hint=f"Ask again in {math.ceil(wait / 60)} minutes."
                ) from None
            attempt += 1
            when = f"in {math.ceil(wait)} s (attempt {attempt} of {attempts})"
            listener.on_notice(
                Notice(kind="retry", text=f"{failure.message}. Trying again {when}.")
            )
        time.sleep(wait)
