"""Each provider's address and credentials, on loopback, with made-up keys."""

import base64
import datetime
import ipaddress
import json
import socket
import ssl
import struct
import threading
import zlib
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from jupyter_agent.agent.messages import Message, Text
from jupyter_agent.agent.model import ModelError, NoKey, Request, Transient
from jupyter_agent.agent.providers import model_for
from jupyter_agent.agent.turn import Listener
from jupyter_agent.project.settings import Settings
from jupyter_agent.testing import ScriptedModel

REQUEST = Request(["Be brief."], [], [Message("user", [Text("hello")])], max_tokens=100)
EVENTS = [
    {
        "type": "message_start",
        "message": {"model": "claude-sonnet-5-6", "usage": {"input_tokens": 1000}},
    },
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi."}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}},
]
SSE = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in EVENTS).encode()


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    resolve = socket.getaddrinfo

    def guarded(host, *rest, **options):
        if host != "127.0.0.1":
            pytest.fail(f"{host} was looked up")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def server():
    with ScriptedModel(default="Hi.") as server:
        yield server


@pytest.fixture
def variables(monkeypatch):
    return lambda **values: [monkeypatch.setenv(*pair) for pair in values.items()]


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key, key.private_bytes(*form, serialization.NoEncryption()).decode()


def ask(**settings):
    with closing(model_for(Settings(**settings))) as model:
        return model.reply(REQUEST, Listener(), lambda usage: None)


def address(**settings):
    """Where requests would go. None is made."""
    with closing(model_for(Settings(**settings))) as model:
        model.connect()
        return str(model._client.base_url).rstrip("/")


@contextmanager
def cloud(answer):
    """Yields its address, and the path, headers and body of each request."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(
                (self.path, self.headers, self.rfile.read(int(self.headers["content-length"])))
            )
            self.send_response(200)
            self.end_headers()
            token = b'{"access_token": "made-up-token", "expires_in": 3600}'
            self.wfile.write(token if self.path == "/token" else answer)

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", seen
        http.shutdown()


def aws_frame(event):
    headers = b""
    for name, value in ((b":event-type", b"chunk"), (b":message-type", b"event")):
        headers += bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def test_bedrock_signs_its_request_and_is_priced_by_region(variables):
    variables(AWS_ACCESS_KEY_ID="made-up", AWS_SECRET_ACCESS_KEY="made-up", AWS_REGION="eu-west-1")
    variables(ANTHROPIC_API_KEY="for-anthropic")
    with cloud(b"".join(map(aws_frame, EVENTS))) as (url, seen):
        reply = ask(provider="bedrock", base_url=url, model="eu.anthropic.claude-sonnet-5-6")
    [(path, headers, body)] = seen
    assert path == "/model/eu.anthropic.claude-sonnet-5-6/invoke-with-response-stream"
    assert "Credential=made-up/" in headers["authorization"] and "for-anthropic" not in str(headers)
    assert json.loads(body)["thinking"]["type"] == "adaptive"
    assert (reply.step.text, reply.usage.cost) == ("Hi.", pytest.approx(1.1 * 0.00209))


def test_vertex_signs_in_with_a_service_account(variables, tmp_path, private_key):
    with cloud(SSE) as (url, seen):
        account = {"type": "service_account", "client_email": "a@example.org", "project_id": "shop"}
        account |= {"private_key": private_key[1], "token_uri": f"{url}/token"}
        (tmp_path / "account.json").write_text(json.dumps(account))
        variables(GOOGLE_APPLICATION_CREDENTIALS=str(tmp_path / "account.json"))
        variables(CLOUD_ML_REGION="global", ANTHROPIC_VERTEX_PROJECT_ID="shop")
        reply = ask(provider="vertex", base_url=url)
        (tmp_path / "account.json").unlink()
        with pytest.raises(ModelError, match=r"vertex could not be asked: .*account\.json"):
            ask(provider="vertex", base_url=url)
    path, headers, _ = seen[-1]
    assert path.startswith("/projects/shop/locations/global/publishers/anthropic/models/claude-")
    assert headers["authorization"] == "Bearer made-up-token"
    assert (reply.step.text, reply.usage.cost) == ("Hi.", pytest.approx(0.00209))


@pytest.mark.parametrize(
    ("provider", "variable", "path"),
    [
        ("anthropic", "ANTHROPIC_API_KEY", ""),
        ("foundry", "ANTHROPIC_FOUNDRY_API_KEY", ""),
        ("openai", "OPENAI_API_KEY", "/v1"),
        ("azure", "AZURE_OPENAI_API_KEY", ""),
        ("gemini", "GEMINI_API_KEY", "/v1"),
        ("ollama", "OLLAMA_API_KEY", ""),
        ("openai-compatible", "OPENAI_COMPATIBLE_API_KEY", "/v1"),
    ],
)
def test_each_provider_is_sent_its_own_key_and_no_other(
    server, variables, provider, variable, path
):
    others = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "GOOGLE_API_KEY")
    variables(**dict.fromkeys(others, "another"))
    if provider != "openai":
        variables(
            OPENAI_ORG_ID="another", OPENAI_CUSTOM_HEADERS="X-Key: another\nAuthorization: another"
        )
    variables(**{variable: "its-own\r\n"})
    assert ask(provider=provider, base_url=server.url + path).step.text == "Hi."
    sent = str(server.requests[0].headers)
    assert "its-own" in sent and "another" not in sent


def test_openais_key_goes_to_another_server_only_as_a_pair_with_its_address(server, variables):
    variables(OPENAI_API_KEY="for-openai")
    ask(provider="openai-compatible", base_url=f"{server.url}/v1")
    variables(OPENAI_BASE_URL=f"{server.url}/v1")
    ask(provider="openai-compatible")
    assert ["for-openai" in str(request.headers) for request in server.requests] == [False, True]


def test_a_login_to_anthropic_is_not_sent_to_another_address(server, variables, tmp_path):
    for name, content in {
        "configs": {"authentication": {"type": "user_oauth"}},
        "credentials": {"type": "oauth_token", "access_token": "the-login", "expires_at": 2**32},
    }.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "default.json").write_text(json.dumps(content))
        (tmp_path / name / "default.json").chmod(0o600)
    variables(ANTHROPIC_CONFIG_DIR=str(tmp_path))
    assert address() == "https://api.anthropic.com"  # So the login is found, and counts as a key.
    ask(base_url=server.url)
    variables(ANTHROPIC_BASE_URL=server.url)
    ask()
    assert ["the-login" in str(request.headers) for request in server.requests] == [False, False]


@pytest.mark.parametrize(
    ("provider", "given", "expected"),
    [
        (
            "anthropic",
            {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": ""},
            "https://api.anthropic.com",
        ),
        ("openai", {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": ""}, "https://api.openai.com/v1"),
        (
            "gemini",
            {"GOOGLE_API_KEY": "k"},
            "https://generativelanguage.googleapis.com/v1beta/openai",
        ),
        ("ollama", {}, "http://127.0.0.1:11434/v1"),
        ("ollama", {"OLLAMA_HOST": "gpu"}, "http://gpu:11434/v1"),
        ("ollama", {"OLLAMA_HOST": "[::1]:9"}, "http://[::1]:9/v1"),
        ("ollama", {"OLLAMA_HOST": "https://gpu/v1/"}, "https://gpu/v1"),
        (
            "azure",
            {"AZURE_OPENAI_AD_TOKEN": "k", "AZURE_OPENAI_ENDPOINT": "https://a/"},
            "https://a/openai/v1",
        ),
    ],
)
def test_the_address_comes_from_the_vendors_own_variables(variables, provider, given, expected):
    variables(**given)
    assert address(provider=provider, model="any") == expected


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"base_url": "127.0.0.1:8080"}, "`base_url` is not a web address"),
        ({"base_url": "http://127.0.0.1:80x"}, "`base_url` is not a web address"),
        ({"base_url": "http://[1:2]"}, "`base_url` is not a web address"),
        ({"provider": "ollama"}, "`model` is not set"),
        ({"provider": "openai-compatible"}, "its address is not set"),
        ({"provider": "azure", "model": "m"}, "AZURE_OPENAI_ENDPOINT"),
        ({"provider": "openai", "model": "m"}, "set OPENAI_API_KEY"),
        ({"provider": "foundry"}, "set ANTHROPIC_FOUNDRY_API_KEY"),
        ({"provider": "bedrock", "model": "m"}, "Set AWS_REGION"),
        ({"provider": "vertex"}, "Set CLOUD_ML_REGION"),
    ],
)
def test_what_is_missing_from_a_set_up_is_named(settings, words):
    with pytest.raises(ModelError, match=words):
        address(**settings)


def test_a_key_pasted_with_its_curly_quotes_is_named_and_not_shown(variables):
    variables(ANTHROPIC_API_KEY="“sk-made-up”")
    with pytest.raises(ModelError, match="ANTHROPIC_API_KEY holds a character") as raised:
        address()
    assert "made-up" not in str(raised.value)


def test_with_no_model_three_lines_say_what_to_do_and_which_keys_are_here(variables, home):
    variables(OPENAI_API_KEY="made-up", GEMINI_API_KEY="made-up")
    with pytest.raises(NoKey) as raised:
        address()
    missing, found, check = str(raised.value).split("\n")
    assert "set ANTHROPIC_API_KEY" in missing
    assert found.startswith("Found OPENAI_API_KEY (openai), GEMINI_API_KEY (gemini).")
    assert str(home) in found and "made-up" not in found
    assert "doctor --model" in check and "jupyter-agent demo" in check


@pytest.mark.parametrize(
    "given", [{"no_proxy": "localhost,127.0.0.1,[::1]"}, {"all_proxy": "socks5://127.0.0.1:9"}]
)
def test_proxy_variables_do_no_harm(server, variables, given):
    variables(ANTHROPIC_API_KEY="made-up", no_proxy="")
    variables(**given)
    assert address() == "https://api.anthropic.com"
    assert ask(base_url=server.url).step.text == "Hi."


def test_a_proxy_is_used_and_one_that_cannot_be_is_named(variables):
    with cloud(SSE) as (url, seen):
        variables(http_proxy=url)
        assert ask(base_url="http://gateway.invalid").step.text == "Hi."
    assert seen[0][0] == "http://gateway.invalid/v1/messages"
    variables(all_proxy="socks4://127.0.0.1:9")
    with pytest.raises(ModelError, match="ALL_PROXY cannot be used"):
        address(base_url="http://gateway.invalid")


@pytest.mark.parametrize(("provider", "path"), [("anthropic", ""), ("openai", "/v1")])
def test_an_untrusted_certificate_is_named_with_its_cure(
    server, variables, tmp_path, private_key, provider, path
):
    key, pem = private_key
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.datetime.now(datetime.UTC)
    day, hosts = datetime.timedelta(1), [x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    file = tmp_path / "own.pem"
    file.write_text(pem + certificate.public_bytes(serialization.Encoding.PEM).decode())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    server._server.socket = context.wrap_socket(server._server.socket, server_side=True)
    settings = {"provider": provider, "base_url": server.url.replace("http", "https") + path}
    with pytest.raises(ModelError, match=r"not trusted .* SSL_CERT_FILE") as raised:
        ask(**settings)
    assert not isinstance(raised.value, Transient)
    variables(SSL_CERT_FILE=str(file))
    assert ask(**settings).step.text == "Hi."
