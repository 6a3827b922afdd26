import base64
import io

import anthropic
import pytest
from PIL import Image

from jupyter_agent.testing import Call, Fault, Reply, ScriptedModel

TOOLS = [{"name": "add", "description": "Add.", "input_schema": {"type": "object"}}]
MARK = {"cache_control": {"type": "ephemeral"}}


def user(*content):
    return {"role": "user", "content": [text(c) if isinstance(c, str) else c for c in content]}


def text(value):
    return {"type": "text", "text": value}


def image(size, media_type="image/png"):
    data = io.BytesIO()
    Image.new("L", size).save(data, "PNG")
    encoded = base64.b64encode(data.getvalue()).decode()
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": media_type, "data": encoded},
    }


@pytest.fixture
def server():
    with ScriptedModel(default="ok") as server:
        yield server


@pytest.fixture
def send(server):
    def send(messages, **options):
        options = {"model": "m", "max_tokens": 9, "system": "Be brief.", "tools": TOOLS} | options
        with client.messages.stream(messages=messages, **options) as stream:
            return stream.get_final_message()

    with anthropic.Anthropic(api_key="k", base_url=server.url, max_retries=0) as client:
        yield send


@pytest.fixture
def history(server, send):
    server.add(Reply("Adding.", Call("add", a=1, b=2)))
    reply = send([user("add")])
    thinking, said, call = (block.to_dict() for block in reply.content)
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": '{"sum": 3}'}
    content = [thinking, text(said["text"]), call]
    return [user("add"), {"role": "assistant", "content": content}, user(result)]


def test_a_reply_can_quote_a_tool_result(server, send, history):
    server.add(lambda request: f"It is {request.results[0]['sum']}.")
    assert send(history).content[-1].text == "It is 3."
    first, second = server.requests
    assert (first.prompt, first.system, first.tools) == ("add", "Be brief.", ["add"])
    assert second.extends(first)
    assert not first.extends(second)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda h: h[0]["content"][0].update(text="subtract"), "signature"),
        (lambda h: h[1]["content"][0].update(thinking="edited"), "signature"),
        (lambda h: h[1]["content"].pop(0), "passed back"),
        (lambda h: h[2].update(user("never mind")), "needs its `tool_result`"),
        (lambda h: h[2]["content"].insert(0, text("first")), "needs its `tool_result`"),
        (lambda h: h[1]["content"].pop(), "has no `tool_use`"),
        (lambda h: h.extend(h[1:]), "unique"),
        (lambda h: h.append(user(" ")), "must not be empty"),
        (lambda h: h.append(user()), "must not be empty"),
        (lambda h: h.append({"role": "assistant", "content": "It is"}), "prefill"),
        (lambda h: h.append(user(*[text("x") | MARK] * 5)), "at most 4"),
        (lambda h: h[1]["content"][0].update(MARK), "cannot have cache_control"),
        (lambda h: h[2]["content"][0].update(content=[image((2001, 1))]), "2000 pixels"),
        (lambda h: h[2]["content"][0].update(content=[image((1, 1))], is_error=True), "is_error"),
        (lambda h: h.append(user(image((1, 1), "image/gif"))), "not image/gif"),
        (lambda h: h.append(user("x" * 4_100_000)), "prompt is too long"),
    ],
)
def test_a_bad_history_is_rejected(server, send, history, spoil, reason):
    spoil(history)
    with pytest.raises(anthropic.BadRequestError, match=reason):
        send(history)
    assert len(server.rejections) == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"system": "Be long."}, "signature"),
        ({"tools": []}, "signature"),
        ({"model": "another"}, "signature"),
        ({"tools": TOOLS * 2}, "unique"),
        ({"tools": [{"name": "add", "input_schema": {"anyOf": []}}]}, "plain object"),
        (
            {"tools": [TOOLS[0] | {"input_schema": {"type": "object", "properties": {"é": {}}}}]},
            "name for an argument",
        ),
        ({"tool_choice": {"type": "any"}}, "forced"),
        ({"thinking": {"type": "disabled"}}, "turned off"),
        ({"extra_body": {"temperature": 0}}, "temperature"),
    ],
)
def test_bad_options_are_rejected(send, history, options, reason):
    with pytest.raises(anthropic.BadRequestError, match=reason):
        send(history, **options)


def test_thinking_is_empty_unless_asked_for(server, send):
    server.default = Reply("ok", thinking="Hmm.")
    assert send([user("a")]).content[0].thinking == ""
    shown = send([user("a")], thinking={"type": "adaptive", "display": "summarized"})
    assert shown.content[0].thinking == "Hmm."


def test_a_breakpoint_reads_the_cache_twenty_blocks_back(send):
    written = send([user(text("a") | MARK)]).usage.cache_creation_input_tokens
    near = send([user("a", *"b" * 19, text("c") | MARK)]).usage
    far = send([user("a", *"d" * 20, text("c") | MARK)]).usage
    assert near.cache_read_input_tokens == written > 0
    assert far.cache_read_input_tokens == 0


def test_a_cut_off_call_parses_with_an_argument_missing(server, send):
    server.add(Reply(Call("add", a="1", b="2"), stop_reason="max_tokens"))
    assert send([user("a")]).content[-1].input == {"a": "1"}


def test_faults_reach_the_sdk_as_the_real_ones_do(server, send):
    server.add(Fault.status(429, retry_after=7), Fault.status(529), Fault.mid_stream("So"))
    server.add(Fault.early_close("So"), Fault.stall("So"))
    with pytest.raises(anthropic.RateLimitError) as limited:
        send([user("a")])
    assert limited.value.response.headers["retry-after"] == "7"
    with pytest.raises(anthropic.OverloadedError):
        send([user("a")])
    with pytest.raises(anthropic.APIStatusError) as broken:
        send([user("a")])
    assert (broken.value.status_code, broken.value.type) == (200, "overloaded_error")
    assert send([user("a")]).stop_reason is None
    with pytest.raises(anthropic.APITimeoutError):
        send([user("a")], timeout=0.2)


def test_a_used_up_script_is_an_error(server, send):
    server.default = None
    with pytest.raises(anthropic.BadRequestError, match="no reply left"):
        send([user("a")])


def test_an_error_in_a_computed_reply_is_raised_on_closing(server, send):
    server.add(lambda request: request.results[0])
    with pytest.raises(anthropic.BadRequestError):
        send([user("a")])
    with pytest.raises(IndexError):
        server.close()
