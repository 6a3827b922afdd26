"""Argument types and paging that all tools share."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field

from jupyter_agent.project.references import Kind, parse_reference
from jupyter_agent.tools.calls import Done, Result
from jupyter_agent.tools.effects import Effects

PAGE_SIZE = 20
T = TypeVar("T")


def _or_reference(kind: Kind) -> AfterValidator:
    def plain_id(value: str) -> str:
        reference = parse_reference(value)
        if reference and reference.kind != kind:
            raise ValueError(f"takes an id or @{kind}:ID, not @{reference.kind}:ID")
        return reference.id if reference else value

    return AfterValidator(plain_id)


# A file's id stays a plain `str`, since its reference may name a variable: see `Context.file_id`.
ScriptId = Annotated[str, _or_reference("script")]
NodeId = Annotated[str, _or_reference("analysis_node")]
DatasetId = Annotated[str, _or_reference("dataset")]
TemplateId = Annotated[str, _or_reference("container")]
WorkflowId = Annotated[str, _or_reference("workflow")]
ReportId = Annotated[str, _or_reference("report")]
NOT_BLANK = r"^\s*\S[\s\S]*$"  # It is anchored, because llama.cpp refuses a pattern that is not.
Name = Annotated[str, Field(pattern=NOT_BLANK)]
Page = Annotated[int, Field(ge=1)]


def found(result: Result) -> Done:
    """Wrap a page of a list, with a note of the total for the call's summary line."""
    return Done(result, Effects(notes=[f"{result['total'] or 'none'} found"]))


def paged(
    key: str, items: Sequence[T], page: int, describe: Callable[[T], Any], size: int = PAGE_SIZE
) -> Result:
    """Return one page of a list. Only that page's items are passed to `describe`."""
    end = page * size
    result = {"total": len(items), key: [describe(item) for item in items[end - size : end]]}
    return result | {"next_page": page + 1} if len(items) > end else result
