"""The pieces that the widgets are made of."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from jupyter_agent.rendering.block import stylesheet


def classed(widget: Any, *names: str) -> Any:
    for name in names:
        widget.add_class(f"ja-w-{name}")
    return widget


def html(markup: str, *names: str) -> Any:
    """`markup` is shown as it is, so whatever it quotes must be escaped already."""
    return classed(widgets.HTML(str(markup)), "html", *names)


def row(children: Iterable[Any], *names: str) -> Any:
    return classed(widgets.HBox(list(children)), "row", *names)


def frame(children: Iterable[Any], *names: str) -> Any:
    """Return the outermost box. It carries the styles, since the lab extension may be absent."""
    css = stylesheet() + Path(__file__).with_name("style.css").read_text("utf-8")
    box = widgets.VBox([*children, html(f"<style>{css}</style>", "styles")])
    for name in ("ja", "mathjax_ignore", "tex2jax_ignore"):
        box.add_class(name)
    return classed(box, "frame", *names)


def refusal_area() -> Any:
    """Return the element in which the extension says why the server refused a click."""
    return html('<div class="ja-w-said" role="alert"></div>')


def close(widget: Any) -> None:
    """Close a widget and all that it holds, which ipywidgets leaves open."""
    for child in getattr(widget, "children", ()):
        close(child)
    for part in (getattr(widget, "layout", None), getattr(widget, "style", None), widget):
        if part is not None:
            part.close()
