"""A tool is a typed function with a docstring. Its schema is derived from them."""

import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast, get_args, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.settings import Operation
from jupyter_agent.project.storage import explain
from jupyter_agent.tools.arguments import NOT_BLANK
from jupyter_agent.tools.calls import UNREADABLE, Action
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.declaration import Declaration, Function, Replay
from jupyter_agent.tools.images import without_images

if TYPE_CHECKING:
    from docstring_parser import Docstring

_NOT_ISOLATED: tuple[Operation] = ("unisolated",)
# The API refuses a whole request if one tool or argument has a name outside this pattern.
_NAME, _NAME_IN_WORDS = r"[A-Za-z0-9_]{1,64}", "up to 64 ASCII letters, digits and _"


@dataclass(frozen=True)
class Tool(Declaration):
    """A declared function, with the schema and the checks that are derived from it."""

    # If set, the tool is offered only where this is true.
    offered: Callable[[Context], bool] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def standing_in_for(self, other: "Tool") -> "Tool":
        """Return this internal tool under another tool's name, permissions and audit entry."""
        return replace(other, function=self.function, internal=True)

    @property
    def description(self) -> str:
        paragraphs = (self._doc.description or "").strip().split("\n\n")
        paragraphs += (
            f"{each.args[0].capitalize()}: {each.description}"
            for each in self._doc.meta
            if each not in self._doc.params and each.description
        )
        return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)

    @property
    def plans(self) -> bool:
        """Whether the function only plans, and so may be called before the decision."""
        return self._hints.get("return") is Action

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        schema = self._model.model_json_schema()
        plain: dict[str, Any] = _simplified(schema, schema.pop("$defs", {}))
        for each in self._doc.params:
            if each.arg_name in plain["properties"] and each.description:
                text = " ".join(each.description.split())
                plain["properties"][each.arg_name]["description"] = text
        return plain

    def describe(self) -> dict[str, Any]:
        needs = self.may_need or self.needs.operations
        return {
            "name": self.name,
            "description": self.description,
            "input_schema": self.input_schema,
            "operations": [each for each in get_args(Operation) if each in needs],
        }

    def evidence_in(self, result: Mapping[str, Any]) -> str:
        """Return the text of a result in which an answer's numbers may be looked up.

        For a tool that is not built in, that is the whole result.
        """
        fields = [result.get(name) for name in self.evidence]
        return "\n".join(_texts(fields if self.builtin else without_images(result)))

    def bind(self, ctx: Context, arguments: Mapping[str, Any]) -> Callable[[], Any]:
        """Validate the arguments, and return a function that makes the call."""
        try:
            values = self._checked(arguments)
        except UserError as error:
            if ctx.way_in == "model":  # A small model learns more from an example than a schema.
                error.hint = f"{error.hint} {self._usage_hint()}".strip()
            raise
        values |= {name: ctx for name, hint in self._hints.items() if hint is Context}
        return lambda: self.function(**values)

    def _usage_hint(self) -> str:
        properties, required = (
            self.input_schema["properties"],
            self.input_schema.get("required", []),
        )
        form = ", ".join(f'"{name}": {_placeholder(properties[name])}' for name in required)
        # A small model is offered only some of the arguments, and must not be taught the others.
        optional = [
            f'"{name}": {_placeholder(each)}'
            for name, each in properties.items()
            if name not in required and name in (self.core or properties)
        ]
        more = f" Optional: {', '.join(optional)}." if optional else ""
        return f"Call it again with arguments of the form {{{form}}}.{more}"

    def _checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if UNREADABLE in arguments:
            raise UserError(
                f"The arguments of {self.name} were not a valid JSON object.",
                hint='In a string, write a line break as \\n and a quote as \\".',
            )
        names = {each.alias: key for key, each in self._model.model_fields.items()}
        for name in arguments:
            if name not in names:
                known = [str(each) for each in names]
                raise UserError(
                    f"{self.name} has no argument `{name}`.",
                    hint=suggest(name, known) or f"It takes: {', '.join(known) or 'none'}.",
                )
        try:
            json.dumps(arguments, ensure_ascii=False, default=str).encode()
        except UnicodeEncodeError as error:  # JSON can carry a lone surrogate, but no file can.
            raise UserError(f"An argument of {self.name} is not valid Unicode.") from error
        # Models often send null or "" for an optional argument that they mean to leave out.
        left_out = (None, "") if self.builtin else (None,)
        given = {
            name: value
            for name, value in arguments.items()
            if value not in left_out or self._model.model_fields[names[name]].is_required()
        }
        try:
            checked = self._model.model_validate(given)
        except ValidationError as error:
            problems = explain(error).replace(
                f": String should match pattern '{NOT_BLANK}'", " is empty"
            )
            raise UserError(f"Wrong arguments for {self.name}: {problems}.") from error
        return {str(name): getattr(checked, key) for name, key in names.items()}

    @cached_property
    def _doc(self) -> "Docstring":
        from docstring_parser import parse

        return parse(inspect.getdoc(self.function) or "")

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @cached_property
    def _model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(self.function).parameters.items():
            if self._hints.get(name) is not Context:
                default = ... if parameter.default is parameter.empty else parameter.default
                # The prefix keeps an argument such as `schema` or `json` off BaseModel's names.
                fields[f"arg_{name}"] = (self._hints.get(name, Any), default)
        config = ConfigDict(
            extra="forbid",
            coerce_numbers_to_str=True,
            alias_generator=lambda key: key.removeprefix("arg_"),
        )
        return create_model(self.name, __config__=config, **fields)


def builtin(
    *operations: Operation,
    replay: Replay,
    always_asks: str = "",
    changes_mode: bool = False,
    **declared: Any,
) -> Callable[[Function], Tool]:
    """Declare one of our own tools: what every call of it needs, and the fields of `Tool`."""
    needs = Plan(frozenset(operations), always_asks=always_asks, changes_mode=changes_mode)
    return lambda function: Tool(function.__name__, function, needs, replay, **declared)


def internal(*operations: Operation) -> Callable[[Function], Tool]:
    """Declare a tool that only our own code calls, for a command, a magic or a replay.

    It cannot be looked up by name, so no model or program is offered it. Its function gets the
    context, then any objects that its caller passes, and then the arguments. Only the arguments are
    shown and audited.
    """
    return builtin(*operations, replay="never", internal=True)


@overload
def tool(function: Function, /) -> Tool: ...
@overload
def tool(
    *, operations: Collection[Operation] = ..., structural: Collection[str] = ...
) -> Callable[[Function], Tool]: ...
def tool(
    function: Function | None = None,
    /,
    *,
    operations: Collection[Operation] = _NOT_ISOLATED,
    structural: Collection[str] = (),
) -> Tool | Callable[[Function], Tool]:
    """Offer a typed function to the model. Its docstring tells the model when to use it.

    Args:
        operations: The permissions that a call needs. The default asks first, since the function
            runs outside any container; `["read"]` never asks.
        structural: Fields of the result that hold no data, and so may reach the model under
            `share = "schema"`.
    """
    needed = [operations] if isinstance(operations, str) else list(operations)
    if not needed or set(needed) - set(get_args(Operation)):
        raise UserError(f"`operations` takes one or more of: {', '.join(get_args(Operation))}.")

    def declare(function: Function) -> Tool:
        made = Tool(
            function.__name__,
            function,
            Plan(frozenset(cast(list[Operation], needed))),
            "call",
            structural=frozenset(structural),
            takes_values=True,
            destructive=True,
            builtin=False,
        )
        _check(made)
        return made

    return declare(function) if function else declare


def _check(made: Tool) -> None:
    """Validate a user's tool where it is defined, so that it cannot fail in a later turn."""
    if not re.fullmatch(_NAME, made.name):
        raise UserError(f"A tool's name takes {_NAME_IN_WORDS}: `{made.name}`.")
    if not made.description:
        raise UserError(f"The tool `{made.name}` needs a docstring: the model reads it.")
    if inspect.iscoroutinefunction(made.function):
        raise UserError(f"The tool `{made.name}` must be an ordinary function, not an async one.")
    for each in inspect.signature(made.function).parameters.values():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise UserError(f"The tool `{made.name}` must take `{each.name}` as a named argument.")
        if not re.fullmatch(_NAME, each.name):
            raise UserError(f"An argument's name takes {_NAME_IN_WORDS}: `{each.name}`.")
    try:
        _ = made.input_schema
    except (TypeError, RuntimeError, NameError) as error:
        raise UserError(
            f"The tool `{made.name}` has an argument whose type cannot be written in JSON.",
            hint="Use str, int, float, bool, list, dict, Literal or a pydantic model.",
        ) from error


def _placeholder(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return " or ".join(map(json.dumps, schema["enum"]))
    shapes = {"string": '"text"', "array": "[...]", "object": "{...}", "boolean": "true or false"}
    kind = schema.get("type", "value")
    return shapes.get(kind, f"<{kind}>")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    # A path's digits are not results.
    elif value is not None and not re.fullmatch(r"/.*", str(value)):
        yield str(value)


def _simplified(schema: Any, definitions: dict[str, Any]) -> Any:
    """Simplify a schema. References, titles and nulls cost tokens, and some servers reject them."""
    if isinstance(schema, list):
        return [_simplified(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if "$ref" in schema:
        schema = definitions[schema.pop("$ref").rpartition("/")[2]] | schema
    choices = [each for each in schema.pop("anyOf", []) if each != {"type": "null"}]
    if len(choices) == 1:
        return _simplified(choices[0] | schema, definitions)
    if choices:
        schema["anyOf"] = choices
    plain = {}
    for key, value in schema.items():
        if key == "properties":
            plain[key] = {name: _simplified(each, definitions) for name, each in value.items()}
        elif key in ("default", "enum", "const"):
            if value not in (None, ""):
                plain[key] = value
        elif key != "title":
            plain[key] = _simplified(value, definitions)
    return plain
