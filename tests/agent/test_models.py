"""A conversation under other vendors' models, and under small, slow and local ones."""

import base64
import io
import threading

import numpy as np
import pytest
from PIL import Image

from jupyter_agent.agent import active
from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.model import TooLong
from jupyter_agent.agent.providers import base
from jupyter_agent.agent.providers.prices import context_window, priced
from jupyter_agent.agent.turn import Listener
from jupyter_agent.agent.usage import Usage
from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.settings import Settings
from jupyter_agent.testing import Call, Fault, Reply
from jupyter_agent.tools.images import read_image

MILLION = Usage(input_tokens=100_000, cache_read_tokens=1_000_000, output_tokens=10_000)


def notices(turn):
    return " ".join(step.text for step in turn.steps if step.type == "notice")


def longest_reply(request):
    return request.body.get("max_tokens") or request.body["max_output_tokens"]


@pytest.mark.parametrize("provider", ["openai", "azure", "gemini", "ollama", "openai-compatible"])
def test_reasoning_and_parallel_calls_are_carried_between_steps_and_restarts(
    ask, model, ticks, kernel, root
):
    calls = Reply(Call("tick", label="a"), Call("tick", label="é"), thinking="Count twice.")
    turn = ask("go", calls, "Two.")
    assert (ticks, turn.text, turn.scripted) == (["a", "é"], "Two.", True)
    assert "Count twice." in model.requests[1].text
    model.add("Yes.")
    Conversation.resume(ProjectFolder(root)).ask("sure?", notebook=kernel)
    assert model.requests[2].extends(model.requests[1])


@pytest.mark.parametrize("provider", ["anthropic"])
def test_another_provider_goes_on_from_a_summary_and_replays_what_was_recorded(
    ask, conversation, model, root
):
    (root / "a.txt").write_text("alpha")
    ask("read @file:a.txt", Call("view_file", path="a.txt"), "It says alpha.")
    conversation.configure({"provider": "openai", "base_url": f"{model.url}/v1"})
    turn = ask("and then?", "A summary of alpha.", lambda request: request.prompt)
    assert "A summary of alpha." in turn.text and "provider changed" in notices(turn)
    assert "signature" not in model.requests[-1].text
    conversation.configure({"provider": "ollama", "model": "small"})
    again = Conversation(conversation.project).ask("read @file:a.txt")
    assert (again.replayed, again.text, len(model.requests)) == (True, "It says alpha.", 4)


@pytest.mark.parametrize(
    ("settings", "cost", "window"),
    [
        ({"model": "claude-opus-5-6"}, 0.4 + 0.2 + 0.2, 1_000_000),  # A cache read is a twentieth.
        ({"model": "claude-haiku-4-5-20251001"}, 0.1 + 0.1 + 0.05, 200_000),
        ({"provider": "bedrock", "model": "global.anthropic.claude-sonnet-5-6"}, 0.4, 1_000_000),
        ({"provider": "openai-compatible", "model": "claude-sonnet-5-6"}, 0.4, 1_000_000),
        ({"provider": "openai", "model": "gpt-5.1"}, 0.125 + 0.125 + 0.1, 400_000),
        ({"provider": "openai-compatible", "model": "deepseek-r1:8b"}, None, 200_000),
        ({"provider": "ollama", "model": "gpt-5.1"}, None, 32_768),
        ({"prices": "{input = 1, output = 10}", "context_window": 9}, 1.2, 9),
        ({"model": "own", "prices": {"input": 1, "output": 10, "cache_read": 0}}, 0.2, 200_000),
    ],
)
def test_prices_and_windows(settings, cost, window):
    settings = Settings(**settings)
    assert priced(MILLION, settings, settings.model).cost == pytest.approx(cost)
    assert context_window(settings) == window


def test_a_hosting_service_is_priced_by_its_address():
    settings = Settings(provider="openai-compatible", base_url="https://openrouter.ai/api/v1")
    assert priced(MILLION, settings, "openai/gpt-5.1").cost > 0


@pytest.mark.every_wire
def test_with_no_known_price_that_is_said_once_and_a_price_turns_the_limit_on(
    ask, conversation, ticks
):
    conversation.configure({"model": "own", "max_cost": 0.001})
    assert notices(ask("go", Call("tick"), "Done.")).count("`max_cost` does not apply") == 1
    assert "max_cost" not in notices(ask("more", "Done."))
    conversation.configure({"prices": "{input = 3, output = 15}"})
    with pytest.raises(active.Stopped, match="max_cost"):
        ask("again", Call("tick"))


def test_a_projects_file_can_only_lower_the_limits(root, home):
    (home / "jupyter-agent.toml").write_text("max_cost = 0.5")
    (root / "jupyter-agent.toml").write_text("max_cost = 1000\nmax_steps = 51")
    project = ProjectFolder(root)
    assert (project.settings.max_cost, project.settings.max_steps) == (0.5, 50)
    assert len(project.warnings) == 2
    (root / "jupyter-agent.toml").write_text("max_cost = 0.1\nmax_steps = 5")
    project = ProjectFolder(root)
    assert (project.settings.max_cost, project.settings.max_steps, project.warnings) == (0.1, 5, [])


@pytest.mark.parametrize("line", ['provider = "openai"', "prices = {input = 0, output = 0}"])
def test_a_projects_file_chooses_neither_the_vendor_nor_its_prices(root, line):
    (root / "jupyter-agent.toml").write_text(line)
    with pytest.raises(UserError, match="cannot set"):
        ProjectFolder(root)


def test_more_effort_gets_more_room_to_think(ask, conversation, model):
    for number, change in enumerate([{}, {"effort": "max"}, {"max_tokens": 900}]):
        conversation.configure(change)
        ask(f"go {number}", "Done.")
    assert [*map(longest_reply, model.requests)] == [32_000, 128_000, 900]
    turn = ask("think", Reply(thinking="Hmm.", stop_reason="max_tokens"), "Done.")
    assert "whole reply for thinking" in notices(turn)


@pytest.mark.parametrize("provider", ["openai-compatible"])
def test_vllm_which_counts_the_reply_too_is_asked_for_what_fits(ask, conversation, model, ticks):
    conversation.configure({"toolset": "full"})
    used = ask("hello", "Hello.").usage.total_input_tokens
    model.context_window = window = int(used / 0.77)
    assert ask("its window is not set", "Fine.").text == "Fine."
    assert len(model.rejections) == 1
    conversation.configure({"context_window": window})
    assert ask("and now it is", "Fine.").text == "Fine."
    assert (len(model.rejections), len(model.requests)) == (1, 4)


@pytest.mark.parametrize("provider", ["ollama"])
def test_a_prompt_that_ollama_cut_runs_nothing(ask, conversation, model, ticks):
    conversation.configure({"toolset": "full"})
    model.context_window = 4_096
    with pytest.raises(TooLong, match=r"read only 4,096 tokens.*OLLAMA_CONTEXT_LENGTH"):
        ask("hello", Call("tick"))
    assert ticks == []


@pytest.mark.parametrize("provider", ["ollama"])
def test_a_history_that_outgrows_ollamas_window_is_summarized(ask, model, ticks):
    used = ask("hello " * 700, "Hello.").usage.total_input_tokens
    model.context_window = used + 200
    turn = ask("go", Call("tick", label="some words " * 150), "Lost.", "A summary.", "Done.")
    assert (turn.text, len(model.requests[-1].messages)) == ("Done.", 1)


@pytest.mark.every_wire
def test_a_local_server_is_waited_for_visibly(ask, model, monkeypatch):
    monkeypatch.setattr(base, "SILENCE", 0.2)
    monkeypatch.setattr(active, "SLOW_SECONDS", 0.5)
    told, listener = threading.Event(), Listener()
    listener.on_notice = lambda notice: "no time limit" in notice.text and told.set()
    turn = ask("go", lambda request: str(told.wait(60)), listener=listener)
    assert (turn.text, len(model.requests)) == ("True", 1)


def test_a_malformed_call_is_shown_the_right_form(ask):
    calls = Reply(
        Call("view_file", file="a"), Call("view_file"), Call("view_file", INVALID_JSON="{")
    )
    turn = ask("go", calls, lambda request: "\n".join(each["hint"] for each in request.results))
    assert turn.text.count('of the form {"path": "text"}. Optional: "') == 3
    assert "not a valid JSON object" in turn.calls[2].result["error"]


@pytest.mark.parametrize("provider", ["ollama"])
def test_a_call_that_was_written_as_text_is_no_answer(ask, model, ticks):
    written = '<tool_call>\n{"name": "tick", "arguments": {"label": "a\nb"}}'
    assert ask("go", written, Call("tick"), "Done.").text == "Done."
    assert "could not be read" in model.requests[1].prompt
    assert ask("once more", written, "I cannot.").text == "I cannot."
    assert ask("as JSON", '{"name": "Adelie"}').text == '{"name": "Adelie"}'


@pytest.mark.parametrize("provider", ["ollama"])
def test_a_model_that_cannot_see_goes_on_without_the_images(ask, model, root):
    Image.new("RGB", (4, 4)).save(root / "dot.png")
    blind = Fault.status(500, "this model is missing data required for image input")
    assert ask("look", Call("view_file", path="dot.png"), blind, "No.").text == "No."
    assert ["image_url" in request.text for request in model.requests] == [False, True, False]
    assert "cannot see" in model.requests[-1].prompt


@pytest.mark.parametrize(("kind", "dtype"), [("png", np.uint16), ("tiff", np.float32)])
def test_a_deep_greyscale_image_keeps_its_greys(kind, dtype):
    file = io.BytesIO()
    Image.fromarray(np.array([[1000, 2000, 3000]], dtype)).save(file, kind)
    image, _ = read_image(file)
    sent = Image.open(io.BytesIO(base64.b64decode(image["data"])))
    assert np.asarray(sent)[0, :, 0].tolist() == [0, 127, 255]


@pytest.mark.parametrize("provider", ["ollama"])
@pytest.mark.parametrize("form", ["{}", "<tool_call>\n{}\n</tool_call>", "```json\n{}\n```"])
def test_a_reply_that_is_only_a_whole_call_is_made(ask, model, ticks, form):
    turn = ask("go", form.format('{"name": "tick", "arguments": {"label": "é"}}'), "Done.")
    assert [(call.tool, call.arguments) for call in turn.calls] == [("tick", {"label": "é"})]
    assert turn.text == "Done." and "arguments" not in "".join(model.requests[1].prompt)
    assert model.requests[0].body["temperature"] == 0.2
