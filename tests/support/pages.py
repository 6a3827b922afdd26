"""The README and the manual's pages, and the examples in them."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
_BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return _BLOCK.sub("", page.read_text())


def examples(page):
    """The language and code of each block that is meant to work as it stands."""
    blocks = _BLOCK.findall(page.read_text())
    return [
        (language, code) for excuse, language, code in blocks if not excuse and language != "text"
    ]
