"""What a new script's files hold."""

import json
import re
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.io_schema import IoSchema
from jupyter_agent.project.scripts import MAIN_FILES, README_FILE, SCHEMA_FILE, Script, ScriptType

_PYTHON = """\
import json
from pathlib import Path

params = json.loads(Path("params.json").read_text(encoding="utf-8"))
output = Path(params["output_dir"])

print("Parameters:", ", ".join(params))
"""
_R = """\
params <- jsonlite::read_json("params.json")
output <- params$output_dir

cat("Parameters:", toString(names(params)), "\\n")
"""
_SHELL = """\
set -euo pipefail

# Each input is in $PARAM_<NAME>.
echo "Results go in $OUTPUT_DIR"
"""


def new_files(
    script: Script, schema: IoSchema, content: str, *, chunks: ScriptType = "python"
) -> dict[str, bytes]:
    """The files of a new script. `chunks` is the language of a Quarto starter."""
    code = content or _starter(script, chunks)
    readme = f"# {script.name}\n\n{script.description}".rstrip() + "\n"
    return {
        MAIN_FILES[script.type]: main_file(script.type, code),
        SCHEMA_FILE: schema.to_json().encode(errors="replace"),
        README_FILE: readme.encode(errors="replace"),
    }


def main_file(script_type: ScriptType, code: str) -> bytes:
    """Return the main file's bytes. A notebook may be given as JSON or as `# %%` cells."""
    if script_type == "jupyter":
        if not re.match(r'\s*\{\s*"', code):
            code = _notebook(code)
        elif notebook_source(code.encode(errors="replace")) is None:
            raise UserError(
                "The content is not a notebook's JSON.",
                hint="Plain Python works too, with `# %%` between the cells.",
            )
    return code.encode(errors="replace")


def notebook_source(content: bytes) -> str | None:
    """A notebook's cells as text for people to read; None if it is not a notebook."""
    import nbformat

    try:
        # This reads any version of the format, as the run does, but skips the slow validation.
        cells = nbformat.convert(nbformat.reader.reads(content.decode()), 4).cells
        return "\n\n".join(
            f"# %%{'' if cell.cell_type == 'code' else ' [markdown]'}\n{cell.source}"
            for cell in cells
        )
    except (ValueError, KeyError, TypeError, AttributeError, nbformat.ValidationError):
        return None


def _starter(script: Script, chunks: ScriptType) -> str:
    if script.type != "qmd":
        return {"r": _R, "shell": _SHELL}.get(script.type, _PYTHON)
    title = json.dumps(script.name, ensure_ascii=False)
    return f"---\ntitle: {title}\n---\n\n```{{{chunks}}}\n{_R if chunks == 'r' else _PYTHON}```\n"


def _notebook(code: str) -> str:
    """Convert Python with `# %%` markers to a notebook's JSON.

    Recordings hash these bytes, so this avoids nbformat, which orders the keys differently.
    """
    cells: list[dict[str, Any]] = []
    parts = ["", *re.split(r"^# ?%%(.*)\n?", code, flags=re.MULTILINE)]
    for title, source in zip(parts[::2], parts[1::2], strict=True):
        cell: dict[str, Any] = {"cell_type": "code", "execution_count": None, "outputs": []}
        if "[markdown]" in title:
            cell, source = {"cell_type": "markdown"}, re.sub(r"(?m)^#(?: |$)", "", source)
        if source.strip():
            lines = source.strip("\n").splitlines(keepends=True)
            cells.append(cell | {"id": f"cell-{len(cells) + 1}", "metadata": {}, "source": lines})
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"cells": cells, "metadata": {"kernelspec": kernel}}
    version = {"nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook | version, indent=1, ensure_ascii=False) + "\n"
