import os

import pytest

from jupyter_agent.agent import model as model_module
from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.testing import ScriptedModel
from support.screens import screen_of

# `TEST_PROVIDER=openai pytest tests/agent` runs all of these tests on another wire format.
PROVIDER = os.environ.get("TEST_PROVIDER", "anthropic")
WIRES = ["anthropic", "openai", "openai-compatible"]


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_wire") and "TEST_PROVIDER" not in os.environ:
        metafunc.parametrize("provider", WIRES)


@pytest.fixture
def provider():
    return PROVIDER


class Kernel:
    """What the agent sees of a notebook."""

    def __init__(self):
        self.variables, self.cells, self.error = {}, [], None

    def recent_cells(self):
        return self.cells

    def screen(self, detailed=()):
        return screen_of(self.cells, self.error)

    def last_error(self):
        return self.error


@pytest.fixture
def model(home, monkeypatch, provider):
    monkeypatch.setattr(model_module, "FIRST_WAIT", 0.001)
    with ScriptedModel(provider=provider) as model:
        for name, value in model.environ.items():
            monkeypatch.setenv(name, value)
        yield model
    assert [why for why in model.rejections if "too long" not in why] == []
    assert model.remaining == 0


@pytest.fixture
def kernel():
    return Kernel()


@pytest.fixture
def conversation(model, project):
    project.refresh()
    return Conversation(project)


@pytest.fixture
def ask(conversation, model, kernel):
    """Take a turn in which the model gives these scripted replies."""

    def ask(prompt, *script, **options):
        model.add(*script)
        return conversation.ask(prompt, notebook=kernel, **options)

    return ask


@pytest.fixture
def ticks(kernel):
    """The arguments of each call of `tick`, a tool of the notebook's own."""
    from jupyter_agent import tool

    ticks = []

    @tool(operations=["read"])
    def tick(label: str = "", size: int = 0) -> dict:
        """Count a call."""
        ticks.append(label)
        return {"label": label, "filler": "x" * size}

    kernel.variables["tick"] = tick
    return ticks
