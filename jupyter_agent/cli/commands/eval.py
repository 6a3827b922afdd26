import tempfile
from collections.abc import Sequence
from contextlib import closing, nullcontext
from pathlib import Path

import click

from jupyter_agent.agent.evaluation import Question, Score, evaluate, read_questions
from jupyter_agent.agent.prompt import read_prompt
from jupyter_agent.agent.providers import model_for
from jupyter_agent.agent.turn import Listener, Notice
from jupyter_agent.agent.usage import Usage
from jupyter_agent.cli.common import echo_json, open_project
from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs import templates
from jupyter_agent.tools.context import Context
from jupyter_agent.wording import counted, visible


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--only", multiple=True, metavar="NAME", help="Ask only this question. Repeatable.")
@click.option(
    "--keep",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep each question's copy of the project, with its transcript.txt, in this new folder.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def eval(file: Path, only: Sequence[str], keep: Path | None, as_json: bool) -> None:
    """Ask the model each question of FILE, and score its answers against the expected values.

    Each question is a new conversation in a scratch copy of the project, where scripts are written
    and run without asking. The requests are real, and are paid for.
    """
    project = open_project()
    questions = _chosen(read_questions(file), only)
    _check_before_paying(project, questions)
    if keep:
        _make_folder(keep, project)
    scores = []
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory() as folder:
        width = max(len(question.name) for question in questions)
        for score in evaluate(project, questions, Path(folder).resolve(), file, _Notices()):
            scores.append(score)
            click.echo(_line(score, width), err=as_json)
    usage = sum((score.turn.usage for score in scores), Usage())
    right, failed = sum(not s.missing for s in scores), sum(s.failed_calls for s in scores)
    settings, scripted = project.settings, any(score.turn.scripted for score in scores)
    if as_json:
        totals = {"provider": settings.provider, "model": settings.model, "scripted": scripted}
        results = [_as_json(score) for score in scores]
        counts = {"right": right, "asked": len(scores), "failed_calls": failed}
        echo_json(totals | counts | usage.model_dump() | {"questions": results})
        return
    model = f"{settings.model} (scripted replies)" if scripted else settings.model
    click.echo(
        f"\n{visible(model)}: {right} of {len(scores)} right · "
        f"{counted(usage.requests, 'request')} · {counted(failed, 'failed call')} · {usage}"
        + (" · cost unknown" if usage.cost is None else "")
    )


class _Notices(Listener):
    def __init__(self) -> None:
        self._said: set[str] = set()

    def on_notice(self, notice: Notice) -> None:
        if notice.text not in self._said:
            self._said.add(notice.text)
            click.secho(visible(notice.text), err=True, dim=True)


def _chosen(questions: list[Question], only: Sequence[str]) -> list[Question]:
    names = [question.name for question in questions]
    for name in only:
        if name not in names:
            raise UserError(f"There is no question `{name}`.", hint=suggest(name, names))
    return [question for question in questions if not only or question.name in only]


def _check_before_paying(project: ProjectFolder, questions: Sequence[Question]) -> None:
    """Check the prompts, the template and the model's set-up before any request is paid for.

    A failure in one of those would say nothing about the model.
    """
    for question in questions:
        try:
            read_prompt(Context(project, "model"), question.prompt)
        except UserError as error:
            raise UserError(f"Question {question.name}: {error}") from error
    target = templates.choose(project, templates.default_template_id(project))
    probe = templates.probe_of(project, target)
    if not probe.usable:
        raise UserError(f"The default template cannot run scripts. {probe.reason}")
    if not probe.isolated and "unisolated" not in project.settings.allow:
        raise UserError(
            "The default template is not isolated, and nobody would approve the model's scripts.",
            hint="Install Docker or bubblewrap, or set JUPYTER_AGENT_ALLOW=unisolated.",
        )
    with closing(model_for(project.settings)) as model:
        model.connect()


def _make_folder(keep: Path, project: ProjectFolder) -> None:
    if keep.resolve().is_relative_to(project.root):
        raise UserError(
            f"{keep} is inside the project, where a later run would find these answers.",
            hint="Choose a folder outside it.",
        )
    if keep.exists() and any(keep.iterdir()):
        raise UserError(f"{keep} is not empty.", hint="Name a new folder.")
    keep.mkdir(parents=True, exist_ok=True)


def _line(score: Score, width: int) -> str:
    turn = score.turn
    mark = click.style("wrong", fg="red") if score.missing else click.style("right", fg="green")
    facts = [counted(turn.usage.requests, "request"), f"{score.seconds:.0f} s"]
    if score.failed_calls:
        facts.append(counted(score.failed_calls, "failed call"))
    if score.missing:
        facts.append(turn.error or f"the answer lacks {', '.join(map(str, score.missing))}")
    return f"{mark}  " + visible(f"{score.question.name:{width}}  {' · '.join(facts)}")


def _as_json(score: Score) -> dict[str, object]:
    turn = score.turn
    return {
        "name": score.question.name,
        "right": not score.missing,
        "missing": [str(value) for value in score.missing],
        "answer": turn.text,
        "error": turn.error,
        "requests": turn.usage.requests,
        "failed_calls": score.failed_calls,
        "cost": turn.usage.cost,
        "seconds": round(score.seconds, 1),
    }
