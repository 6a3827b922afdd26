"""One page that holds a report, its figures and its methods, and needs nothing else."""

import re
import time
from collections.abc import Collection, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from markupsafe import Markup

from jupyter_agent.guard.redaction import redact, redacting
from jupyter_agent.rendering import jinja
from jupyter_agent.rendering.block import fragment, plain, redacted, stylesheet
from jupyter_agent.rendering.charts import page_policy
from jupyter_agent.rendering.code import highlighted
from jupyter_agent.reports import lineage
from jupyter_agent.reports.body import Body
from jupyter_agent.reports.methods import stages
from jupyter_agent.reports.numbers import Number
from jupyter_agent.reports.status import Status
from jupyter_agent.reports.text import ReportText
from jupyter_agent.runs.records import Run
from jupyter_agent.wording import size

ROOM = 50 * 10**6
MOST_INPUTS = 25
_HERE = Path(__file__).parent
_TITLE = re.compile(r"<h1>(.*?)</h1>", re.DOTALL)


def page(
    text: ReportText,
    withheld: Collection[str] = (),
    *,
    with_inputs: bool = True,
) -> tuple[str, list[str]]:
    """Return the page, and the notices at its top."""
    with redacting(text.redactor.text):
        return _page(text, withheld, with_inputs)


def _page(text: ReportText, withheld: Collection[str], with_inputs: bool) -> tuple[str, list[str]]:
    body = Body(text, ROOM)
    opened, project = text.opened, text.opened.status.project
    runs = lineage.with_upstream(project, opened.runs)
    inputs = lineage.raw_inputs(runs)
    body.withheld = {*withheld, *(each.file_id for each in inputs if not with_inputs)}
    html, title = body.block().html, Markup("{}").format(redact(text.title))
    if text.filled.text.startswith("# ") and (own := _TITLE.search(html)):
        html, title = _TITLE.sub("", html, count=1), Markup(own[1])
    notices, numbers = body.notices, text.numbers
    whole = document(opened.status, title, project.root.name, notices, html, runs, numbers=numbers)
    return whole, notices


def document(
    status: Status,
    title: Markup,
    about: str,
    notices: Sequence[str],
    body: str,
    runs: list[Run],
    *,
    numbers: Sequence[Number] = (),
    folded: bool = False,
    notes: Mapping[str, Sequence[str]] | None = None,
    footnote: str = "",
) -> str:
    """Return a whole page around the HTML of `body`.

    Its methods section describes `runs`, which must include those upstream, and lists `notes` by
    heading.
    """
    project, inputs = status.project, lineage.raw_inputs(runs)
    environment = jinja.environment(_HERE, html=True)
    environment.finalize = redacted
    environment.filters |= {"size": size, "short_name": lineage.short_name}
    environment.filters["message"] = lambda text: fragment("message", text=text)
    whole = environment.get_template("page.html.j2").render(
        title=title,
        policy=Markup(page_policy(body)),
        style=Markup(stylesheet() + (_HERE / "page.css").read_text("utf-8")),
        about=about,
        today=time.strftime("%Y-%m-%d"),
        notices=notices,
        body=Markup(body),
        numbers=len(numbers),
        held=sum(each.source is not None for each in numbers),
        inputs=[(e, lineage.since(project, e, status.hashes)) for e in inputs[:MOST_INPUTS]],
        more_inputs=len(inputs[MOST_INPUTS:]),
        stages=stages(project, runs),
        folded=folded,
        notes=notes or {},
        footnote=footnote,
        highlighted=highlighted,
        version=version("jupyter-agent"),
    )
    return plain(whole)
