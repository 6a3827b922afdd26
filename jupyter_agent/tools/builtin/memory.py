"""Saving, recalling and forgetting memories."""

import dataclasses
import json
import time
from typing import Annotated, Any

from pydantic import Field

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.knowledge.memory import Kind, Memories, Memory
from jupyter_agent.tools.arguments import Name
from jupyter_agent.tools.calls import Action, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin

LONGEST_MEMORY = 8_000


@builtin("write", replay="never", structural=("importance",))
def save_memory(
    ctx: Context,
    content: str,
    kind: Kind | None = None,
    importance: Annotated[int, Field(ge=1, le=10)] | None = None,
    tags: list[Name] | None = None,
    metadata: dict[str, Any] | None = None,
    memory_id: str = "",
    everywhere: bool | None = None,
) -> Action:
    """Remember one thing for later conversations, such as an error's cause and cure. Name the
    files, columns and errors that it is about: it is found by its words.

    Args:
        kind: Default `note`. A `fact` or `preference` is in every conversation.
        importance: Default 5.
        memory_id: Updates that memory. An empty `content` then keeps its text.
        everywhere: For all of this person's projects, not only this one.
    """
    memories = Memories(ctx.project)
    before = memories.get(memory_id) if memory_id else None
    content = content.strip() or (before.content if before else "")
    if not content:
        raise UserError("A memory needs `content`.")
    given = {"kind": kind, "importance": importance, "everywhere": everywhere}
    texts = ctx.redactor.value({"content": content, "tags": tags, "metadata": metadata})
    if len(json.dumps(texts, ensure_ascii=False, default=str)) > LONGEST_MEMORY:
        raise UserError(
            f"A memory takes up to {LONGEST_MEMORY:,} characters, with its tags and metadata.",
            hint="Save the gist, and keep long notes in analysis/STATE.md.",
        )
    changes = {key: each for key, each in (given | texts).items() if each is not None}
    by_model = ctx.way_in in ("model", "replay", "mcp")
    if by_model and ctx.project.settings.share == "sample":
        changes["saw_data"] = True
    memory = dataclasses.replace(before or Memory(""), **changes)

    def perform() -> Result:
        saved, created = memories.save(memory)
        result = {"memory_id": saved.id, "kind": saved.kind, "importance": saved.importance}
        if not created and not before:
            result["message"] = "This was already remembered, so the two were merged."
        return result | {"created": created}

    previews = [Preview("Memory", memory.content)]
    if before and before.content != memory.content:
        previews.append(Preview("In place of", before.content))
    if memory.tags:
        previews.append(Preview("Tags", ", ".join(memory.tags)))
    summary = f"{'Update' if before else 'Remember'} {_kind_and_scope(memory)}"
    return Action(Plan(frozenset({"write"}), summary, tuple(previews)), perform)


@builtin(
    "read",
    replay="never",
    label="Recall {query}",
    subagents=("explore", "review"),
    structural=("memories",),
)
def recall_memory(ctx: Context, query: str, limit: Annotated[int, Field(ge=1)] = 5) -> Result:
    """Search what was remembered in earlier conversations, by its words; the most relevant come
    first. An empty query lists the newest.
    """
    memories = Memories(ctx.project)
    found = memories.search(query, limit) if query.strip() else memories.all()[:limit]
    return {"memories": [_described(ctx, memory) for memory in found]}


@builtin("write", replay="never", destructive=True, structural=("existed",))
def forget_memory(ctx: Context, memory_id: str) -> Action:
    """Delete a memory that is wrong or no longer true. recall_memory gives its id."""
    memories = Memories(ctx.project)
    memory = memories.find(memory_id)
    plan = Plan(
        frozenset({"write"}),
        f"Forget {_kind_and_scope(memory)}" if memory else f"Forget {memory_id}",
        (Preview("Memory", memory.content),) if memory else (),
    )
    return Action(plan, lambda: {"memory_id": memory_id, "existed": memories.forget(memory_id)})


def _kind_and_scope(memory: Memory) -> str:
    article = "an" if memory.kind == "event" else "a"
    where = "all your projects" if memory.everywhere else "this project"
    return f"{article} {memory.kind} for {where}"


def _described(ctx: Context, memory: Memory) -> Result:
    marked = Quoting if memory.saw_data else str
    result = {
        "id": memory.id,
        "kind": memory.kind,
        "content": marked(memory.content),
        "tags": [marked(tag) for tag in memory.tags],
        "importance": memory.importance,
        "everywhere": memory.everywhere,
        "updated": time.strftime("%Y-%m-%d", time.localtime(memory.updated)),
    }
    withheld = memory.saw_data and ctx.project.settings.share == "schema"
    return result | {"metadata": memory.metadata} if memory.metadata and not withheld else result
