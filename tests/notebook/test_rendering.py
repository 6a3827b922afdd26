import io
from html.parser import HTMLParser

import pytest
from PIL import Image

from jupyter_agent.guard.plan import Preview
from jupyter_agent.guard.requests import Request
from jupyter_agent.rendering import parts
from jupyter_agent.rendering.block import Link
from jupyter_agent.rendering.code import log_text
from jupyter_agent.rendering.documents import as_markdown
from jupyter_agent.rendering.prose import Mark, prose_block
from jupyter_agent.rendering.requests import request_block
from jupyter_agent.rendering.tables import facts_block, table_block

MARKUP = '"><video src=x onerror=alert(1)> & $a$'


class Page(HTMLParser):
    def __init__(self, block):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(block.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [each[attribute] for _, each in self.tags if attribute in each]


def asking(text, language="python"):
    previews = [Preview(text, text, language)]
    return Request(kind="approval", conversation_id="", expires=0, summary=text, previews=previews)


@pytest.mark.parametrize(
    "block",
    [
        prose_block(f"a {MARKUP}\n\n```html\n{MARKUP}\n```"),
        table_block([MARKUP], [MARKUP], [{MARKUP: MARKUP * 3}], MARKUP),
        facts_block({MARKUP: Link(MARKUP, MARKUP)}),
        parts.step_block(
            "done", MARKUP, [MARKUP], remarks=[MARKUP], folded=[Preview(MARKUP, MARKUP)]
        ),
        parts.heading_block(MARKUP, MARKUP),
        parts.warning_block(MARKUP),
        request_block(asking(MARKUP)),
    ],
    ids=["prose", "table", "facts", "step", "heading", "warning", "request"],
)
def test_text_stays_text(block):
    page = Page(block)
    assert MARKUP in page.text
    assert "video" not in dict(page.tags) and not page.values("onerror")
    assert {"mathjax_ignore", "tex2jax_ignore"} <= set(page.tags[0][1]["class"].split())


@pytest.mark.parametrize(
    "markdown",
    [
        "![a](https://example.org/a.png)",
        "![a](//example.org/a.png)",
        "![a][r]\n\n[r]: http://example.org/a.png",
        "[![a](http://example.org/a.png)](x)",
        "| a |\n|---|\n| ![a](http://example.org/a.png) |",
        '<img src="http://example.org/a.png">',
        "![a](data:image/png;base64,AAAA)",
    ],
)
def test_markdown_fetches_no_image(markdown):
    page = Page(prose_block(markdown, link=str, embed=str))
    assert page.text.strip() and not page.values("src")


def test_links_lead_to_the_web_or_to_known_files():
    text = (
        "[a](https://example.org) [b](my%20file.csv) [c](other.csv) [d](javascript:x) [e](//e.org)"
    )
    page = Page(prose_block(text, link=lambda path: "known" if path == "my file.csv" else ""))
    assert page.values("href") == ["https://example.org", "known"]


def test_a_documents_data_frames_and_figures_show_as_such():
    import pandas as pd

    frame = pd.DataFrame({"kind": ["a", "a"], "n": [1, 2], "note": ["*x|y*", MARKUP]})
    html = frame.set_index(["kind", "n"])._repr_html_()
    text = f'{html}\n\n<img src="files/a b.png" width="3" />\n\n```\n<div>\n```\n<video>'
    page = Page(prose_block(as_markdown(text), embed=lambda path: f"data:{path}"))
    cells = [line for line in page.text.split("\n") if line]
    assert cells[:9] == ["kind", "n", "note", "a", "1", "*x|y*", "2", MARKUP, "<div><video>"]
    assert [tag for tag, _ in page.tags].count("td") == 6
    assert page.values("src") == ["data:files/a b.png"]


def test_marks_leave_the_markdown_around_them_alone():
    text = "**12%** of <b>34, [56 birds](https://example.org) \U000f0001\n\n    78"
    hrefs = {"12%": None, "34": "log", "56": "log", "78": None}
    marks = [Mark(text.index(n), text.index(n) + len(n), href) for n, href in hrefs.items()]
    page = Page(prose_block(text, marks=marks))
    assert page.text == "12% of <b>34, 56 birds \ufffd\n78"
    assert [tag for tag, _ in page.tags[2:]] == ["p", "strong", "mark", "a", "a", "pre"]
    assert page.values("href") == ["log", "https://example.org"]


def test_numbers_are_exact_or_keep_their_whole_value():
    rows = [{"id": 2**63 - 1, "x": 1 / 3}, {"id": None, "x": 2.5e-9}]
    block = table_block(["id", "x"], ["integer", "number"], rows)
    assert block.text.split() == ["id", "x", "9223372036854775807", "0.333333", "2.5e-09"]
    assert Page(block).values("title") == [repr(1 / 3), "missing"]


def test_no_character_of_code_is_hidden_from_an_approval():
    block = request_block(asking("ok = 1  # \u202e\u200b\x1b[2K\rimport os"))
    for shown in (Page(block).text, block.text):
        assert r"\u202e\u200b\x1b[2K\rimport os" in shown


def test_a_diff_marks_its_last_line_too():
    page = Page(request_block(asking("-old\n+new", "diff")))
    assert {"ja-removed", "ja-added"} <= set(page.values("class"))


def test_a_log_reads_as_a_terminal_would_leave_it():
    assert log_text("a\r\n10%\r50%\r100%\n\x1b[31mred\x1b[0m\n", 2) == "100%\nred"


@pytest.mark.parametrize(("dpi", "width"), [(150, 700), (300, 350), (100, None), (9600, None)])
def test_a_figure_saved_for_print_keeps_its_size(dpi, width):
    Image.new("L", (1050, 2)).save(file := io.BytesIO(), "png", dpi=(dpi, dpi))
    _, metadata = parts.figure_block("a", "image/png", file.getvalue())._repr_mimebundle_()
    assert metadata["image/png"].get("width") == width


def test_a_name_in_a_note_or_a_question_is_code_but_an_approval_is_exact():
    approval = asking("Use `mass`?")
    assert "<strong>Use `mass`?</strong>" in request_block(approval).html
    question = approval.model_copy(update={"kind": "question"})
    assert "Use <code>mass</code>?" in request_block(question).html
    assert "input <code>top</code>" in parts.step_block("done", "Run", ["input `top` changed"]).html


@pytest.mark.parametrize("end", ["\n```\nThe end.", ""])
def test_each_chunk_of_a_quarto_document_is_coloured_in_its_language(end):
    text = f"```{{python}}\n\nimport os\n```\n\nProse.\n\n```{{r}}\nif (x) y\n1{end}"
    block = parts.code_block("", text, "markdown")
    assert text in Page(block).text and "ja-s" not in block.html
    assert '"ja-k">import<' in block.html and (not end or '"ja-k">if<' in block.html)
