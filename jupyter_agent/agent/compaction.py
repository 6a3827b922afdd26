"""Carrying a conversation over into a new history, by way of a summary."""

from __future__ import annotations

from jupyter_agent.agent.active import ActiveTurn
from jupyter_agent.agent.history import CHARACTERS_PER_TOKEN, History
from jupyter_agent.agent.layers import render, tool_list
from jupyter_agent.agent.messages import Text
from jupyter_agent.agent.model import ModelError, TooLong
from jupyter_agent.agent.transcript import transcript
from jupyter_agent.tools.context import Context

LONGEST_TRANSCRIPT = 400_000  # Characters. More would cost more than it adds to a summary.
LONGEST_EXCERPT = 12_000


def carry_over(ctx: Context, active: ActiveTurn, earlier: History) -> str | None:
    """Return a summary with which to begin a new history, or None if the old one can go on."""
    settings = active.settings
    if earlier.holds_data and settings.share == "schema":
        active.notify(
            "compaction", "`share` is now schema, so the model starts without earlier turns."
        )
        return ""
    changes = {
        "provider": earlier.provider != settings.provider,
        "model": earlier.model != settings.model,
        "role": earlier.role != settings.role,
        "tools": earlier.tools != tool_list(ctx),
    }
    changed = next((name for name, differs in changes.items() if differs), None)
    if changed is None:
        return None
    active.notify("compaction", f"The {changed} changed: summarizing earlier turns.")
    try:
        return summarize(earlier, active)
    except ModelError as error:
        active.warn(f"An excerpt stands in for the summary. {error.message}")
        return transcript(earlier.messages, LONGEST_EXCERPT)


def is_full(history: History, active: ActiveTurn) -> bool:
    if len(history.messages) == 1 or history.tokens < active.settings.compact_at * active.window:
        return False
    # Where the fixed part nearly fills the window, summarizing at each step would gain nothing.
    return history.tokens - history.fixed_tokens > active.window / 20


def summarize(history: History, active: ActiveTurn) -> str:
    """Ask the model to summarize a history.

    It reads a transcript and not the history itself, which may be too long to send, or be signed
    for another model or other tools.
    """
    limit = min(LONGEST_TRANSCRIPT, active.window * CHARACTERS_PER_TOKEN // 2)
    try:
        return _summarize(history, active, limit)
    except TooLong:  # The window is smaller than we were told, or the text dense in tokens.
        return _summarize(history, active, len(transcript(history.messages, limit)) // 4)


def _summarize(history: History, active: ActiveTurn, limit: int) -> str:
    asking = active.new_history("summarizer", [render("summarizer")])
    text = transcript(history.messages, limit)
    asking.add_user([Text(f"<transcript>\n{text}\n</transcript>\n\nWrite the summary.")])
    reply = active.ask(asking).step
    if reply.stop_reason != "end_turn" or not reply.text.strip():
        raise ModelError(f"The model wrote no whole summary ({reply.stop_reason}).")
    return reply.text
