"""The loop: ask the model, make its calls, and go round until it answers."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

from jupyter_agent.agent.exchange import Exchange, Stopped
from jupyter_agent.agent.history import note_block, result_block
from jupyter_agent.agent.images import split_images
from jupyter_agent.agent.model import Json, Reply
from jupyter_agent.agent.repeats import Cycles, Errors, error_line
from jupyter_agent.agent.thread import Thread
from jupyter_agent.agent.turn import CallStep, Turn
from jupyter_agent.errors import NobodyToAsk
from jupyter_agent.guard.policy import decide
from jupyter_agent.tools.builtin.memory import save_memory
from jupyter_agent.tools.calls import Call, Outcome
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_many

MOST_UNFINISHED = 3  # Replies in a row that are cut off or paused.
WARN_AT_REPEAT = 3

NOT_RUN = {"error": "This call was not run, because your reply did not end with it whole."}
NOT_REACHED = {"error": "The turn ended before this call finished. Any run of it was stopped."}
GO_ON = {
    "max_tokens": "Your reply reached the length limit. Go on from exactly where it was cut off. "
    "If you were writing a call, make it again in smaller pieces. If you were still thinking, "
    "take a smaller step.",
    "pause_turn": "Go on.",
}
REPEATING = (
    "You have made the same calls three times, to the same effect. Try something else, or tell "
    "the person what is in the way. Once more ends the turn."
)
LESSON = (
    "This error has now come twice. Once you have found its cause and a cure that works, save "
    "both with save_memory, along with the error's own words, so that it need not be solved again."
)


class Loop:
    """Runs one agent to its answer, recording its steps in `turn`."""

    def __init__(
        self,
        ctx: Context,
        exchange: Exchange,
        thread: Thread,
        turn: Turn,
        errors: Errors,
        note: Callable[[Outcome], None] = lambda outcome: None,
    ) -> None:
        self._ctx, self._exchange, self._thread, self._turn = ctx, exchange, thread, turn
        self._errors, self._note = errors, note
        self._cycles = Cycles()
        self._left_going: list[Callable[[], None]] = []

    def run(self) -> None:
        try:
            self._go_round()
        except KeyboardInterrupt:
            for stop in self._left_going:
                stop()
            raise

    def _go_round(self) -> None:
        unfinished = 0
        for _ in range(self._exchange.settings.max_steps):
            reply = self._next_reply()
            if reply.stop_reason == "tool_use" and reply.calls:
                unfinished = 0
                self._watch(self._make_calls(reply.calls))
                continue
            if reply.calls:
                self._thread.history.add_user(result_block(call, NOT_RUN) for call in reply.calls)
            if reply.stop_reason not in GO_ON:
                return
            unfinished += 1
            if unfinished > MOST_UNFINISHED:
                raise Stopped(
                    f"Stopped after {unfinished} unfinished replies ({reply.stop_reason}).",
                    hint="Ask for less at once, or raise `max_tokens`.",
                )
            if reply.calls:
                self._exchange.warn("A reply was cut off, so its calls were not run.")
            self._tell(GO_ON[reply.stop_reason])
        raise Stopped(
            f"Stopped after {self._exchange.settings.max_steps} steps, which is `max_steps`.",
            hint="Ask to continue, or raise the setting.",
        )

    def _next_reply(self) -> Reply:
        reply = self._thread.ask()
        history = self._thread.history
        listener = self._exchange.listener_of(history.head.purpose)
        if reply.stop_reason not in ("end_turn", "stop_sequence", "tool_use", *GO_ON):
            listener.on_discard()
            raise _unusable(reply)
        history.add_reply(reply)
        self._turn.steps.append(reply.step)
        self._exchange.save()
        listener.on_reply(reply.step)
        return reply

    def _make_calls(self, blocks: list[Json]) -> list[CallStep]:
        """Give every call a result, however this ends, since the API insists on that."""
        calls = [Call(block["name"], block["input"], block["id"]) for block in blocks]
        outcomes: dict[str, Outcome] = {}
        try:
            with closing(call_many(self._ctx, calls)) as finishing:
                for outcome in finishing:
                    outcomes[outcome.call.id] = outcome
                    if outcome.stop:
                        self._left_going.append(outcome.stop)
                    self._note(outcome)
                    if isinstance(outcome.error, NobodyToAsk):
                        raise outcome.error
        finally:
            shared = {key: outcome.shared for key, outcome in outcomes.items()}
            self._thread.history.add_user(
                result_block(block, *split_images(shared.get(block["id"], NOT_REACHED)))
                for block in blocks
            )
            steps = [CallStep.of(outcomes[call.id]) for call in calls if call.id in outcomes]
            self._turn.steps += steps
        return steps

    def _watch(self, steps: list[CallStep]) -> None:
        repeats = self._cycles.count(steps)
        if repeats > WARN_AT_REPEAT:
            raise Stopped(
                f"Stopped, because the model kept repeating itself ({steps[0].tool}).",
                hint="Tell it what to try instead.",
            )
        if repeats == WARN_AT_REPEAT:
            self._tell(REPEATING)
        for step in steps:
            if not step.ok and not step.denied:
                self._thread.recall(error_line(step))
        if self._errors.came_twice(steps) and self._can_save_a_lesson():
            self._tell(LESSON)

    def _can_save_a_lesson(self) -> bool:
        """With no grant and nobody to ask, the attempt would fail the turn."""
        ctx = self._ctx
        if not any(tool["name"] == save_memory.name for tool in self._thread.history.head.tools):
            return False
        verdict = decide(save_memory.least, ctx.standing(save_memory.name)).verdict
        return verdict == "allow" or (verdict == "ask" and ctx.person is not None)

    def _tell(self, text: str) -> None:
        self._thread.history.add_user([note_block(text)])


def _unusable(reply: Reply) -> Stopped:
    if reply.stop_reason == "refusal":
        return Stopped(
            f"The model declined to go on. {reply.explanation}".strip(),
            hint="Reword the request, in a new conversation (--new).",
        )
    return Stopped(
        f"The model's reply ended with `{reply.stop_reason}`, so nothing in it was run.",
        hint="Ask again.",
    )
