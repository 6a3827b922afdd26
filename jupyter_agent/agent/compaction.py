"""Carrying a conversation over into a new history, by way of a summary."""

from __future__ import annotations

from jupyter_agent.agent.exchange import Exchange
from jupyter_agent.agent.history import CHARACTERS_PER_TOKEN, Head, History, text_block
from jupyter_agent.agent.layers import render
from jupyter_agent.agent.model import ModelError, TooLong
from jupyter_agent.agent.transcript import transcript

LONGEST_TRANSCRIPT = 400_000  # Characters. More would cost more than it adds to a summary.


def summarize(history: History, exchange: Exchange) -> str:
    """The model's summary of a history.

    It reads a transcript and not the history itself, which may be too long to send, or be signed
    for another model or other tools.
    """
    limit = min(LONGEST_TRANSCRIPT, exchange.window * CHARACTERS_PER_TOKEN // 2)
    try:
        return _summarize(history, exchange, limit)
    except TooLong:  # The window is smaller than we were told, or the text dense in tokens.
        return _summarize(history, exchange, min(limit, len(str(history.messages))) // 4)


def _summarize(history: History, exchange: Exchange, limit: int) -> str:
    settings = exchange.settings
    head = Head("summarizer", settings.model, settings.role, [render("summarizer")], tools=[])
    asking = History(head)
    text = transcript(history.messages, limit)
    asking.add_user([text_block(f"<transcript>\n{text}\n</transcript>\n\nWrite the summary.")])
    exchange.records.histories.append(asking)
    reply = exchange.ask(asking).step
    if reply.stop_reason != "end_turn" or not reply.text.strip():
        raise ModelError(f"The model wrote no whole summary ({reply.stop_reason}).")
    return reply.text
