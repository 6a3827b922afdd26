"""The head of a history: the tools, and the system prompt in layers, the most stable first."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jupyter_agent.agent.history import Head, History, text_block
from jupyter_agent.agent.model import Json
from jupyter_agent.guard.outbound import Checkpoint
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.registry import offered_tools

Warn = Callable[[str], None]


def new_history(ctx: Context, purpose: str, warn: Warn) -> History:
    settings = ctx.project.settings
    layers: dict[str, str] = {}
    system = [render(purpose), *filter(None, layers.values())]
    # An edit to a layer reaches the model as a change of state, since the head is frozen.
    return History(
        Head(purpose, settings.model, settings.role, system, tool_list(ctx)), state=layers
    )


def tool_list(ctx: Context) -> list[Json]:
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
        for tool in sorted(offered_tools(ctx), key=lambda tool: tool.name)
    ]
    return list(ctx.redactor.value(tools))


def build(ctx: Context, parts: Mapping[str, Callable[[], str]], warn: Warn) -> dict[str, str]:
    """Each part's text, past the checkpoint. One that fails is left out, with a warning."""
    checkpoint = Checkpoint(ctx.project.settings)
    built = {}
    for name, make in parts.items():
        try:
            built[name] = text_block(checkpoint.text(make().strip()))["text"]
        except (
            Exception
        ) as error:  # These read the user's files and objects, which may be anything.
            warn(ctx.redactor.text(f"The model was not told of the {name}: {error}"))
    return built


def render(template: str, /, **values: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("prompts")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(f"{template}.md.j2").render(values).strip()
