"""Reading a Markdown text as a template, in which code is left alone."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from jinja2 import TemplateSyntaxError, nodes

from jupyter_agent.reports.filling import sandbox

# Private-use characters carry a fixed mark and a literal brace through Jinja's parser.
FIXED, _BRACE = "\U0010fffc", "\U0010fffd"
_TAG = r"\{%(?:(?!%\}).)*+%\}|\{#(?:(?!#\}).)*+#\}"
_PARTS = re.compile(
    r"(?P<code>^[ \t>]*(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:^[ \t>]*(?P=fence)|\Z)"
    r"|(?<![`\\])(?P<ticks>`++)(?:(?!\n[ \t]*\n).){1,2000}?(?<!`)(?P=ticks)(?!`)"
    r"|\{%[-+]?\s*raw\s*[-+]?%\}(?P<raw>.*?)(?:\{%[-+]?\s*endraw\s*[-+]?%\}|\Z))"
    r"|(?P<fixed>^\{#-?\s*fixed\s*-?#\}[ \t]*\n|\{#-?\s*fixed\s*-?#\}[ \t]*)"
    rf"|(?P<line>^[ \t]*+(?:(?:{_TAG})[ \t]*)++\n)"
    rf"|(?P<tag>{_TAG}|\{{\{{.*?\}}\}})"
    r"|(?P<open>\{[{%#].*)"
    r"|(?P<gap>\n(?:[ \t]*\n)+)",
    re.MULTILINE | re.DOTALL,
)
_KEYWORD = re.compile(r"\{%[-+]?\s*(\w+)")
# In arithmetic these convert a unit, and a result holds them only by chance.
_UNITS = (*range(13), 24, 52, 60, 365, 1024, 3600, *(10**power for power in range(-3, 13)))
_STATEMENTS = (nodes.Output, nodes.If, nodes.For, nodes.Assign)


@dataclass(frozen=True)
class Section:
    """The text between two blank lines that no `if` or `for` spans."""

    body: list[nodes.Node]
    mistake: str = ""


def has_tags(text: str) -> bool:
    """Whether it has a placeholder, a statement or a comment outside its code."""
    return any(each.lastgroup not in ("code", "gap") or each["raw"] for each in _parts(text))


def only_marks_fixed(text: str) -> bool:
    return {each.lastgroup for each in _parts(text)} - {"code", "gap"} == {"fixed"}


def sections(text: str, *, unfinished: bool = False) -> list[Section]:
    """Parse a text into sections. If it is `unfinished`, an open tag or block is left out."""
    return [_parsed(each) for each in _sources(text, unfinished)]


def own_words(node: nodes.Node | None) -> str:
    """Return a node's literal text: template text, or a constant as in `total / 137`."""
    match node:
        case nodes.TemplateData(data=text):
            return text.replace(_BRACE, "{")
        case nodes.Const(value=value):
            return f" {value} "
        case nodes.CondExpr():
            return own_words(node.expr1) + own_words(node.expr2)
        case nodes.Filter(node=value, name=name) if name != "format":
            return own_words(value)
        case nodes.Concat():
            return "".join(map(own_words, node.nodes))
        case nodes.Add() | nodes.Sub() | nodes.Mul() | nodes.Div() | nodes.FloorDiv():
            return "".join(own_words(e) for e in (node.left, node.right) if not _is_unit(e))
    return ""


def _is_unit(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Const) and node.value in _UNITS


def _parts(text: str) -> Iterator[re.Match[str]]:
    return _PARTS.finditer(text)


def _sources(text: str, unfinished: bool) -> Iterator[str]:
    text = re.sub(f"[{FIXED}{_BRACE}]", "\ufffd", text.replace("\r\n", "\n"))
    text = text.rstrip("{") if unfinished else text
    parts: list[str] = []
    at = depth = whole = 0  # The first `whole` parts leave no tag or block open.
    for match in _parts(text):
        parts.append(text[at : match.start()])
        at, kind, part = match.end(), match.lastgroup, match[0]
        whole = whole if depth else len(parts)
        if kind == "code":
            part = (part if match["raw"] is None else match["raw"]).replace("{", _BRACE)
        elif kind == "fixed":
            part = FIXED
        elif kind == "open":
            depth += 1
        elif kind in ("line", "tag"):
            # Jinja's `trim_blocks` would also join the paragraphs around an `endif` that ends one.
            part = part.strip()
            for word in _KEYWORD.findall(part):
                opens = word not in ("elif", "else", "set")
                depth = max(0, depth + (-1 if word.startswith("end") else opens))
        parts.append(part)
        if not depth and (kind == "gap" or (kind == "line" and text.startswith("\n", at))):
            yield "".join(parts)
            parts = []
    yield "".join(parts[:whole] if unfinished and depth else [*parts, text[at:]])


@functools.lru_cache(maxsize=256)
def _parsed(source: str) -> Section:
    try:
        body = sandbox.parse(source)
        statements = list(nodes.Template(body).find_all(nodes.Stmt))
    except TemplateSyntaxError as error:
        return Section([], (error.message or "").rstrip("."))
    except (RecursionError, ValueError):  # Python reads no number of thousands of digits.
        return Section([], "it is too deep or too long")
    if not all(isinstance(each, _STATEMENTS) for each in statements):
        return Section([], "only `if`, `for` and `set NAME = …` can be used")
    return Section(body)
