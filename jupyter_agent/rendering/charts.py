"""Plotly and Altair pages, drawn in a frame that has no rights and can fetch nothing."""

import base64
import gzip
import re
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from markupsafe import Markup

from jupyter_agent.errors import UserError
from jupyter_agent.guard.redaction import redact
from jupyter_agent.project.home import Home
from jupyter_agent.project.storage import write_atomic
from jupyter_agent.rendering import jinja
from jupyter_agent.rendering.block import Block, render

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; "
    "img-src data: blob:; font-src data:; base-uri 'none'; form-action 'none'"
)
LARGEST_PAGE = 20 * 10**6
USUAL_HEIGHT = 450

_LIBRARY = re.compile(
    r"(<script[^<>]*>/\*\*\n\* plotly\.js v.*?</script>|<script\b[^<>]*\bsrc=[^<>]*></script>)",
    re.DOTALL,
)
_VEGA_SPEC = re.compile(r"^ *(?:var|const) spec = \{.*$", re.MULTILINE)
_HEIGHT = re.compile(r'height:(\d+)px|"height": ?(\d+)')


def page_policy(body: str) -> str:
    """Return a page's content security policy.

    A chart's frame inherits it, so a page with a chart must allow scripts.
    """
    has_chart = '<iframe class="ja-chart"' in body
    return _POLICY if has_chart else "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def chart_block(real: Path) -> Block | None:
    """Return a Plotly or Altair page as a block.

    Return None for any other page, one that is too large, or one whose library is not installed.
    """
    if real.stat().st_size > LARGEST_PAGE:
        return None
    page = real.read_text("utf-8", errors="replace")
    if "Plotly.newPlot(" not in page and "vegaEmbed(" not in page:
        return None
    parts = _LIBRARY.split(page)
    libraries = list(map(_inlined, parts[1::2]))
    if None in libraries:
        return None
    # Altair does not escape its data, in which `</script>` would end the chart.
    page_parts = [
        _VEGA_SPEC.sub(lambda spec: spec[0].replace("<", r"\u003c"), e) for e in parts[::2]
    ]
    pieces = [_packed(redact(page_parts[0]))]
    for library, rest in zip(libraries, page_parts[1:], strict=True):
        pieces += [_packed_library(library), _packed(redact(rest))]
    template = jinja.environment(Path(__file__).parent, html=True).get_template("chart.html.j2")
    # It is escaped here so that it skips redaction: base64 may look like a key by chance.
    inner = Markup.escape(template.render(policy=_POLICY, pieces=pieces))
    height = _height("".join(page_parts))
    return render("chart", f"[chart: {real.name}]", name=real.name, page=inner, height=height)


def _inlined(tag: str) -> str | None:
    """Return a script tag with its library inlined, or None if the library is not installed."""
    address = tag[: tag.index(">")]
    if "src=" not in address:
        return tag
    if "/vega-embed@" in address:
        return f"<script>{_vega()}</script>"
    if re.search("/vega(-lite)?@", address):  # The bundle of vega-embed includes these.
        return ""
    if "plotly" in address and (found := find_spec("plotly")) and found.origin:
        library = Path(found.origin).with_name("package_data") / "plotly.min.js"
        return f"<script>{library.read_text('utf-8')}</script>"
    return None


def _vega() -> str:
    """Return Vega's JavaScript bundle. It takes seconds to build, so it is cached on disk."""
    cached = Home().path / "cache" / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return cached.read_text("utf-8")
    import vl_convert

    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # its stub lacks the default
    with suppress(UserError):
        write_atomic(cached, bundle, durable=False)
    return bundle


def _packed(text: str) -> Markup:
    """Compress and encode text. Plotly's library is 5 MB, and every chart carries it."""
    return Markup(base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode())


_packed_library = lru_cache(maxsize=4)(_packed)


def _height(page: str) -> int:
    """Estimate a chart's height, since a sandboxed frame cannot report it to the page."""
    stated = _HEIGHT.search(page)
    if stated and stated[1]:
        return min(int(stated[1]) + 20, 2000)
    if "vegaEmbed(" not in page:
        return USUAL_HEIGHT
    rows = 2 if re.search('"(vconcat|row|facet)":', page) else 1
    return min(rows * (int(stated[2]) if stated else 300) + 130, 2000)
