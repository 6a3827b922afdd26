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
    needs = ", ".join(f"`{each}`" for each in tool.describe()["operations"]) or "your approval"
    fields, required = tool.input_schema["properties"], tool.input_schema.get("required", ())
    signature = ", ".join(_parameter(name, fields[name], name in required) for name in fields)
    yield f"### `{tool.name}`\n"
    if signature:
        yield f"`{signature}`\n"
    yield f"{tool.description} Needs {needs}{' and a notebook' * tool.needs_notebook}.\n"
    if described := [name for name in fields if "description" in fields[name]]:
        yield "".join(f"- `{name}`: {fields[name]['description']}\n" for name in described)


def _parameter(name: str, field: dict[str, Any], required: bool) -> str:
    """The type is left out where it is text, or where the default shows it."""
    kind, default = _type(field), field.get("default")
    if required or default in (None, "", [], {}):
        return f"{name}{'' if required else '?'}{'' if kind == 'string' else f': {kind}'}"
    return f"{name}{f': {kind}' if 'enum' in field else ''}={json.dumps(default)}"


def _type(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        return "|".join(_type(each) for each in field["anyOf"] if each.get("type") != "null")
    if "enum" in field:
        return "|".join(each for each in field["enum"] if each)
    kind = field.get("type", "any")
    return kind if isinstance(kind, str) else "|".join(kind)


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
