"""A turn's answer as a template: the runs that it can see, and filling it in as it is written."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from jupyter_agent.agent.active import ActiveTurn
from jupyter_agent.agent.answers import evidence_of
from jupyter_agent.agent.replay.find import AskedPrompt
from jupyter_agent.agent.turn import ReplyStep
from jupyter_agent.errors import UserError
from jupyter_agent.project.references import find_references
from jupyter_agent.project.reports import Written
from jupyter_agent.reports.filling.filled import Filled
from jupyter_agent.reports.filling.literals import texts_in
from jupyter_agent.reports.filling.template import Judged, Template
from jupyter_agent.reports.filling.values import Step
from jupyter_agent.reports.results import results_of, step_of
from jupyter_agent.reports.status import Status
from jupyter_agent.runs.records import Run, load_run
from jupyter_agent.tools.context import Context
from jupyter_agent.wording import listed

RunIds = Sequence[tuple[str, str]]

QUOTED = "(written out)"  # This key sits among a template's names, and cannot clash with one.
NOTHING_LEFT = "The answer is withheld, because it could not be filled in."
SENT_BACK = "The answer was sent back to the model, so that it can follow new data."
CANNOT_BE_FILLED = "Your answer cannot be filled in: {problems}. The glued values are {names}."
WRITES_OUT = (
    "This prompt will be run again on other data, and your answer writes out {results}. Put a "
    "placeholder for each, after gluing any value that is lacking, or leave it out."
)
AGAIN = "The person will not see it. Write the whole answer again, and don't mention this."


class GluedValues:
    """The values glued by the runs of this turn and earlier ones, for an answer to use."""

    def __init__(self, asked: AskedPrompt, own: RunIds) -> None:
        turns = [("", own), *((each.trace.key, each.trace.runs) for each in reversed(asked.before))]
        self.runs: list[Run] = []
        self.groups = [self._steps(asked.ctx, key, runs) for key, runs in turns]
        # If two turns have the same prompt, the later one's steps win.
        self.steps = [step for group in reversed(self.groups) for step in group]
        self.names = [name for group in self.groups for step in group for name in step.values]

    def _steps(self, ctx: Context, turn: str, runs: RunIds) -> list[Step]:
        steps, counts = [], Counter[str]()
        for node, run_id in runs:
            counts[node] += 1
            with suppress(UserError):
                if (run := load_run(ctx.project, node, run_id)) and run.status == "success":
                    key = f"{turn}#{node}#{counts[node]}"
                    self.runs.append(run)
                    steps.append(step_of(ctx.project, run, key, ctx.redactor))
        return steps


class LiveAnswer:
    """Fills in what the model says, and sends back an answer that would not follow the data."""

    def __init__(
        self, asked: AskedPrompt, active: ActiveTurn, kept_runs: Callable[[], RunIds]
    ) -> None:
        self._asked, self._active, self._kept_runs = asked, active, kept_runs
        self._glued = GluedValues(asked, [])
        self._answer_start = ""  # The start of an answer that the next reply carries on.
        # This is `_answer_start` as it was when an answer was sent back.
        self._sent_back: str | None = None

    def prepare(self) -> None:
        """Load the values glued so far. Call this before each request."""
        self._glued = GluedValues(self._asked, self._kept_runs())
        self._active.listener.on_values(self._fill_partial)

    def glued_by(self, runs: RunIds) -> list[str]:
        """Return the names of the values that these runs of the turn glued."""
        return [name for step in GluedValues(self._asked, runs).groups[0] for name in step.values]

    def shown(self, step: ReplyStep, *, goes_on: bool) -> ReplyStep:
        """Fill in a reply that is not the final one.

        It either makes calls, or was cut off and `goes_on` in the next.
        """
        filled = self._fill_partial(step.text)
        self._answer_start = self._answer_start + step.text if goes_on else ""
        return step.model_copy(update={"filled": filled and (Filled() if goes_on else filled)})

    def send_back(self, step: ReplyStep) -> str:
        """Discard a faulty answer and return what to tell the model, or else return "".

        An answer is sent back at most once.
        """
        if self._sent_back is not None or not (
            faults := self._faults(self._answer_start + step.text)
        ):
            return ""
        self._sent_back, self._answer_start = self._answer_start, ""
        self._active.listener.on_discard()
        self._active.turn.steps.append(ReplyStep(stop_reason="sent_back"))
        self._active.notify("note", SENT_BACK)
        return self._asked.ctx.checkpoint.text(" ".join([*faults, AGAIN]))

    def take_up_again(self) -> None:
        """Restore the start of the answer that was sent back, when that is used after all."""
        if self._sent_back:
            self._answer_start = self._sent_back
            self._active.turn.steps.append(
                ReplyStep(text=self._answer_start, stop_reason="max_tokens")
            )

    def finished(self, step: ReplyStep) -> ReplyStep:
        """Fill in the reply that ends the answer."""
        if not (template := self._template(self._answer_start + step.text)):
            return step
        written = self._written(template)
        shares_data = self._asked.ctx.checkpoint.shares_data
        self._active.turn.trace.written = written if shares_data else written.without_values()
        judged = template.fill(written, self._glued.steps)
        return step.model_copy(update={"filled": warn_and_show(judged, self._active, NOTHING_LEFT)})

    def _faults(self, text: str) -> list[str]:
        if not self._glued.names:
            return []
        found, template = [], self._template(text)
        if template and (problems := template.fill_from(self._glued.groups).problems):
            names = listed((f"`{name}`" for name in self._glued.names), 40)
            said = "; ".join(dict.fromkeys(each.discreet for each in problems))
            found.append(CANNOT_BE_FILLED.format(problems=said, names=names))
        # Saying which words are results would leak data to a model that may not see any.
        must_follow = self._asked.ctx.checkpoint.shares_data and self._names_a_parameter()
        if must_follow and (results := self._written(template or Template(text)).results):
            found.append(WRITES_OUT.format(results=listed(map(repr, results), 20)))
        return found

    def _fill_partial(self, text: str) -> Filled | None:
        """Fill in a reply that is still streaming.

        A final brace is held back, since it may begin a tag.
        """
        text = self._answer_start + text
        template = self._template(text if text[-1:] != "{" else f"{text}{{", unfinished=True)
        return template.fill_from(self._glued.groups).filled if template else None

    def _template(self, text: str, *, unfinished: bool = False) -> Template | None:
        text = self._asked.ctx.redactor.text(text).strip()
        is_one = Template.is_one(text, self._glued.steps)
        return Template(text, unfinished=unfinished) if is_one else None

    def _written(self, template: Template) -> Written:
        asked, turns = self._asked, [*self._asked.before, self._active.turn]
        tables = "\n".join(each.trace.tables for each in turns)
        results = results_of(Status(asked.ctx.project), self._glued.runs, told=tables)
        evidence, said = evidence_of(asked.ctx.project, turns)
        told = {"": "\n".join(evidence.values())}
        results.texts = ChainMap(told, results.texts)  # type: ignore[arg-type]
        written = template.written(self._glued.groups, results, said, asked.references.parameters)
        # Writing out a label that an earlier turn glued ties it to that turn, as a name does.
        earlier = (step for group in self._glued.groups[1:] for step in group)
        quoted = [e.key for e in earlier if not {*texts_in(e.values)}.isdisjoint(written.results)]
        steps = written.steps | {QUOTED: quoted} if quoted else written.steps
        return written.model_copy(update={"steps": steps})

    def _names_a_parameter(self) -> bool:
        asked = self._asked
        earlier = [each.prompt for each in asked.before] if asked.names_nothing else []
        prompts = [asked.prompt.text, *earlier]
        return any(each.variable for text in prompts for each in find_references(text))


def warn_and_show(judged: Judged, active: ActiveTurn, otherwise: str) -> Filled:
    """Issue a filled answer's warnings, and return its text, or `otherwise` if all is withheld."""
    active.turn.outdated = judged.outdated
    for warning in judged.warnings:
        active.warn(warning.text)
    return Filled(otherwise) if judged.outdated and not judged.filled.text else judged.filled


def rests_on(asked: AskedPrompt, written: Written) -> list[str]:
    """Return the digests of the results of the earlier turns whose values a template uses."""
    keys = {key.partition("#")[0] for keys in written.steps.values() for key in keys}
    results = {each.trace.key: each.trace.results for each in asked.before}
    return [results.get(key, "") for key in sorted(keys - {""})]


def without_tags(answer: str, written: Written | None) -> str:
    """Return an answer without its template tags, whose numbers need no checking."""
    return Template(answer).wording if written else answer
