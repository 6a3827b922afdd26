"""Which tools there are: our own, those of installed packages, and those of the notebook."""

import pkgutil
import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from typing import cast

from jupyter_agent.errors import Denied, UserError, suggest
from jupyter_agent.guard.policy import decide
from jupyter_agent.tools import builtin
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import Tool

ENTRY_POINTS = "jupyter_agent.tools"


def builtin_tools() -> dict[str, Tool]:
    return {name: each for module in _modules() for name, each in _tools_of(module).items()}


def builtin_tool(name: str) -> Tool | None:
    """Find one built-in tool.

    It tries the likeliest modules first, because importing them all would take a tenth of a short
    command's time.
    """
    for module in sorted(_modules(), key=lambda module: module.removesuffix("s") not in name):
        if found := _tools_of(module).get(name):
            return found
    return None


def all_tools(ctx: Context) -> dict[str, Tool]:
    """Return every tool by name. The built-in ones come first, and cannot be replaced."""
    tools = builtin_tools()
    added = _installed_tools(tuple(sys.path))
    if ctx.notebook:
        added = added | _tools_among(list(ctx.notebook.variables.values()))
    for name, each in added.items():
        if tools.setdefault(name, each) is not each:
            warnings.warn(f"The tool `{name}` was left out: that name is built in.", stacklevel=1)
    return tools


def offered_tools(ctx: Context) -> list[Tool]:
    """Return the tools that this caller can see.

    The mode is ignored, because it may change during a conversation.
    """

    def offered(each: Tool) -> bool:
        decision = decide(each.needs, ctx.caller(each.name))
        hidden = decision.rule == "role" or ctx.project.settings.tools.get(each.name) == "deny"
        listed = ctx.allowlist is None or each.name in ctx.allowlist
        usable = ctx.notebook is not None or not each.needs_notebook
        return listed and not hidden and usable and (not each.offered or each.offered(ctx))

    return [each for each in all_tools(ctx).values() if offered(each)]


def find_tool(ctx: Context, wanted: str | Tool) -> Tool:
    """Return a tool, or raise if this caller may not use it.

    Internal callers pass the tool itself in place of its name.
    """
    if isinstance(wanted, Tool):
        name, found = wanted.name, cast(Tool | None, wanted)
    else:  # Try the built-in tools first, since searching the installed packages is slow.
        name, found = wanted, builtin_tool(wanted) or all_tools(ctx).get(wanted)
    if found is None:
        names = [each.name for each in offered_tools(ctx)]
        raise UserError(f"There is no tool `{name}`.", hint=suggest(name, names))
    if ctx.allowlist is not None and name not in ctx.allowlist:
        raise Denied(f"This agent may not use {name}.")
    if found.needs_notebook and ctx.notebook is None:
        raise UserError(f"{name} works only in a notebook.")
    _check_overrides(ctx, name)
    return found


def _check_overrides(ctx: Context, name: str) -> None:
    """Refuse a tool if a misspelled name under `[tools]` was meant to restrict it."""
    overrides = ctx.project.settings.tools
    closed = [key for key, override in overrides.items() if override != "allow"]
    if name in overrides or not (near := get_close_matches(name, closed, cutoff=0.8)):
        return
    tools = all_tools(ctx)
    for key in near:
        if key not in tools and get_close_matches(key, tools, n=1) == [name]:
            raise Denied(
                f"The settings name `{key}` under `[tools]`, and there is no such tool.",
                hint=suggest(key, [name]),
            )


@cache
def _modules() -> list[str]:
    return [each.name for each in pkgutil.iter_modules(builtin.__path__)]


@cache
def _tools_of(module: str) -> dict[str, Tool]:
    """Return the tools that a module defines, without those that it imports."""
    found = import_module(f"{builtin.__name__}.{module}")
    tools = _tools_among(vars(found).values())
    return {
        name: each for name, each in tools.items() if each.function.__module__ == found.__name__
    }


def _tools_among(values: Iterable[object]) -> dict[str, Tool]:
    # This uses `type`, because `isinstance` would evaluate a lazy proxy among the notebook's
    # variables.
    return {value.name: value for value in values if type(value) is Tool and not value.internal}


@cache
def _installed_tools(search_path: tuple[str, ...]) -> dict[str, Tool]:
    from importlib.metadata import entry_points

    tools: dict[str, Tool] = {}
    for point in entry_points(group=ENTRY_POINTS):
        try:
            loaded = point.load()
            tools |= _tools_among([loaded] if isinstance(loaded, Tool) else vars(loaded).values())
        except Exception as error:  # another package's bug must not take the agent down
            warnings.warn(f"The tools of `{point.name}` were left out: {error!r}", stacklevel=1)
    return tools
