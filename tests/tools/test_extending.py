"""The examples of docs/extending.md, run as they stand."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from jupyter_agent import tool
from jupyter_agent.testing import Call, ScriptedModel
from support.commands import cli
from support.kernels import Kernel
from support.weather import open_meteo

PAGE = Path(__file__).parents[2] / "docs/extending.md"


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]


@pytest.fixture(autouse=True)
def service(monkeypatch):
    with open_meteo(monkeypatch) as server:
        yield server


def test_a_tool_in_a_notebook(root, service):
    script = [Call("get_temperature", city="Portland"), "It is freezing.", "No tool now."]
    with ScriptedModel(*script) as model, Kernel(root, env=model.environ) as kernel:
        kernel.run(example("python"))
        cell = kernel.run("%agent How cold is Portland?", answers=["y"])
        assert len(cell.prompts) == 1
        assert model.requests[1].results == [{"temperature": 0, "unit": "celsius"}]
        assert kernel.value("get_temperature('Portland')['unit']") == "'celsius'"
        kernel.run("del get_temperature")
        kernel.run("%agent --new And now?")
    assert ["get_temperature" in each.tools for each in model.requests] == [True, True, False]


@pytest.mark.slow
def test_a_tool_in_an_installed_package(root, tmp_path, service):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    (source / "city_tools.py").write_text(example("python"))
    broken = example("toml").replace("city =", 'broken = "no_such_module"\ncity =')
    (source / "pyproject.toml").write_text(broken)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    install = [sys.executable, "-m", "pip", "install", *offline, "--target", site, source]
    subprocess.run(install, check=True, capture_output=True)

    listed = cli("tools", "--json", PYTHONPATH=str(site))
    [tool] = [each for each in json.loads(listed.stdout) if each["name"] == "get_temperature"]
    assert tool["operations"] == ["network"]
    assert "Lisbon" in tool["input_schema"]["properties"]["city"]["description"]
    assert "`broken` were left out" in listed.stderr

    call = ["call", "get_temperature", '{"city": "Portland"}']
    assert cli(*call, PYTHONPATH=str(site)).returncode == 1
    assert service.queries == []
    allowed = cli(*call, PYTHONPATH=str(site), JUPYTER_AGENT_ALLOW="network")
    assert json.loads(allowed.stdout) == {"temperature": 0, "unit": "celsius"}


@pytest.mark.parametrize(
    "sections",
    [
        "Args:\n    city (str): The city.\n    days: How many.\n\nReturns:\n    The forecast.",
        "Parameters\n----------\ncity : str\n    The city.\ndays : int\n    How many.\n\n"
        "Returns\n-------\ndict\n    The forecast.",
        ":param city: The city.\n:param int days: How many.\n:returns: The forecast.",
    ],
    ids=["google", "numpy", "sphinx"],
)
def test_each_style_of_docstring_describes_the_arguments(sections):
    def forecast(city: str, days: int) -> dict: ...

    forecast.__doc__ = f"Get a forecast.\n\n{sections}"
    made = tool(forecast)
    described = [each["description"] for each in made.input_schema["properties"].values()]
    assert described == ["The city.", "How many."]
    assert made.description == "Get a forecast.\n\nReturns: The forecast."
