"""What the loop needs from a model, and the retries that any model gets."""

from __future__ import annotations

import math
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from jupyter_agent.agent.messages import Message, ReplyPart, Text, Thinking, ToolCall, ToolSpec
from jupyter_agent.agent.turn import Listener, Notice, ReplyStep
from jupyter_agent.agent.usage import Usage
from jupyter_agent.errors import UserError
from jupyter_agent.project.settings import Settings

ATTEMPTS = 7
FIRST_WAIT = 0.5
LONGEST_WAIT = 120
SILENCE = 300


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
    system: list[str]
    tools: list[ToolSpec]
    messages: list[Message]
    max_tokens: int
    cache: bool = True
    """False where no later request will begin with this one, since writing to cache costs more."""
    silence: float = SILENCE
    """The seconds without a word after which the model is given up on."""


@dataclass(frozen=True)
class Reply:
    parts: list[ReplyPart]
    stop_reason: str
    """`end_turn`, `tool_use`, `max_tokens`, `pause_turn`, `refusal`, or a vendor's own word."""
    usage: Usage
    explanation: str = ""
    """Of a refusal."""
    scripted: bool = False

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def calls_are_whole(self) -> bool:
        """Gateways and local servers often end a reply that has calls with `end_turn`."""
        return self.stop_reason in ("tool_use", "end_turn")

    @property
    def step(self) -> ReplyStep:
        text = "\n\n".join(p.text for p in self.parts if isinstance(p, Text) and p.text)
        thinking = "\n\n".join(p.text for p in self.parts if isinstance(p, Thinking) and p.text)
        return ReplyStep(text=text, thinking=thinking, stop_reason=self.stop_reason)


class Model(ABC):
    """The model of one turn, so that a key set in the meantime counts and no socket lingers.

    Making one is free. Its SDK is imported when it connects, which a replay never needs.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def is_set_up(self) -> bool:
        """Whether the settings or variables name a key or a server. It does not connect."""

    @abstractmethod
    def connect(self) -> None:
        """Make the client if there is none yet, or raise what is wrong with the set-up."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def reply(self, request: Request, listener: Listener, spend: Callable[[Usage], None]) -> Reply:
        """Try once. `spend` is told what was used even if the reply fails or is interrupted."""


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
