"""A fake of Open-Meteo, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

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


@contextmanager
def open_meteo(monkeypatch):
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
