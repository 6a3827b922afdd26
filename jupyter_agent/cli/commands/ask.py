import sys

import click

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.turn import Listener, Notice, ReplyStep, Turn
from jupyter_agent.cli.common import open_project
from jupyter_agent.guard.prompting import person_at_terminal
from jupyter_agent.reports.numbers import unheld
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Observer
from jupyter_agent.wording import visible


@click.command()
@click.argument("prompt", nargs=-1, required=True)
@click.option("--resume", is_flag=True, help="Continue your last conversation in this project.")
@click.option("--fresh", is_flag=True, help="Ask the model even if the prompt has a recording.")
def ask(prompt: tuple[str, ...], resume: bool, fresh: bool) -> None:
    """Ask the agent, and print its answer.

    PROMPT may be - to read it from standard input. Only the answer goes to standard output; the
    steps, the files that were made and the cost go to standard error.
    """
    project = open_project()
    conversation = Conversation.resume(project) if resume else Conversation(project)
    text = sys.stdin.read() if prompt == ("-",) else " ".join(prompt)
    terminal = _Terminal()
    conversation.ask(
        text, listener=terminal, observer=terminal, person=person_at_terminal(), fresh=fresh
    )


class _Terminal(Listener, Observer):
    """Prints whole replies, since text on a pipe cannot be taken back when a stream fails."""

    def on_reply(self, reply: ReplyStep) -> None:
        if reply.stop_reason == "tool_use" and reply.shown.text:
            _echo_dim(reply.shown.text)

    def on_notice(self, notice: Notice) -> None:
        _echo_dim(notice.text)

    def finished(self, outcome: Outcome) -> None:
        line = outcome.call.label
        if outcome.ok:
            _echo_dim(f"✓ {line}")
        else:
            _echo_dim(f"✗ {line}: {outcome.effects.error or outcome.effects.status}")

    def on_end(self, turn: Turn) -> None:
        if turn.status == "done":
            click.echo(visible(turn.text))
        if unfound := unheld(turn.numbers):
            _echo_dim(f"In no result: {'; '.join(unfound)}")
        for name, path in turn.files.items():
            _echo_dim(f"{name}: {path}")
        if turn.usage.requests:
            _echo_dim(str(turn.usage))


def _echo_dim(text: str) -> None:
    click.secho(visible(text), err=True, dim=True)
