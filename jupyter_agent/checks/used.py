"""Which of a table's columns a piece of work uses."""

import re
from collections.abc import Collection, Iterable, Mapping

from jupyter_agent.checks.format import Kind
from jupyter_agent.checks.roles import DATE

MOST_COLUMNS = 200
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_WORD = re.compile(r"\b\w+\b(?!\()")  # `count(` is a function, whatever the columns are called.
_QUOTED = re.compile(r"""(?<=["'`])[^"'`\n]+(?=["'`])""")
_TIDIES = re.compile(r"lower|upper|casefold|clean_names|make\.names|columns\.str")


def used_columns(
    kinds: Mapping[str, Kind], code: Iterable[str], chosen: Collection[str], made: Collection[str]
) -> list[str]:
    """Return the columns that the code names, that were `chosen`, or that its outputs have.

    `made` holds the columns of the outputs.

    Work that names none, such as `sales.describe()`, is taken to use the numbers.
    """
    text = _COMMENT.sub("", "\n".join(code))
    words = set(_WORD.findall(text))

    # Code that tidies the names writes `net_sales` for the column `Net Sales`.
    tidied = set(map(_letters, [*words, *_QUOTED.findall(text)])) if _TIDIES.search(text) else ()

    def is_named(name: str) -> bool:
        written = name in words if _WORD.fullmatch(name) else name in text
        return written or name in chosen or (_letters(name) or name) in tidied

    # A table with a column for each day has other columns every month.
    lasting = [name for name in kinds if not DATE.search(name)]
    used = [*filter(is_named, kinds), *(name for name in lasting if name in made)]
    used = used or [name for name in lasting if kinds[name] == "number"]
    return list(dict.fromkeys(used))[:MOST_COLUMNS]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
