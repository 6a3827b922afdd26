"""Highlighted code, and logs."""

import re
from collections.abc import Iterator
from itertools import groupby

from markupsafe import Markup, escape
from pygments.lexers import get_lexer_by_name
from pygments.token import Token, _TokenType
from pygments.util import ClassNotFound

from jupyter_agent.guard.redaction import redact
from jupyter_agent.rendering.block import fragment
from jupyter_agent.wording import visible, without_colours

# Longer code is shown whole but plain, since some lexers take seconds over it.
LONGEST_HIGHLIGHTED = 50_000

_KINDS = (
    (Token.Comment, "c"),
    (Token.Keyword, "k"),
    (Token.Operator.Word, "k"),
    (Token.String, "s"),
    (Token.Number, "n"),
    (Token.Name.Function, "f"),
    (Token.Name.Class, "f"),
    (Token.Name.Tag, "f"),
    (Token.Name.Variable, "f"),
    (Token.Generic.Inserted, "added"),
    (Token.Generic.Deleted, "removed"),
    (Token.Generic.Subheading, "c"),
    (Token.Generic.Heading, "k"),
)
_CHUNK = re.compile(r"^(```\{(python|r|bash)\b.*\n)((?:.*\n)*?)(```$|\Z)", re.MULTILINE)


def highlighted(text: str, language: str = "text") -> Markup:
    """Return code as a highlighted `<pre>`, with any invisible characters spelled out."""
    text = visible(redact(text)).strip("\n")
    if language == "text" or len(text) > LONGEST_HIGHLIGHTED:
        return fragment("tokens", pieces=[("", escape(text))])
    try:
        tokens = list(_tokens(text, language))
    except ClassNotFound:
        return highlighted(text)
    runs = groupby(tokens, lambda token: _kind(token[0]))
    pieces = [(kind, escape("".join(piece for _, piece in run))) for kind, run in runs]
    return fragment("tokens", pieces=pieces)


def log_text(log: str, lines: int | None = None) -> str:
    """Return a log, or its last lines, as a terminal shows it: a progress bar appears once."""
    rows = without_colours(redact(log)).rstrip().split("\n")
    kept = rows[-lines:] if lines else rows
    return "\n".join(row.rstrip("\r").rpartition("\r")[2] for row in kept)


def _tokens(text: str, language: str) -> Iterator[tuple[_TokenType, str]]:
    # Markdown's lexer does not know Quarto's chunks, and takes the end of one for a start.
    if language == "markdown" and (parts := _CHUNK.split(text))[1:]:
        for prose, fence, name, code, end in zip(*[iter(parts)] * 5, strict=False):
            yield from ((Token.Text, prose), (Token.Comment, fence))
            yield from _tokens(code, name)
            yield Token.Comment, end
        yield Token.Text, parts[-1]
    else:
        # The lexer for diffs needs a newline at the end of the last line.
        lexer = get_lexer_by_name(language, ensurenl=language == "diff", stripnl=False)
        yield from lexer.get_tokens(text)


def _kind(token: _TokenType) -> str:
    return next((kind for parent, kind in _KINDS if token[: len(parent)] == parent), "")
