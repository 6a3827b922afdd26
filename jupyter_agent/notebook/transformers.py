"""Getting a prompt to its magic as it was typed.

Left alone, IPython takes `%agent why?` for a request for help, reads quotes and brackets as
Python's, and strips `>>>` from a cell's body.
"""

import re
from collections import deque
from collections.abc import Callable
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.magic import no_var_expand

from jupyter_agent.notebook.lines import is_our_script_line, options_of

# Any space is accepted around a magic, since keyboards and editors insert no-break and wide ones.
_LINE_MAGIC = re.compile(
    r"(?P<indent>[ \t]*)[^\S \t\r\n]*"
    r"(?:(?P<target>\w[\w.]*(?:\[[^=#%\n]*\][\w.]*)?)[^\S\r\n]*=[^\S\r\n]*)?"
    r"%(?P<magic>agent(?:_[a-z]+)?)[^\S\r\n]+(?P<text>\S.*)",
    re.DOTALL,
)
_CELL_MAGIC = re.compile(r"\s*%%(agent|script)(?:[^\S\r\n]+([^\n]*))?\n(.*)", re.DOTALL)


def protect_lines(lines: list[str]) -> list[str]:
    source = "".join(lines)
    if "%agent" not in source or source.lstrip().startswith("%%"):
        return lines
    # Split again, because IPython also splits `lines` at form feeds and the like.
    pending = re.findall(r"[^\n]*\n|[^\n]+", source)
    done: list[str] = []
    while pending:
        line = pending.pop(0)
        match = _LINE_MAGIC.fullmatch(line)
        if not match or not _starts_a_statement(done, match["indent"]):
            done.append(line)
            continue
        text, joined = match["text"], 0
        while text.rstrip("\r\n").endswith("\\") and pending:
            text = f"{text.rstrip()[:-1].rstrip()} {pending.pop(0).lstrip()}"
            joined += 1
        target, magic, text = _parse_call(match, text)
        assigned = f"{target} = " if target else ""
        done.append(
            f"{match['indent']}{assigned}get_ipython().run_line_magic({magic!r}, {text!r})\n"
        )
        done += ["\n"] * joined  # so that later lines keep their numbers
    return done


def _parse_call(match: re.Match[str], text: str) -> tuple[str | None, str, str]:
    """Return a line's target, magic and text. `x =` becomes `--into x`, as magics return None."""
    target, magic = match["target"], match["magic"]
    binds = "--into" in options_of(magic).flags and "--into" not in text
    if target and target.isidentifier() and binds:
        return None, magic, f"--into {target} {text.strip()}"
    return target, magic, text.strip()


class ProtectCells:
    # IPython then skips this while it asks whether a terminal's cell is complete.
    has_side_effects = True

    def __call__(self, lines: list[str]) -> list[str]:
        match = _CELL_MAGIC.fullmatch("".join(lines))
        if not match:
            return lines
        magic, line, body = match[1], (match[2] or "").strip(), match[3]
        if magic == "script" and not is_our_script_line(line):
            return lines
        body = body or "\n"  # IPython's error for an empty body would be misleading.
        return [f"get_ipython().run_cell_magic({magic!r}, {line!r}, {body!r})\n"]


def rescue_running_cell(shell: Any) -> None:
    """Make prompts work in the same cell that loads the magics.

    IPython has already turned a `%agent why?` there into `%pinfo why`. Until the cell ends, that
    call leads back to the prompt.
    """
    mistaken: dict[str, deque[tuple[str, str]]] = {}
    for line in shell.history_manager.input_hist_raw[-1].splitlines():
        if match := _LINE_MAGIC.fullmatch(line):
            became = TransformerManager().transform_cell(line).strip()
            mistaken.setdefault(became, deque()).append(_parse_call(match, match["text"])[1:])
    if not mistaken:
        return
    originals = {name: shell.find_line_magic(name) for name in ("pinfo", "pinfo2", "psearch")}

    def stand_in(name: str) -> Callable[..., Any]:
        def magic(line: str, *arguments: Any, **keywords: Any) -> Any:
            meant = mistaken.get(f"get_ipython().run_line_magic({name!r}, {line!r})")
            if not meant:
                return originals[name](line, *arguments, **keywords)
            meant.rotate(-1)
            return shell.run_line_magic(*meant[-1])

        no_var_expand(magic)
        return magic

    def restore(_: object) -> None:
        shell.magics_manager.magics["line"].update(originals)
        shell.events.unregister("post_run_cell", restore)

    shell.magics_manager.magics["line"].update({name: stand_in(name) for name in originals})
    shell.events.register("post_run_cell", restore)


def _starts_a_statement(before: list[str], indent: str) -> bool:
    """Whether a line after these would start a statement, and not continue a string."""
    if not before:
        return True
    transformed = TransformerManager().do_token_transforms([*before, f"{indent}%agent\n"])
    return bool(transformed[-1].lstrip().startswith("get_ipython()"))
