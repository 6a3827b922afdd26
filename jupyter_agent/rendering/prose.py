"""Markdown from the model or a file. Its HTML stays text, and the browser fetches nothing."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from jupyter_agent.guard.redaction import redact
from jupyter_agent.rendering.block import Block, Link, fragment, render
from jupyter_agent.rendering.code import highlighted

# A resolver turns a path in the text into an address, or into "" if it may not be linked.
Resolver = Callable[[str], str]
# An exhibitor turns an image's target and caption into HTML that replaces it, such as a table.
Exhibitor = Callable[[str, Markup], Markup]

# Each mark passes through the parser as one private-use character.
_FIRST_MARK = 0xF0000
_PLACEHOLDERS = re.compile("[\U000f0000-\U000ffffd]")
_SYNTAX = re.compile(r"[\\`*_~|&<>\[\]]|^[#+=-](?!\d)|(?<=\d)[.)](?= )|!$")


class Mark(NamedTuple):
    """A number in the text. `href` leads to the run that has it, or is None if no run does."""

    start: int
    end: int
    href: str | None
    is_value: bool = False  # A value that was filled in is never read as Markdown.
    was: str = ""


def escaped(text: str, marks: Sequence[Mark]) -> str:
    """Escape the filled-in values, so that the text renders the same without its marks."""

    def escape_value(index: int, part: str) -> str:
        return _SYNTAX.sub(r"\\\g<0>", part) if marks[index].is_value else part

    return _replaced(text, marks, escape_value)


def prose_block(
    text: str,
    link: Resolver | None = None,
    embed: Resolver | None = None,
    marks: Sequence[Mark] = (),
    exhibit: Exhibitor | None = None,
) -> Block:
    """Render Markdown.

    `link` gives a local file's address, and `embed` gives a local image as a `data:` address.
    """
    if redact(text) != text:
        text, marks = redact(escaped(text, marks)), ()  # Redaction would shift the marks.
    source = _PLACEHOLDERS.sub("\ufffd", text)
    parser = _parser()
    tokens = parser.parse(_replaced(source, marks, lambda index, _: chr(_FIRST_MARK + index)))

    def marked(placeholder: re.Match[str], *, linked: bool = False, bare: bool = False) -> str:
        index = ord(placeholder[0]) - _FIRST_MARK
        if index >= len(marks):  # It was written as an entity.
            return ""
        start, end, href, _, was = marks[index]
        if bare:
            return escape(source[start:end])
        href = "" if linked and href else href
        return fragment("number", text=source[start:end], href=href, was=was)

    def html(tokens: list[Token]) -> Markup:
        rendered = parser.renderer.render(tokens, parser.options, {})
        return Markup(_PLACEHOLDERS.sub(partial(marked, bare=True), rendered))

    def finished(children: list[Token] | None) -> list[Token]:
        kept = _resolved(children or [], link, embed)
        _put_marks(kept, marked)
        return kept

    for opening, token in pairwise(tokens):
        if token.children:
            token.children = finished(token.children)
        in_paragraph = opening.type == "paragraph_open" and not opening.hidden
        for child in token.children or ():
            if exhibit and child.type == "image":
                shown = exhibit(unquote(str(child.attrs["src"])), html(finished(child.children)))
                # A paragraph cannot hold a block, so it ends before it.
                form = "</p>{}<p>" if in_paragraph and not child.level else "{}"
                child.type, child.content = "html_inline", form.format(shown)
    body = re.sub(r"<p>\s*</p>", "", str(html(tokens)))
    return render("prose", text.strip(), body=Markup(body))


def _replaced(text: str, marks: Sequence[Mark], new: Callable[[int, str], str]) -> str:
    parts: list[str] = []
    at = 0
    for index, mark in enumerate(marks):
        parts += text[at : mark.start], new(index, text[mark.start : mark.end])
        at = mark.end
    return "".join([*parts, text[at:]])


def _put_marks(tokens: list[Token], marked: Callable[..., str]) -> None:
    in_link = False
    for token in tokens:
        in_link = {"link_open": True, "link_close": False}.get(token.type, in_link)
        if token.type == "text" and _PLACEHOLDERS.search(token.content):
            content = _PLACEHOLDERS.sub(partial(marked, linked=in_link), str(escape(token.content)))
            token.type, token.content = "html_inline", content


def _resolved(tokens: list[Token], link: Resolver | None, embed: Resolver | None) -> list[Token]:
    kept = []
    linked = False
    for token in tokens:
        if token.type == "image":
            source = str(token.attrs["src"])
            token.meta = {"source": _local(source, embed), "href": _address(source, link)}
        elif token.type == "link_open":
            href = _address(str(token.attrs["href"]), link)
            # The title shows where a link leads, whatever its text claims.
            token.attrs = {"href": href, "title": unquote(href), "rel": "noopener noreferrer"}
            linked = bool(href)
        if linked or token.type not in ("link_open", "link_close"):
            kept.append(token)
    return kept


def _address(target: str, link: Resolver | None) -> str:
    if _PLACEHOLDERS.search(unquote(target)):  # A value in an address would send data away.
        return ""
    outside = target.lower().startswith(("http://", "https://", "mailto:"))
    return target if outside else _local(target, link)


def _local(target: str, resolve: Resolver | None) -> str:
    try:
        parts = urlsplit(target)
    except ValueError:
        return ""
    local = parts.path and not parts.scheme and not parts.netloc
    return resolve(unquote(parts.path)) if resolve and local else ""


def _image(_: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    token = tokens[index]
    if token.meta["source"]:
        return fragment("image", source=token.meta["source"], alt=token.content)
    label = f"[image: {token.content or unquote(str(token.attrs['src']))[:80]}]"
    return fragment("value", item=Link(label, token.meta["href"]))


def _code(_: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    words = tokens[index].info.strip("{}. ").split()
    return highlighted(tokens[index].content, words[0] if words else "text")


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    # Adding Markup to the renderer's text would escape that text.
    for name, rule in (("image", _image), ("fence", _code), ("code_block", _code)):
        parser.add_render_rule(name, lambda *arguments, rule=rule: str(rule(*arguments)))
    return parser
