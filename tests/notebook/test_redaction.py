"""Blocks remove credentials by themselves, before they cut, escape or highlight a text."""

import base64

import pytest

from jupyter_agent.guard.plan import Preview
from jupyter_agent.guard.redaction import Redactor, redacting
from jupyter_agent.guard.requests import Request
from jupyter_agent.project.settings import Settings
from jupyter_agent.rendering import parts, tables
from jupyter_agent.rendering.block import Link
from jupyter_agent.rendering.prose import Mark, prose_block
from jupyter_agent.rendering.requests import request_block

SECRET = "Zq7<&*`b*'-Wx9"  # each of these is escaped, or splits a text, somewhere
BLOCKS = {
    "step": lambda text: parts.step_block(
        "done", text, [text, Link(text, "a")], remarks=[text], shown=[Preview(text, text, "python")]
    ),
    "heading": lambda text: parts.heading_block(Link(text), text),
    "quiet": parts.quiet_block,
    "warning": parts.warning_block,
    "code": lambda text: parts.code_block(text, f"x = {text}", "python"),
    "prose": lambda text: prose_block(f"{text} 12", marks=[Mark(3, 5, None)]),
    "facts": lambda text: tables.facts_block({text: text}),
    "table": lambda text: tables.listing_block([text], [["a" * 72 + " " + text], [[text]]], text),
}


@pytest.fixture
def in_a_cell():
    with redacting(Redactor(Settings(), {"db_password": SECRET}).text):
        yield


@pytest.mark.parametrize("kind", BLOCKS)
def test_no_part_of_a_secret_is_in_a_block(in_a_cell, kind):
    block = BLOCKS[kind](SECRET)
    for shown in (block.html, block.text):
        assert "redacted" in shown
        assert "Zq7" not in shown
        assert "Wx9" not in shown


def test_a_drawing_is_redacted_and_a_picture_is_left_whole(in_a_cell):
    drawn = parts.data_address("image/svg+xml", f"<svg>{SECRET}</svg>".encode())
    assert base64.b64decode(drawn.partition(",")[2]) == b"<svg>[redacted]</svg>"
    by_chance = "abc/AKIA" + "A1B2" * 4 + "/abc"
    block = parts.figure_block("a.png", "image/png", base64.b64decode(by_chance))
    assert by_chance in block.html
    assert block.image == ("image/png", by_chance)


def test_code_that_is_to_be_approved_is_not_hidden_as_a_secret():
    code = "rmtree('data')"
    spec = {"variables": {"A_TOKEN": code}}
    request = Request(
        kind="approval", conversation_id="", expires=0, summary="Run", previews=[Preview("", code)]
    )
    with redacting(Redactor(Settings(specs={"a": spec})).text):
        assert "rmtree" not in parts.code_block("", code).html
        assert "rmtree" in request_block(request).html
