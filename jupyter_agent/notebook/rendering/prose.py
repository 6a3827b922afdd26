"""Markdown from the model or a file. Its HTML stays text, and the browser fetches nothing."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from jupyter_agent.notebook.rendering.block import Block, Link, fragment, render
from jupyter_agent.notebook.rendering.code import highlighted

# From a path in the text to an address; empty where the text may not lead.
Resolver = Callable[[str], str]


def prose_block(text: str, link: Resolver | None = None, embed: Resolver | None = None) -> Block:
    """`link` gives a local file's address, and `embed` a local image as a `data:` address."""
    parser = _parser()
    tokens = parser.parse(text)
    for token in tokens:
        if token.children:
            token.children = _resolved(token.children, link, embed)
    html = parser.renderer.render(tokens, parser.options, {})
    return render("prose", text.strip(), body=Markup(html))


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
