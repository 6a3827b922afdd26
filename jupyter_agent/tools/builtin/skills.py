"""Reading a skill and its resources."""

from typing import Annotated

from pydantic import Field

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.knowledge.skills import MAIN_FILE, Skills
from jupyter_agent.tables.encoding import open_text
from jupyter_agent.tools.calls import Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin

PART_BYTES = 18_000
LARGEST_RESOURCE = 2 * 2**20
# Any other resource may be a table, and so is withheld under `share = "schema"`.
INSTRUCTIONS = (".md", ".rst", ".py", ".r", ".sh", ".sql", ".qmd", ".rmd", ".j2", ".mplstyle")


@builtin(
    "read", replay="never", label="Read the skill {name}", structural=("instructions", "resources")
)
def get_skill(ctx: Context, name: str) -> Result:
    """Read a skill's instructions, before you start on work that its description covers. Load the
    resources that they mention with load_skill_resource.
    """
    skill = Skills(ctx.project).get(name)
    if skill.mode == "manual" and ctx.way_in in ("model", "mcp"):
        raise UserError(f"Only a person adds the skill `{skill.name}`, by typing /{skill.name}.")
    instructions, next_offset = _part(ctx.redactor.text(skill.body), 1)
    result = {
        "name": skill.name,
        "description": skill.description,
        "instructions": instructions,
        "resources": skill.resources(),
    }
    if next_offset:
        result["message"] = (
            f"The instructions go on: load the resource {MAIN_FILE} with offset {next_offset}."
        )
    return result


@builtin(
    "read",
    replay="never",
    label="Read a skill's file {path}",
    structural=("content", "next_offset"),
)
def load_skill_resource(
    ctx: Context, name: str, path: str, offset: Annotated[int, Field(ge=0)] = 1
) -> Result:
    """Read one text file that get_skill lists among a skill's resources.

    Args:
        offset: The first line to show.
    """
    skill = Skills(ctx.project).get(name)
    real = skill.resource(path)
    if real.stat().st_size > LARGEST_RESOURCE:
        raise UserError(f"`{path}` is over {LARGEST_RESOURCE // 2**20} MiB, too large to read.")
    # Use only the main file's body, so that lines are counted as get_skill counts them.
    is_main = real == skill.resource(MAIN_FILE)
    with real.open("rb") as raw:
        if not (file := open_text(raw)):
            raise UserError(f"`{path}` is not text.")
        text = skill.body if is_main else file.read()
    content, next_offset = _part(ctx.redactor.text(text), max(offset, 1))
    result: Result = {"name": skill.name, "path": str(real), "content": content}
    if not is_main and real.suffix.lower() not in INSTRUCTIONS:
        result["content"] = Quoting(content)
    return result | {"next_offset": next_offset} if next_offset else result


def _part(text: str, offset: int) -> tuple[str, int | None]:
    """Return the lines from `offset` that fit in a result, and the next line's number if any."""
    lines = text.splitlines(keepends=True)[offset - 1 :]
    size = 0
    for count, line in enumerate(lines):
        size += len(line.encode()) + sum(map(line.count, '"\\\t\n'))
        if size > PART_BYTES and count:
            return "".join(lines[:count]), offset + count
    return "".join(lines), None
