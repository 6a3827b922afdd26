import pytest

from jupyter_agent import Project
from support.weather import NOW, open_meteo


@pytest.fixture(autouse=True)
def service(monkeypatch):
    with open_meteo(monkeypatch) as server:
        yield server


def test_the_weather_is_the_services_own(call, service):
    assert call("get_weather", city="Portland, Maine", unit="fahrenheit") == {
        "city": "Portland, Maine",
        "place": "Portland, Maine",
        "temperature": 0,
        "unit": "fahrenheit",
        "condition": "snow",
        "humidity": 81,
        "source": "Open-Meteo.com",
    }
    forecast = service.queries[1]
    assert (forecast["latitude"], forecast["temperature_unit"]) == ("43.7", "fahrenheit")


def test_a_name_stays_text(call, service):
    call("get_weather", city="北京&count=1")
    assert service.queries[0] == {"name": "北京&count=1", "count": "20", "language": "zh"}


@pytest.mark.parametrize(
    ("path", "reply", "words"),
    [
        ("/v1/search", (200, {}), "knows no place"),
        ("/v1/search", (429, {}), "Too Many Requests"),
        ("/v1/forecast", (200, b"<html>"), "not understood"),
        ("/v1/forecast", (200, {"current": NOW | {"temperature_2m": None}}), "not understood"),
    ],
)
def test_no_weather_is_invented(call, service, path, reply, words):
    service.replies[path] = reply
    result = call("get_weather", city="Portland")
    assert words in result["error"] and "temperature" not in result


def test_nothing_is_sent_without_the_network_grant(root, service):
    assert "network" in Project(root).call("get_weather", city="Portland")["error"]
    assert service.queries == []
