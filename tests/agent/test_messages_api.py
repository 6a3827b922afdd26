import json
import os
import socket
import time
from contextlib import closing
from dataclasses import replace

import anthropic
import httpx2
import pytest

from jupyter_agent.agent.messages import Message, Text
from jupyter_agent.agent.model import (
    ModelError,
    NoKey,
    Request,
    TooLong,
    Transient,
    reply_with_retries,
)
from jupyter_agent.agent.providers import model_for
from jupyter_agent.agent.turn import Listener
from jupyter_agent.agent.usage import Usage
from jupyter_agent.project.settings import Settings
from jupyter_agent.testing import Call, Fault, Reply, ScriptedModel

REQUEST = Request(["Be brief."], [], [Message("user", [Text("hello")])], max_tokens=100)


class Screen(Listener):
    def __init__(self):
        self.text, self.thinking, self.notices, self.spent = "", "", [], []

    def on_text(self, delta):
        self.text += delta

    def on_thinking(self, delta):
        self.thinking += delta

    def on_discard(self):
        self.text = ""

    def on_notice(self, notice):
        self.notices.append(notice.text)


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    return waits


@pytest.fixture
def server():
    with ScriptedModel() as server:
        yield server


def ask(url, silence=300, **settings):
    screen = Screen()
    request = replace(REQUEST, silence=silence)
    with closing(model_for(Settings(base_url=url or "", **settings))) as model:
        return reply_with_retries(model, request, screen, screen.spent.append), screen


def test_a_reply_streams_and_is_priced(server):
    server.add(Reply("One moment, please.", "Adding.", Call("add", a="é" * 50), thinking="Hmm."))
    reply, screen = ask(server.url)
    assert screen.text == reply.step.text == "One moment, please.\n\nAdding."
    assert screen.thinking == reply.step.thinking == "Hmm."
    assert reply.calls[0].arguments == {"a": "é" * 50}
    assert screen.spent == [reply.usage]
    written, output = reply.usage.cache_write_tokens, reply.usage.output_tokens
    assert reply.usage.cost == pytest.approx((written * 2.5 + output * 10) / 1e6)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (Fault.status(429), "rate limit"),
        (Fault.status(429, "This would exceed your limit for long context"), "rate limit"),
        (Fault.status(529), "overloaded"),
        (Fault.status(503), "503"),
        (Fault.mid_stream("Half a"), "overloaded"),
        (Fault.early_close("Half a"), "broke off"),
        (Fault.stall("Half a"), "silent"),
    ],
)
def test_a_passing_failure_is_announced_and_tried_again(server, fault, reason):
    server.add(fault)
    server.default = "Whole."
    reply, screen = ask(server.url, silence=0.5)
    assert screen.text == reply.step.text == "Whole."
    assert reason in screen.notices[0]
    assert "attempt 2 of 7" in screen.notices[0]


def test_the_wait_that_the_server_asks_for_is_kept_to_unless_it_is_long(server, waits):
    server.add(Fault.status(429, retry_after=9), Fault.status(429, retry_after=3600))
    with pytest.raises(ModelError, match="Ask again in 60 minutes"):
        ask(server.url)
    assert waits == [9]


def test_waits_grow_and_end(waits):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match=r"127\.0\.0\.1 failed, after 7 attempts"):
            ask(f"http://127.0.0.1:{unanswered.getsockname()[1]}")
    assert len(waits) == 6
    assert waits == sorted(waits)


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (Fault.status(401), ModelError, "Check ANTHROPIC_API_KEY"),
        (Fault.status(404), ModelError, "claude-sonnet-5-6"),
        (Fault.status(400, "prompt is too long: 9 tokens > 8 maximum"), TooLong, "window"),
        (Fault.status(400, "request exceeds the available context size"), TooLong, "window"),
        (Fault.status(400, "Too much media: 101 images > 100"), TooLong, "window"),
        (Fault.status(413), TooLong, "window"),
    ],
)
def test_a_lasting_failure_is_one_line_and_not_tried_again(server, fault, error, words):
    server.add(fault)
    with pytest.raises(error, match=words):
        ask(server.url)
    assert len(server.requests) == 1


def ask_once(response):
    """For what the scripted server does not send."""
    client = httpx2.Client(transport=httpx2.MockTransport(lambda request: response))
    model = model_for(Settings())
    model._client = anthropic.Anthropic(
        api_key="k", base_url="http://127.0.0.1", max_retries=0, http_client=client
    )
    return model.reply(REQUEST, Listener(), lambda usage: None)


def stream(*blocks):
    events = [{"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 3}}}]
    for index, (block, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
    usage = {"input_tokens": None, "output_tokens": 9}
    events.append({"type": "a_new_event"})
    events.append({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage})
    text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})


def test_blocks_are_kept_as_the_api_takes_them_back():
    hidden = {"type": "redacted_thinking", "data": "opaque"}
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}, "caller": {"type": "direct"}}
    reply = ask_once(
        stream(
            [hidden],
            [{"type": "text", "text": "", "citations": None}, {"type": "text_delta", "text": "Hi"}],
            [call | {"toolset_name": None}, {"type": "input_json_delta", "partial_json": ""}],
        )
    )
    assert [part.raw for part in reply.parts] == [hidden, {"type": "text", "text": "Hi"}, call]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (3, 9)
    with pytest.raises(Transient, match="garbled"):
        ask_once(stream([call, {"type": "input_json_delta", "partial_json": '{"a": 1'}]))


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [
        (429, "enforced_spend_limit_reached", ModelError),
        (400, "request_json_values_limit_exceeded", TooLong),
    ],
)
def test_an_error_code_decides_what_is_done(status, code, kind):
    error = {"type": "any_error", "message": "Its own words", "details": {"error_code": code}}
    with pytest.raises(ModelError, match="Its own words") as raised:
        ask_once(httpx2.Response(status, json={"type": "error", "error": error}))
    assert raised.type is kind


@pytest.mark.parametrize("address", ["127.0.0.1:8080", "http://127.0.0.1:80x", "http://"])
def test_a_mistyped_address_is_one_line(address):
    with pytest.raises(ModelError, match="`base_url` is not a web address"):
        ask(address)


def test_with_no_key_one_line_says_what_to_do():
    with pytest.raises(NoKey, match=r"^No API key: set ANTHROPIC_API_KEY .* jupyter-agent demo"):
        ask(None)


@pytest.mark.parametrize(
    ("model", "thinks"),
    [("claude-opus-5", True), ("claude-haiku-4-5-20251001", False), ("smollm2", False)],
)
def test_other_models_get_only_what_they_take_and_show_no_cost(server, model, thinks):
    server.add("Hi.")
    reply, _ = ask(server.url, model=model)
    assert ("thinking" in server.requests[0].body) == thinks
    assert "$" not in str(Usage() + reply.usage)


def test_the_footer():
    usage = Usage(input_tokens=2_000, cache_read_tokens=8_000, output_tokens=420)
    assert str(usage.priced("claude-opus-5-6")) == "10.0k tokens in (80% cached) · 420 out · $0.020"
