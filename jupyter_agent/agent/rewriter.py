"""Asking the model to write a recorded answer again, for new results."""

from __future__ import annotations

from jupyter_agent.agent.active import ActiveTurn
from jupyter_agent.agent.layers import render
from jupyter_agent.agent.messages import Text
from jupyter_agent.agent.model import ModelError
from jupyter_agent.agent.prompt import Prompt
from jupyter_agent.guard.outbound import Checkpoint

SILENCE = 15  # Seconds. A batch should not hang on a model that it can do without.


def rewrite(
    active: ActiveTurn,
    checkpoint: Checkpoint,
    prompt: Prompt,
    *,
    earlier_turn: str,
    old_answer: str,
    new_results: str,
) -> str:
    """Return the new answer, or "" if there is no model, it may not see data, or it fails."""
    if not checkpoint.shares_data or not active.model.is_set_up():
        return ""
    given = {"earlier_turn": earlier_turn, "old_answer": old_answer, "new_results": new_results}
    texts = (f"<{name}>\n{text}\n</{name}>" for name, text in given.items() if text)
    history = active.new_history("rewriter", [render("rewriter")])
    history.add_user([*(Text(checkpoint.text(text)) for text in texts), *prompt.parts])
    try:
        reply = active.ask(history, attempts=1, silence=SILENCE).step
    except ModelError as error:
        active.warn(f"The answer could not be rewritten. {error.message}")
        return ""
    if reply.stop_reason != "end_turn" or not reply.text.strip():
        return ""
    active.turn.model = active.settings.model
    active.notify("replay", "The results have changed, so the model rewrote the answer.")
    return reply.text
