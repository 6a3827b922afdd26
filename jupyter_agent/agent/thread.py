"""One agent's history through a turn: when it can go on, and when a new one must begin."""

from __future__ import annotations

from collections.abc import Sequence

from jupyter_agent.agent import layers, state
from jupyter_agent.agent.compaction import summarize
from jupyter_agent.agent.exchange import Exchange
from jupyter_agent.agent.history import History, note_block, text_block
from jupyter_agent.agent.model import ModelError, Reply, TooLong, Unsigned
from jupyter_agent.agent.prompt import Prompt
from jupyter_agent.agent.transcript import transcript
from jupyter_agent.agent.turn import Notice, Turn
from jupyter_agent.knowledge.memory import Memories
from jupyter_agent.tools.context import Context

LONGEST_EXCERPT = 12_000


class Thread:
    """Adds a prompt to the earlier history if that is still valid, and else to a new one."""

    def __init__(
        self,
        ctx: Context,
        exchange: Exchange,
        purpose: str,
        prompt: Prompt,
        earlier: History | None = None,
        before: Sequence[Turn] = (),
    ) -> None:
        self._ctx, self._exchange, self._purpose, self._prompt = ctx, exchange, purpose, prompt
        self._compaction_failed = False
        # One that holds a turn whose cell has since been run again cannot go on.
        if earlier and set(earlier.turns) <= {turn.id for turn in before}:
            self._turns = list(earlier.turns)
            self.history = self._continue(earlier)
        else:
            self._turns = []
            self.history = self._begin()
        self._catch_up(before)
        self._turns.append(exchange.turn.id)
        self.history.turns = list(self._turns)
        self._add_prompt()

    def ask(self) -> Reply:
        """The model's next reply, after making room for it if need be."""
        if self._is_full() and not self._compaction_failed:
            try:
                self._compact()
            except ModelError as error:
                self._compaction_failed = True
                self._exchange.warn(f"Compaction failed, so the history is kept. {error.message}")
        try:
            return self._ask()
        except (TooLong, Unsigned):
            if len(self.history.messages) == 1:  # There is nothing to summarize.
                raise
            self._compact()
            return self._ask()

    def recall(self, text: str) -> None:
        """Add the memories that bear on something met along the way, such as an error."""
        parts = layers.Parts(self._ctx, self._warn_once)
        with parts.optional("your memories"):
            parts.remember(Memories(self._ctx.project).relevant(text))
        state.tell(self.history, parts)

    def _ask(self) -> Reply:
        reply = self._exchange.ask(self.history)
        if reply.stop_reason == "model_context_window_exceeded":
            self._exchange.listener_of(self._purpose).on_discard()
            raise TooLong(
                "The model's window filled up before its reply was whole.",
                hint="Ask for less at once, or choose a model with a larger window.",
            )
        return reply

    def _continue(self, earlier: History) -> History:
        settings, head = self._exchange.settings, earlier.head
        if earlier.holds_data and settings.share == "schema":
            self._exchange.notify(
                "compaction", "`share` is now schema, so the model starts without earlier turns."
            )
            return self._begin()
        changes = {
            "model": head.model != settings.model,
            "role": head.role != settings.role,
            "tools": head.tools != layers.tool_list(self._ctx),
        }
        changed = next((name for name, differs in changes.items() if differs), None)
        if changed is None:
            return earlier
        self._exchange.notify("compaction", f"The {changed} changed: summarizing earlier turns.")
        try:
            return self._begin(summarize(earlier, self._exchange))
        except ModelError as error:
            self._exchange.warn(f"An excerpt stands in for the summary. {error.message}")
            return self._begin(transcript(earlier.messages, LONGEST_EXCERPT))

    def _catch_up(self, before: Sequence[Turn]) -> None:
        """Tell, as plain text, of the turns that did not happen in this history."""
        shares_data = self._exchange.settings.share == "sample"
        self.history.holds_data |= shares_data
        for turn in before:
            if turn.id not in self._turns:
                self._turns.append(turn.id)
                if turn.trace.recap and (shares_data or not turn.trace.holds_data):
                    self.history.add_user([note_block(f"An earlier turn.\n{turn.trace.recap}")])
                self.history.turns = list(self._turns)

    def _is_full(self) -> bool:
        history, window = self.history, self._exchange.window
        if (
            len(history.messages) == 1
            or history.tokens < self._exchange.settings.compact_at * window
        ):
            return False
        # Where the head alone nearly fills the window, summarizing at each step would gain nothing.
        return history.tokens - history.head_tokens > window / 20

    def _compact(self) -> None:
        self._exchange.notify("compaction", "Summarizing the conversation so far.")
        self.history = self._begin(summarize(self.history, self._exchange))
        self._add_prompt()
        going_on = "That is the current request. Go on from where the summary leaves it."
        self.history.add_user([note_block(going_on)])

    def _begin(self, summary: str = "") -> History:
        history = layers.new_history(self._ctx, self._purpose, self._warn_once)
        history.holds_data = self._exchange.settings.share == "sample"
        history.turns = list(self._turns)
        if summary:
            text = f"<summary>\nOf this conversation so far:\n\n{summary}\n</summary>"
            history.add_user([text_block(text)])
        self._exchange.records.histories.append(history)
        return history

    def _add_prompt(self) -> None:
        history = self.history
        state.tell(history, state.gather(self._ctx, history, self._prompt.text, self._warn_once))
        history.add_user(self._prompt.blocks)

    def _warn_once(self, text: str) -> None:
        notice = Notice(kind="warning", text=text)
        if not any(notice in turn.steps for turn in self._exchange.records.turns):
            self._exchange.warn(text)
