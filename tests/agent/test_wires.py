"""One request and its reply, in each wire format."""

import json
import socket
import time
from contextlib import closing
from dataclasses import replace

import httpx2
import pytest

from jupyter_agent.agent.messages import Message, Text, ToolSpec
from jupyter_agent.agent.model import (
    ModelError,
    Request,
    TooLong,
    Transient,
    Unsigned,
    with_retries,
)
from jupyter_agent.agent.providers import base, model_for
from jupyter_agent.agent.turn import Listener
from jupyter_agent.agent.usage import Usage
from jupyter_agent.project.settings import Settings
from jupyter_agent.testing import Call, Fault, Reply, ScriptedModel

ADD = ToolSpec("add", "Add.", {"type": "object"})
REQUEST = Request(["Be brief."], [ADD], [Message("user", [Text("hello")])], max_tokens=100)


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
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    return waits


@pytest.fixture
def server(provider):
    with ScriptedModel(provider=provider) as server:
        yield server


def ask(server, silence=None, **settings):
    settings = {"base_url": server.environ["JUPYTER_AGENT_BASE_URL"], **settings}
    screen, request = Screen(), replace(REQUEST, silence=silence)
    with closing(model_for(Settings(provider=server.provider, **settings))) as model:
        return with_retries(
            lambda: model.reply(request, screen, screen.spent.append), screen
        ), screen


@pytest.mark.every_wire
def test_a_reply_streams_and_is_priced(server):
    server.add(Reply("One moment, please.", "Adding.", Call("add", a="é" * 50), thinking="Hmm."))
    reply, screen = ask(server)
    assert screen.text == reply.step.text == "One moment, please.\n\nAdding."
    assert screen.thinking == reply.step.thinking == "Hmm."
    assert reply.calls[0].arguments == {"a": "é" * 50}
    usage = reply.usage
    assert screen.spent == [usage]
    price = usage.input_tokens * 2 + usage.cache_write_tokens * 2.5 + usage.output_tokens * 10
    assert (usage.requests, usage.cost) == (1, pytest.approx(price / 1e6)) and price > 0


@pytest.mark.every_wire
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
    reply, screen = ask(server, silence=0.5)
    assert screen.text == reply.step.text == "Whole."
    assert reason in screen.notices[0]
    assert "attempt 2 of 7" in screen.notices[0]


@pytest.mark.every_wire
def test_the_wait_that_the_server_asks_for_is_kept_to_unless_it_is_long(server, waits):
    server.add(Fault.status(429, retry_after=9), Fault.status(429, retry_after=3600))
    with pytest.raises(ModelError, match="Ask again in 60 minutes"):
        ask(server)
    assert waits == [9]


def test_waits_grow_and_end(server, waits):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with pytest.raises(
            ModelError, match=r"127\.0\.0\.1 failed \(.*refused\), after 7 attempts"
        ):
            ask(server, base_url=f"http://127.0.0.1:{unanswered.getsockname()[1]}")
    assert len(waits) == 6
    assert waits == sorted(waits)


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (Fault.status(401), ModelError, "Check [A-Z_]+_API_KEY"),
        (Fault.status(404), ModelError, "claude-sonnet-5-6"),
        (Fault.status(400, "prompt is too long: 9 tokens > 8 maximum"), TooLong, "window"),
        (Fault.status(400, "request exceeds the available context size"), TooLong, "window"),
        (Fault.status(400, "Too much media: 101 images > 100"), TooLong, "window"),
        (Fault.status(400, "This model's maximum context length is 8 tokens"), TooLong, "window"),
        (Fault.status(413), TooLong, "window"),
        (
            Fault.status(400, "You have reached your specified API usage limits"),
            ModelError,
            "spending",
        ),
    ],
)
@pytest.mark.every_wire
def test_a_lasting_failure_is_one_line_and_not_tried_again(server, fault, error, words):
    server.add(fault)
    with pytest.raises(error, match=words):
        ask(server)
    assert len(server.requests) == 1


@pytest.fixture
def answered(monkeypatch):
    """Ask once, with responses that the scripted server does not send. Also gives the bodies."""

    def answered(provider, *responses):
        queue, bodies = iter(responses), []
        transport = httpx2.MockTransport(
            lambda r: bodies.append(json.loads(r.read())) or next(queue)
        )
        monkeypatch.setattr(base, "_http_client", lambda host: httpx2.Client(transport=transport))
        with closing(model_for(Settings(provider=provider, base_url="http://127.0.0.1"))) as model:
            return model.reply(REQUEST, Listener(), lambda usage: None), bodies

    return answered


def events(*events):
    text = "".join(
        f"event: {each.get('type', '')}\ndata: {json.dumps(each)}\n\n" for each in events
    )
    return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})


def chunks(*deltas, reason="stop", **usage):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": reason}]
    return events(*({"choices": [choice]} for choice in choices), {"usage": usage})


def call_piece(arguments, name=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


def blocks(*blocks):
    sent = [{"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 3}}}]
    for index, (block, *deltas) in enumerate(blocks):
        sent.append({"type": "content_block_start", "index": index, "content_block": block})
        sent += ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
    usage = {"input_tokens": None, "output_tokens": 9}
    end = {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}
    return events(*sent, {"type": "a_new_event"}, end)


def test_blocks_are_kept_as_the_api_takes_them_back(answered):
    hidden = {"type": "redacted_thinking", "data": "opaque"}
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}, "caller": {"type": "direct"}}
    response = blocks(
        [hidden],
        [{"type": "text", "text": "", "citations": None}, {"type": "text_delta", "text": "Hi"}],
        [call | {"toolset_name": None}, {"type": "input_json_delta", "partial_json": ""}],
    )
    reply, _ = answered("anthropic", response)
    assert [part.raw for part in reply.parts] == [hidden, {"type": "text", "text": "Hi"}, call]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (3, 9)
    broken = blocks([call, {"type": "input_json_delta", "partial_json": '{"a": 1'}])
    assert answered("anthropic", broken)[0].calls[0].arguments == {"INVALID_JSON": '{"a": 1'}


@pytest.mark.parametrize(
    "pieces",
    [
        [
            call_piece('{"a":', "add", id="x", index=0),
            call_piece('{"a":', "add", id="y", index=1),
            call_piece("1}", index=0),
            call_piece("2}", index=1),
        ],
        [call_piece('{"a":1}', "add", id=""), call_piece('{"a":2}', "add", id="")],
        [
            call_piece('{"a":1}', "add", id="x", index=0),
            call_piece('{"a":2}', "add", id="y", index=0),
        ],
        [
            call_piece({"a": 1}, "add", id="x", index=0),
            call_piece({"a": 2}, "add", id="x", index=1),
        ],
        [
            call_piece('{"a":', "add", id="x"),
            call_piece("1}", "add", id="x"),
            call_piece('{"a":2}', "add", id="y"),
        ],
    ],
    ids=["interleaved", "no ids", "one index", "one id", "repeated name"],
)
def test_calls_are_told_apart_however_a_server_streams_them(answered, pieces):
    reply, _ = answered("openai-compatible", chunks(*pieces))
    assert [(call.name, call.arguments["a"]) for call in reply.calls] == [("add", 1), ("add", 2)]
    assert (
        len({call.id for call in reply.calls if call.id}) == 2 and reply.stop_reason == "tool_use"
    )


def test_broken_arguments_go_back_as_json_that_a_server_can_parse(answered):
    [call] = answered("ollama", chunks(call_piece("{'a': 1}", "add", id="x")))[0].calls
    assert json.loads(call.raw["function"]["arguments"]) == {"INVALID_JSON": "{'a': 1}"}


@pytest.mark.parametrize(("tokens", "reason"), [(1, "end_turn"), (80, "unreadable_call")])
def test_an_empty_reply_that_took_many_tokens_was_a_call(answered, tokens, reason):
    assert answered("ollama", chunks(completion_tokens=tokens))[0].stop_reason == reason


def test_thinking_that_is_only_in_the_total_is_paid_for(answered):
    response = chunks({"content": "Hi"}, prompt_tokens=20, completion_tokens=1, total_tokens=81)
    assert answered("gemini", response)[0].usage.output_tokens == 61


def test_a_model_that_does_not_reason_is_asked_again_without_it(answered):
    refusals = [
        httpx2.Response(400, json={"error": {"message": "Unsupported", "param": name}})
        for name in ("reasoning.summary", "include")
    ]
    done = events({"type": "response.completed", "response": {"id": "a"}})
    _, bodies = answered("openai", *refusals, done)
    assert [len(body.keys() & {"reasoning", "include"}) for body in bodies] == [2, 1, 0]
    assert [body["store"] for body in bodies] == [False] * 3


@pytest.mark.parametrize(
    ("provider", "status", "error", "kind"),
    [
        ("anthropic", 429, {"details": {"error_code": "enforced_spend_limit_reached"}}, ModelError),
        (
            "anthropic",
            400,
            {"details": {"error_code": "request_json_values_limit_exceeded"}},
            TooLong,
        ),
        ("openai", 429, {"code": "insufficient_quota"}, ModelError),
        ("openai", 400, {"code": "invalid_encrypted_content"}, Unsigned),
        ("openai", 200, {"code": "context_length_exceeded"}, TooLong),
        ("openai", 200, {"code": "rate_limit_exceeded"}, Transient),
        ("gemini", 400, {"code": 400}, ModelError),
        ("openai-compatible", 200, {"code": 400}, ModelError),
    ],
)
def test_an_error_code_decides_what_is_done(answered, provider, status, error, kind):
    body = {"error": {"message": "Its own words", **error}}
    response = httpx2.Response(status, json=[body] if provider == "gemini" else body)
    if status == 200:
        response = events(
            {"type": "response.failed", "response": body} if provider == "openai" else body
        )
    with pytest.raises(ModelError, match=r"Its own words\)|rate limit") as raised:
        answered(provider, response)
    assert raised.type is kind


@pytest.mark.parametrize("provider", ["anthropic"])
@pytest.mark.parametrize(
    ("model", "thinks"),
    [("claude-opus-5", True), ("claude-haiku-4-5-20251001", False), ("smollm2", False)],
)
def test_other_models_get_only_what_they_take(server, model, thinks):
    server.add("Hi.")
    ask(server, model=model)
    assert ("thinking" in server.requests[0].body) == thinks


def test_the_footer():
    usage = Usage(input_tokens=2_000, cache_read_tokens=8_000, output_tokens=420, cost=0.02)
    assert str(usage) == "10.0k tokens in (80% cached) · 420 out · $0.020"
    assert "$" not in str(usage + Usage(cost=None))
