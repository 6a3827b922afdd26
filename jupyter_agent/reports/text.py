"""What is shown of a report's text, and beside which results."""

from dataclasses import dataclass
from functools import cached_property

from jupyter_agent.errors import Quoting
from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.project.reports import Written
from jupyter_agent.reports.evidence import OpenReport, first_of
from jupyter_agent.reports.filling import literals, syntax
from jupyter_agent.reports.filling.filled import Filled
from jupyter_agent.reports.filling.template import Judged, Template
from jupyter_agent.reports.filling.values import Step
from jupyter_agent.reports.lineage import credentials_behind
from jupyter_agent.reports.numbers import Number, check_numbers
from jupyter_agent.reports.results import Sources, results_of, step_of, values_given
from jupyter_agent.wording import listed

PLAIN_TITLE = "Report"


@dataclass
class ReportText:
    """A report's text, paired with results so that old words never stand beside new numbers.

    A template is filled from the new results. Any other text is shown with the results that it was
    written from, or is withheld.
    """

    current: OpenReport
    callers_redactor: Redactor

    @cached_property
    def redactor(self) -> Redactor:
        """The caller's redactor, extended with the credentials that the runs were given."""
        current, earlier = self.current, self.current.as_written()
        runs = [*current.runs, *(earlier.runs if earlier else ())]
        return self.callers_redactor.knowing(credentials_behind(current.status.project, runs))

    @cached_property
    def template(self) -> Template | None:
        report, text = self.current.report, self.redactor.text(self.current.text)
        was_one = report.basis and report.basis.written and syntax.has_tags(text)
        is_one = report.template and (was_one or Template.is_one(text, self.steps))
        return Template(text) if is_one else None

    @cached_property
    def steps(self) -> list[Step]:
        return self._steps(self.current)

    @cached_property
    def opened(self) -> OpenReport:
        """The report with the results to show, which are the earlier ones for a plain text."""
        return self.current if self.template else self.current.as_written() or self.current

    @property
    def withheld(self) -> bool:
        """Whether a plain text is left out, because its own results are not here."""
        return not self.template and self.current.as_written() is None

    @property
    def filled(self) -> Filled:
        return self.judged.filled

    @cached_property
    def judged(self) -> Judged:
        current = self.current
        if not self.template:
            return Judged(Filled("" if self.withheld else self.redactor.text(current.text)))
        if not current.changed:
            return self.template.fill(self._bound(self.template), self.steps)
        given = values_given(current.status.project, current.runs)
        return self.template.fill(self._written, self.steps, changed=True, parameters=given)

    @property
    def title(self) -> str:
        """The title, or a plain one if it states a finding that may be out of date."""
        title = self.current.report.title
        if self.withheld:
            return PLAIN_TITLE
        if not (self.template and self.current.changed):
            return title
        states = any(title.casefold() in each.casefold() for each in self.judged.stale)
        results = results_of(self.current.status, self.current.runs)
        states |= bool(literals.numbers_in(title) or literals.results_in(title, results))
        return PLAIN_TITLE if states else title

    @cached_property
    def numbers(self) -> list[Number]:
        """The text's numbers with their sources. Those from the title and notes are not checked."""
        if not self.filled.text:
            return []
        opened, report = self.opened, self.opened.report
        files = (file_id for each in opened.evidence for file_id in each.files)
        sources = Sources(opened.status, opened.runs, files)
        given = [report.title, *(f"{item.name} {item.content or ''}" for item in report.items)]
        return self.filled.numbers(lambda text: check_numbers(text, sources, "\n".join(given)))

    @property
    def stale(self) -> str:
        """Why the report is stale, or "" if it is not. Running the nodes clears this."""
        stale = [each.problem for each in self.current.evidence if each.state == "stale"]
        # No run stands between the text and a plain file, so only writing again clears that.
        files = [each for each in self.current.changed if not each.runs]
        stale += (f"`{each.item.name}` changed" for each in files if self.outdated)
        return first_of([*stale, *self.current.mismatches])

    @property
    def outdated(self) -> str:
        """Why the text must be written again, or "" if it need not be."""
        names = [f"`{each.item.name}`" for each in self.current.changed]
        if not names or (self.template and not self.judged.warnings):
            return ""
        return f"the results of {listed(names, 3)} changed after it was written"

    @property
    def warnings(self) -> list[Quoting]:
        if self.template:
            return self.judged.warnings
        if not self.outdated:
            return []
        then = (
            "It is withheld, because its own results are not here. The current ones are shown."
            if self.withheld
            else "It is shown with the results that it was written from."
        )
        return [Quoting.of(f"The text is outdated: {self.outdated}. {then}")]

    def written_from(self, template: Template, opened: OpenReport) -> Written:
        """Return the record of these results to store with a template that is about them."""
        files = (file_id for each in opened.evidence for file_id in each.files)
        results = results_of(opened.status, opened.runs, files)
        given = values_given(opened.status.project, opened.runs)
        return template.written([self._steps(opened)], results, parameters=given)

    @cached_property
    def _written(self) -> Written:
        template, current = self.template, self.current
        assert template
        if current.untouched and current.report.basis and current.report.basis.written:
            return current.report.basis.written
        if earlier := current.as_written():
            return self.written_from(template, earlier)
        # A person edited it for results that are not here, so any number in it may be a result.
        kept, now = self._bound(template), self.written_from(template, current)
        known = [*kept.parameters, *now.parameters]
        numbers = [each for each in literals.numbers_in(template.wording) if each not in known]
        return kept.model_copy(update={"results": [*kept.results, *now.results, *numbers]})

    def _bound(self, template: Template) -> Written:
        """Return the stored bindings, with new ones for any names that a person has added."""
        basis = self.current.report.basis
        kept = (basis and basis.written) or Written()
        return kept.model_copy(update={"steps": template.bind([self.steps]) | kept.steps})

    def _steps(self, opened: OpenReport) -> list[Step]:
        steps: dict[str, Step] = {}
        for each in opened.items:
            for run in each.runs:
                # An item may name an earlier run's file, which then stays as it is.
                is_fixed = run.id in (each.item.file_id or "")
                key = f"{run.node_id}/{run.id}" if is_fixed else run.node_id
                steps[key] = step_of(opened.status.project, run, key, self.redactor)
        return list(steps.values())
