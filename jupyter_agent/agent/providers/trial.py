"""One tiny request, to find out whether a model can be reached and can call a tool."""

from __future__ import annotations

import time

from jupyter_agent.agent.messages import Message, Text, ToolSpec
from jupyter_agent.agent.model import ModelError, Request, with_retries
from jupyter_agent.agent.providers.base import Model
from jupyter_agent.agent.providers.prices import context_window, why_unpriced
from jupyter_agent.agent.turn import Listener

_NUMBERS = {"a": {"type": "integer"}, "b": {"type": "integer"}}
_REQUEST = Request(
    system=["Answer by calling the tool."],
    tools=[ToolSpec("add", "Add two numbers.", {"type": "object", "properties": _NUMBERS})],
    messages=[Message("user", [Text("Add 1234 and 5678.")])],
    max_tokens=2_000,
    cache=False,
)


def try_model(model: Model) -> list[str]:
    """Call the model once, and return a line on what worked followed by any advice.

    It raises if the call fails.
    """
    settings, listener, began = model.settings, Listener(), time.monotonic()
    reply = with_retries(lambda: model.reply(_REQUEST, listener, lambda usage: None), listener, 1)
    calls = reply.calls if reply.stop_reason == "tool_use" else []
    if not any({*map(str, call.arguments.values())} == {"1234", "5678"} for call in calls):
        raise ModelError(
            f"{settings.model} answered ({reply.stop_reason}), but did not call the tool as asked.",
            hint="Choose a model that supports tools, and see that its server has them turned on: "
            "vLLM needs --enable-auto-tool-choice, and llama.cpp --jinja.",
        )
    name = f"{settings.model} (scripted replies)" if reply.scripted else settings.model
    seconds, window = time.monotonic() - began, context_window(settings)
    lines = [
        f"{name} on {settings.provider} called a tool in {seconds:.1f} s ({reply.usage}).",
        why_unpriced(reply.usage, settings),
    ]
    if model.is_local and not settings.context_window:
        lines.append(
            f"Its window is taken as {window:,} tokens. Set `context_window` to the server's."
        )
    return [*filter(None, lines)]
