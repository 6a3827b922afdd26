"""What commands share: the project, the person, and plain output."""

import json
from collections.abc import Sequence
from typing import Any

import click

from jupyter_agent.guard.prompting import person_at_terminal
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.context import Context
from jupyter_agent.wording import padded, screen_width, visible


def open_project() -> ProjectFolder:
    project = ProjectFolder()
    for warning in project.warnings:
        click.echo(f"Warning: {warning}", err=True)
    return project


def open_context(*, confirmed: bool = False, **fields: Any) -> Context:
    """Open a command's context.

    `confirmed` means that the person's command itself says what to run, so that it needs no
    approval.
    """
    return Context(open_project(), "cli", confirmed, person=person_at_terminal(), **fields)


def echo_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False))


def echo_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [
        [visible(" ".join(str("" if cell is None else cell).split())) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(screen_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(padded, line, widths)).rstrip())
