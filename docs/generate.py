"""Write the reference pages that come from the source: `make docs`."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from jupyter_agent.cli import main
from jupyter_agent.tools.definition import Tool
from jupyter_agent.tools.registry import builtin_tools

MARK = "<!-- What follows is made from the source by `make docs`. -->\n"


def _tools() -> Iterator[str]:
    module = ""
    for tool in builtin_tools().values():
        if module != (module := tool.function.__module__.rpartition(".")[2]):
            yield f"## {module.capitalize()}\n"
        yield from _tool(tool)


def _tool(tool: Tool) -> Iterator[str]:
    needs = ", ".join(f"`{each}`" for each in tool.describe()["operations"]) or "a person's yes"
    yield f"### `{tool.name}`\n"
    yield f"Needs {needs}{', and a notebook' * tool.needs_notebook}. {tool.description}\n"
    schema = tool.input_schema
    if schema["properties"]:
        yield "| Argument | Type | Default | Meaning |\n|---|---|---|---|"
        for name, field in schema["properties"].items():
            default = field.get("default")
            shown = "" if default in (None, "", [], {}) else f"`{json.dumps(default)}`"
            shown = "required" if name in schema.get("required", ()) else shown
            meaning = field.get("description", "").replace("|", "\\|")
            yield f"| `{name}` | {_type(field)} | {shown} | {meaning} |"
        yield ""


def _type(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        return " or ".join(_type(each) for each in field["anyOf"] if each.get("type") != "null")
    if "enum" in field:
        return ", ".join(f"`{each}`" for each in field["enum"] if each)
    kind = field.get("type", "any")
    return kind if isinstance(kind, str) else " or ".join(kind)


def _commands(group: click.Command, path: str = "") -> Iterator[str]:
    """Not click's own help, whose layout changes between its releases."""
    if not isinstance(group, click.Group):
        return
    ctx = click.Context(group)
    for name in group.list_commands(ctx):
        command = group.get_command(ctx, name)
        arguments = (_argument(each) for each in command.params if isinstance(each, click.Argument))
        yield f"## `{' '.join([path + name, *arguments])}`\n"
        yield inspect.cleandoc(command.help).replace("\b\n", "") + "\n"
        if options := [each for each in command.params if isinstance(each, click.Option)]:
            yield "| Option | Meaning |\n|---|---|"
            yield from map(_option, options)
            yield ""
        yield from _commands(command, f"{path}{name} ")


def _argument(argument: click.Argument) -> str:
    name = argument.metavar or argument.name.upper()
    if argument.nargs == -1 and "..." not in name:
        name += "..."
    return name if argument.required or name.startswith("[") else f"[{name}]"


def _option(option: click.Option) -> str:
    value = "" if option.is_flag else f" {option.metavar or option.name.upper()}"
    default = f" Default: `{option.default}`." if option.show_default else ""
    flags = ", ".join(f"`{flag}{value}`" for flag in (*option.opts, *option.secondary_opts))
    return f"| {flags} | {option.help or ''}{default} |"


def pages() -> Iterator[tuple[Path, str]]:
    """Each page, and the text that it should have."""
    for name, lines in (("tools.md", _tools()), ("commands.md", _commands(main))):
        path = Path(__file__).with_name(name)
        introduction = path.read_text().partition(MARK)[0]
        yield path, "\n".join([introduction + MARK, *lines]).rstrip() + "\n"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text)
