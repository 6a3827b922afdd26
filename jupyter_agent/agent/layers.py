"""The fixed part of a conversation: its tools and its system prompt, most stable layer first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_agent.agent.history import CHARACTERS_PER_TOKEN
from jupyter_agent.agent.messages import Text, ToolSpec
from jupyter_agent.agent.providers.prices import context_window
from jupyter_agent.knowledge.memory import Memories, Memory
from jupyter_agent.knowledge.skills import Skills
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import Tool
from jupyter_agent.tools.registry import offered_tools

if TYPE_CHECKING:
    from jinja2 import Environment

FACT_TOKENS = 12_000
PREFERENCE_TOKENS = 8_000
SMALL_WINDOW = 32_768

ALWAYS = "Skills that always apply"
CATALOG = "Skills to load when needed"
PROFILE = "Profile of the project (analysis/PROFILE.md)"
MEMORY = "memory "  # Each memory is its own part, so adding one does not resend the others.

Warn = Callable[[str], None]


class Parts(dict[str, str]):
    """Pieces of text for the model, by their headings. All have passed the checkpoint."""

    def __init__(self, ctx: Context, warn: Warn) -> None:
        self.checkpoint, self.is_core = ctx.checkpoint, is_core(ctx)
        self._warn = warn

    def put(self, heading: str, text: str) -> None:
        self[heading] = Text(self.checkpoint.text(text.strip())).text

    def remember(self, memories: Iterable[Memory]) -> None:
        for memory in memories:
            self.put(MEMORY + memory.id, _line(memory))

    @contextmanager
    def optional(self, what: str) -> Iterator[None]:
        """Warn and go on if a part fails to build, since it reads arbitrary files and objects."""
        try:
            yield
        except Exception as error:
            self._warn(self.checkpoint.text(f"The model was not given {what}: {error}"))


def is_core(ctx: Context) -> bool:
    """Whether the model gets the few tools and short instructions that a small one can follow."""
    settings = ctx.project.settings
    if settings.toolset == "auto":
        return context_window(settings) <= SMALL_WINDOW
    return settings.toolset == "core"


def system_prompt(purpose: str, parts: Parts) -> list[str]:
    memories = [text for heading, text in parts.items() if heading.startswith(MEMORY)]
    layers = [
        render("core" if parts.is_core and purpose == "analyst" else purpose),
        *(render("part", heading=h, text=parts[h]) for h in (ALWAYS, CATALOG) if parts.get(h)),
        render("profile", heading=PROFILE, profile=parts.get(PROFILE), memories=memories),
    ]
    return [*filter(None, layers)]


def standing_parts(ctx: Context, purpose: str, warn: Warn) -> Parts:
    """The skills and the profile as they are now."""
    parts = Parts(ctx, warn)
    if purpose == "analyst":
        with parts.optional("the skills"):
            skills = Skills(ctx.project)
            for warning in skills.warnings:
                warn(warning)
            always = (render("skill", skill=skill) for skill in skills.with_mode("always"))
            parts.put(ALWAYS, "\n\n".join(always))
            if not parts.is_core:  # A small model lacks the tool that reads skills.
                parts.put(CATALOG, render("catalog", skills=skills.with_mode("auto")))
    room = FACT_TOKENS * CHARACTERS_PER_TOKEN
    with parts.optional("analysis/PROFILE.md"):
        parts.put(PROFILE, read_notes(ctx, "analysis/PROFILE.md", room, warn))
        room -= len(parts[PROFILE].encode())
    with parts.optional("your memories"):
        memories = Memories(ctx.project)
        parts.remember(_within(memories.newest("fact"), room))
        room = PREFERENCE_TOKENS * CHARACTERS_PER_TOKEN
        parts.remember(_within(memories.newest("preference"), room))
    return parts


def read_notes(ctx: Context, file_id: str, most_bytes: int, warn: Warn) -> str:
    """The start of an optional file. It may have come with a clone, as a link to anywhere."""
    path = ctx.project.files.readable(file_id, must_exist=False)
    if not path.is_file():
        return ""
    # Redacted before it is cut, since half of a credential would not be recognized.
    data = ctx.redactor.text(path.read_text(encoding="utf-8-sig")).encode()
    if len(data) > most_bytes:
        warn(f"The model was given only the first {most_bytes:,} bytes of {file_id}.")
    return data[:most_bytes].decode(errors="ignore")


def tool_list(ctx: Context) -> list[ToolSpec]:
    only_core = is_core(ctx) and ctx.allowlist is None

    def schema(tool: Tool) -> Any:
        whole = _loose(tool.input_schema)
        if only_core and tool.core:
            whole["properties"] = {name: whole["properties"][name] for name in tool.core}
        return whole

    tools = [
        {
            "name": tool.name,
            "description": tool.description,
            "input_schema": schema(tool),
        }
        for tool in sorted(offered_tools(ctx), key=lambda tool: tool.name)
        if tool.core or not (only_core and tool.builtin)
    ]
    return [ToolSpec(**tool) for tool in ctx.redactor.value(tools)]


def render(template: str, /, **values: Any) -> str:
    return _prompts().get_template(f"{template}.md.j2").render(values).strip()


@cache
def _prompts() -> Environment:
    from jupyter_agent.rendering import jinja

    return jinja.environment(Path(__file__).with_name("prompts"), html=False)


def _loose(schema: Any) -> Any:
    """Return a schema without the patterns that llama.cpp refuses. The dispatcher checks them."""
    if isinstance(schema, list):
        return [_loose(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    # An argument that is called `pattern` has a schema there, and not a string.
    return {k: _loose(v) for k, v in schema.items() if k != "pattern" or not isinstance(v, str)}


def _line(memory: Memory) -> str:
    return f"- {memory.id} ({memory.kind}): {memory.content}"


def _within(memories: list[Memory], room: int) -> Iterator[Memory]:
    for memory in memories:
        size = len(_line(memory).encode(errors="replace")) + 1
        if size <= room:
            room -= size
            yield memory
