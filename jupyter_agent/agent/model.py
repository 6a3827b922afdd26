"""What the loop needs from a model, and the retries that any model gets."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from jupyter_agent.agent.turn import Listener, Notice, ReplyStep
from jupyter_agent.agent.usage import Usage
from jupyter_agent.errors import UserError

Json: TypeAlias = dict[str, Any]

ATTEMPTS = 7
FIRST_WAIT = 0.5
LONGEST_WAIT = 120


class ModelError(UserError):
    """The model gave no reply."""


class NoKey(ModelError):
    """There is no credential to reach a model with."""


class TooLong(ModelError):
    """The request does not fit in the model's window."""


class Unsigned(ModelError):
    """The history's thinking was signed elsewhere, as by another server."""


class Transient(ModelError):
    """A failure that may pass. Its message has no full stop, as it is quoted in others."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Request:
    model: str
    system: list[str]
    tools: list[Json]
    messages: list[Json]
    max_tokens: int
    effort: str | None = None
    cache: bool = True
    """False where no later request will begin with this one, since writing to cache costs more."""


@dataclass(frozen=True)
class Reply:
    content: list[Json]
    """Blocks, as the Messages API takes them back."""
    stop_reason: str
    usage: Usage
    explanation: str = ""
    """Of a refusal."""
    scripted: bool = False

    @property
    def calls(self) -> list[Json]:
        return [block for block in self.content if block["type"] == "tool_use"]

    @property
    def step(self) -> ReplyStep:
        text, thinking = (
            "\n\n".join(b[kind] for b in self.content if b["type"] == kind and b[kind])
            for kind in ("text", "thinking")
        )
        return ReplyStep(text=text, thinking=thinking, stop_reason=self.stop_reason)


class Model(Protocol):
    def reply(self, request: Request, listener: Listener, spend: Callable[[Usage], None]) -> Reply:
        """Try once. `spend` is told what was used even if the reply fails or is interrupted."""
        ...


def reply_with_retries(
    model: Model,
    request: Request,
    listener: Listener,
    spend: Callable[[Usage], None],
    attempts: int = ATTEMPTS,
) -> Reply:
    """Ask until a whole reply comes. Nothing of a broken one is kept, so no call runs twice."""
    attempt = 1
    while True:
        try:
            return model.reply(request, listener, spend)
        except Transient as failure:
            listener.on_discard()
            wait = failure.retry_after
            if wait is None:
                wait = FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1)
            if attempt >= attempts:
                raise ModelError(
                    failure.message + (f", after {attempt} attempts." if attempt > 1 else "."),
                    hint="The conversation is kept; ask again when you are ready.",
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
