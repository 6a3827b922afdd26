"""The agent's loop: ask the model, make its calls, and go round until it answers."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from jupyter_agent.agent import layers, state
from jupyter_agent.agent.active import ActiveTurn, Stopped
from jupyter_agent.agent.compaction import carry_over, is_full, summarize
from jupyter_agent.agent.history import History
from jupyter_agent.agent.messages import Text, ToolCall, note, tool_result
from jupyter_agent.agent.model import ModelError, Reply, TooLong, Unsigned
from jupyter_agent.agent.prompt import Prompt
from jupyter_agent.agent.repeats import Cycles, Errors, error_line
from jupyter_agent.agent.turn import CallStep, Turn
from jupyter_agent.errors import NobodyToAsk
from jupyter_agent.guard.policy import decide
from jupyter_agent.knowledge.memory import Memories
from jupyter_agent.tools.builtin.memory import save_memory
from jupyter_agent.tools.calls import Call, Outcome, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_many

if TYPE_CHECKING:
    from jupyter_agent.agent.replay.filling import LiveAnswer

MOST_UNFINISHED = 3  # Replies in a row that are cut off or paused.
WARN_AT_REPEAT = 3
MOST_PLACEHOLDERS = 20
_CALL_IN_TEXT = re.compile(r'\bglue\(|"(arguments|code)":')

NOT_RUN = {"error": "This call was not run, because your reply did not end with it whole."}
NOT_REACHED = {"error": "The turn ended before this call finished. Any run of it was stopped."}
GO_ON = {
    "max_tokens": "Your reply reached the length limit. Go on from exactly where it was cut off. "
    "If you were writing a call, make it again in smaller pieces. If you were still thinking, "
    "take a smaller step.",
    "pause_turn": "Go on.",
    "unreadable_call": "Your call could not be read, so nothing was run. Do not explain. Make it "
    'again as a tool call of the form {"name": "TOOL", "arguments": {"ARGUMENT": "value"}}. It '
    'must be valid JSON: in a string, write a line break as \\n and a quote as \\".',
}
MEND = (
    "That failed. If you can mend it, do not explain: make the whole call again, mended, as a "
    "tool call like your last one."
)
ANSWER = (
    "If the result answers the question, answer now in one sentence, in the person's language. Do "
    "not write the values out. Write their placeholders, which are filled in for the reader: "
)
ANSWER_FROM_LOG = (
    "If the result answers the question, answer now. Take each figure from that result, and none "
    "from the description of the table."
)
REPEATING = (
    "You have made the same calls three times, to the same effect. Try something else, or tell "
    "the person what is in the way. Once more ends the turn."
)
LESSON = (
    "This error has now come twice. Once you have found its cause and a cure that works, save "
    "both with save_memory, along with the error's own words, so that it need not be solved again."
)

OnOutcome = Callable[[Outcome], str]
"""Hears of each call as it ends, and returns anything that the model should be told."""


class Agent:
    """The analyst or a sub-agent, from a prompt to its answer. Its steps go into `turn`."""

    _history: History
    _answer: LiveAnswer | None

    def __init__(
        self,
        ctx: Context,
        active: ActiveTurn,
        purpose: str,
        prompt: Prompt,
        turn: Turn,
        errors: Errors,
        on_outcome: OnOutcome,
    ) -> None:
        self._ctx, self._active, self._purpose, self._prompt = ctx, active, purpose, prompt
        self._turn, self._errors, self._on_outcome = turn, errors, on_outcome
        self._cycles = Cycles()
        self._left_going: list[Callable[[], None]] = []
        self._compaction_failed = False
        self._was_asked_to_call = False
        self._is_core = layers.is_core(ctx)

    def run(
        self,
        earlier: History | None = None,
        before: Sequence[Turn] = (),
        answer: LiveAnswer | None = None,
    ) -> None:
        """Answer the prompt, after the turns `before` it. `earlier` is their history.

        Without `answer`, what the model says is never a template.
        """
        self._answer = answer
        self._open_history(earlier, before)
        try:
            self._go_round()
        except KeyboardInterrupt:
            for stop in self._left_going:
                stop()
            raise

    def _go_round(self) -> None:
        unfinished = 0
        for _ in range(self._active.settings.max_steps):
            reply = self._next_reply()
            if self._answer and _is_last(reply):
                reply = self._mended(reply, self._answer)
            self._add_reply(reply)
            if reply.calls and reply.stop_reason == "tool_use":
                unfinished = 0
                steps = self._make_calls(reply.calls)
                repeats = self._cycles.count(steps)
                self._watch(steps, repeats)
                if repeats < WARN_AT_REPEAT:
                    self._advise(steps)
                continue
            if reply.calls:
                self._history.add_user(tool_result(call, NOT_RUN) for call in reply.calls)
                self._active.warn("A reply was cut off, so its calls were not run.")
            if reply.stop_reason not in GO_ON:
                return
            unfinished += 1
            if unfinished > MOST_UNFINISHED:
                raise Stopped(
                    f"Stopped after {unfinished} unfinished replies ({reply.stop_reason}).",
                    hint="Ask for less at once, raise `max_tokens`, or try a larger model.",
                )
            self._tell(GO_ON[reply.stop_reason])
        raise Stopped(
            f"Stopped after {self._active.settings.max_steps} steps, which is `max_steps`.",
            hint="Ask to continue, or raise the setting.",
        )

    def _next_reply(self) -> Reply:
        """Ask the model, after making room for its reply if need be."""
        if self._answer:
            self._answer.prepare()
        if is_full(self._history, self._active) and not self._compaction_failed:
            try:
                self._compact()
            except ModelError as error:
                self._compaction_failed = True
                self._active.warn(f"Compaction failed, so the history is kept. {error.message}")
        try:
            reply = self._active.ask(self._history)
        except (TooLong, Unsigned):
            if len(self._history.messages) == 1:  # There is nothing to summarize.
                raise
            self._compact()
            reply = self._active.ask(self._history)
        if reply.stop_reason not in ("end_turn", "stop_sequence", "tool_use", *GO_ON):
            self._active.listener_of(self._purpose).on_discard()
            raise _unusable(reply)
        # This is asked only once, because an answer about code may rightly quote it.
        if _is_last(reply) and not self._was_asked_to_call and self._is_unsent_call(reply):
            self._was_asked_to_call = True
            reply.stop_reason = "unreadable_call"
            self._active.listener_of(self._purpose).on_discard()
        self._history.add_reply(reply)
        return reply

    def _mended(self, reply: Reply, answer: LiveAnswer) -> Reply:
        """The reply itself, or the model's next after it has heard what is wrong with it."""
        if not (objection := answer.send_back(reply.step)):
            return reply
        self._tell(objection)
        try:
            return self._next_reply()
        except (ModelError, Stopped):  # Most of an answer is better than none.
            answer.take_up_again()
            return reply

    def _add_reply(self, reply: Reply) -> None:
        step = reply.step
        if self._answer and _is_last(reply):
            step = self._answer.finished(step)
        elif self._answer:
            step = self._answer.shown(step, goes_on=not reply.calls)
        self._turn.steps.append(step)
        self._active.save()
        self._active.listener_of(self._purpose).on_reply(step)

    def _make_calls(self, asked: list[ToolCall]) -> list[CallStep]:
        """Give every call a result, however this ends, since the APIs insist on that."""
        calls = [Call(each.name, each.arguments, each.id) for each in asked]
        outcomes: dict[str, Outcome] = {}
        advice: list[str] = []
        try:
            with closing(call_many(self._ctx, calls)) as finishing:
                for outcome in finishing:
                    outcomes[outcome.call.id] = outcome
                    if outcome.stop:
                        self._left_going.append(outcome.stop)
                    advice.append(self._on_outcome(outcome))
                    if isinstance(outcome.error, NobodyToAsk):
                        raise outcome.error
        finally:
            shared = {key: self._as_sent(outcome) for key, outcome in outcomes.items()}
            self._history.add_user(
                tool_result(each, shared.get(each.id, NOT_REACHED)) for each in asked
            )
            steps = [CallStep.of(outcomes[call.id]) for call in calls if call.id in outcomes]
            self._turn.steps += steps
        for text in dict.fromkeys(filter(None, advice)):
            self._tell(text)
        return steps

    def _as_sent(self, outcome: Outcome) -> Result:
        omitted = outcome.tool.core_omits if outcome.tool and self._is_core else ()
        return {key: value for key, value in outcome.shared.items() if key not in omitted}

    def _watch(self, steps: list[CallStep], repeats: int) -> None:
        if repeats > WARN_AT_REPEAT:
            raise Stopped(
                f"Stopped, because the model kept repeating itself ({steps[0].tool}).",
                hint="Tell it what to try instead.",
            )
        if repeats == WARN_AT_REPEAT:
            self._tell(REPEATING)
        for step in steps:
            if not step.ok and not step.denied:
                self._recall(error_line(step))
        if self._errors.came_twice(steps) and self._can_save_a_lesson():
            self._tell(LESSON)

    def _advise(self, steps: list[CallStep]) -> None:
        """Tell a small model what to do next. Told how to answer sooner, it skips the run."""
        if not (self._answer and self._is_core) or any(step.denied for step in steps):
            return
        if not all(step.ok for step in steps):
            self._tell(MEND)
            return
        runs = [run for step in steps for run in step.effects.runs]
        names = self._answer.glued_by(runs)
        if placeholders := [f"{{{{ {name} }}}}" for name in names if name.isidentifier()]:
            advice = ANSWER + ", ".join(placeholders[:MOST_PLACEHOLDERS])
            self._tell(self._ctx.checkpoint.text(advice))
        elif runs:
            self._tell(ANSWER_FROM_LOG)

    def _is_unsent_call(self, reply: Reply) -> bool:
        """Whether a small model has written a call or its code as an answer, and run nothing."""
        is_settled = any(
            call.denied or (call.ok and call.effects.runs) for call in self._turn.calls
        )
        return self._is_core and not is_settled and bool(_CALL_IN_TEXT.search(reply.step.text))

    def _can_save_a_lesson(self) -> bool:
        """With no grant and nobody to ask, the attempt would fail the turn."""
        ctx = self._ctx
        if not any(tool.name == save_memory.name for tool in self._history.tools):
            return False
        verdict = decide(save_memory.needs, ctx.caller(save_memory.name)).verdict
        return verdict == "allow" or (verdict == "ask" and ctx.person is not None)

    def _tell(self, text: str) -> None:
        self._history.add_user([note(text)])

    def _recall(self, text: str) -> None:
        """Add the memories that bear on something met along the way, such as an error."""
        parts = layers.Parts(self._ctx, self._active.warn_once)
        with parts.optional("your memories"):
            parts.remember(Memories(self._ctx.project).relevant(text))
        state.tell(self._history, parts)

    def _open_history(self, earlier: History | None, before: Sequence[Turn]) -> None:
        """Add the prompt to the earlier history if that is still valid, and else to a new one."""
        # One that holds a turn whose cell has since been run again cannot go on.
        if earlier is None or not set(earlier.turns) <= {turn.id for turn in before}:
            self._begin("", [])
        elif (summary := carry_over(self._ctx, self._active, earlier)) is not None:
            self._begin(summary, earlier.turns)
        else:
            self._history = earlier
        history, shares_data = self._history, self._active.settings.share == "sample"
        history.holds_data |= shares_data
        for turn in before:
            if turn.id not in history.turns:  # It was replayed, or happened in another history.
                if turn.trace.recap and (shares_data or not turn.trace.holds_data):
                    self._tell(f"An earlier turn.\n{turn.trace.recap}")
                history.turns.append(turn.id)
        history.turns.append(self._active.turn.id)
        self._add_prompt()

    def _compact(self) -> None:
        self._active.notify("compaction", "Summarizing the conversation so far.")
        self._begin(summarize(self._history, self._active), self._history.turns)
        self._add_prompt()
        self._tell("That is the current request. Go on from where the summary leaves it.")

    def _begin(self, summary: str, turns: list[str]) -> None:
        parts = layers.standing_parts(self._ctx, self._purpose, self._active.warn_once)
        system, tools = layers.system_prompt(self._purpose, parts), layers.tool_list(self._ctx)
        self._history = history = self._active.new_history(self._purpose, system, tools)
        # The system prompt is fixed, so a later edit to one of its parts is a change of state.
        history.state, history.turns = dict(parts), list(turns)
        if summary:
            text = f"<summary>\nOf this conversation so far:\n\n{summary}\n</summary>"
            history.add_user([Text(text)])

    def _add_prompt(self) -> None:
        history = self._history
        state.tell(
            history, state.gather(self._ctx, history, self._prompt.text, self._active.warn_once)
        )
        history.add_user(self._prompt.parts)


def _is_last(reply: Reply) -> bool:
    return not (reply.calls and reply.stop_reason == "tool_use") and reply.stop_reason not in GO_ON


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
