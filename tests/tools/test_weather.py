import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from jupyter_agent import Project

PORTLANDS = [
    {"name": "Portland", "admin1": "Oregon", "latitude": 45.5, "longitude": -122.7},
    {"name": "Portland", "admin1": "Maine", "latitude": 43.7, "longitude": -70.3},
]
NOW = {"temperature_2m": 0, "relative_humidity_2m": 81, "weather_code": 73}


class FakeOpenMeteo(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.queries.append(dict(parse_qsl(url.query)))
        status, body = self.server.replies[url.path]
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def service(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), FakeOpenMeteo) as server:
        server.queries = []
        server.replies = {
            "/v1/search": (200, {"results": PORTLANDS}),
            "/v1/forecast": (200, {"current": NOW}),
        }
        monkeypatch.setenv("OPEN_METEO_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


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
