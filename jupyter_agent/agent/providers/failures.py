"""What a failed request means, whoever served it: try again, make room, or tell the person."""

from __future__ import annotations

import re
import ssl
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from jupyter_agent.agent.model import ModelError, TooLong, Transient, Unsigned
from jupyter_agent.agent.providers.vendors import VENDORS
from jupyter_agent.project.settings import Settings

# An error in mid-stream comes with status 200, so only its type or code tells what it is.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "validationException": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "throttlingException": 429,
    "overloaded_error": 529,
}
# Few servers have a code for these errors, and each words them differently.
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|exceeds?\b.*\b(context|number of tokens)|maximum context length"
    r"|too (much media|many images)"
    r"|context_length_exceeded|request_body_too_large|request_json_values_limit_exceeded",
    re.IGNORECASE,
)
_WINDOW = re.compile(r"maximum context length is (\d+)")
_UNSIGNED = re.compile(r"signature.*thinking|thought.signature|invalid_encrypted_content", re.I)
_OUT_OF_MONEY = re.compile(
    r"spend_limit_reached|insufficient_quota|specified .*usage limits|credit balance", re.I
)
_BAD_KEY = re.compile(r"API key not valid|valid API key")  # Gemini answers this with 400.


@dataclass
class Rejection(Exception):
    """A server's error, before it is explained."""

    status: int
    body: object
    headers: Mapping[str, str] = field(default_factory=dict)

    def get(self, name: str) -> str:
        """Return a field of the error, however the vendor nests it."""
        body = self.body[0] if isinstance(self.body, list) and self.body else self.body
        if isinstance(body, dict):
            body = body.get("error") or body
        if not isinstance(body, dict):
            return str(body or "") if name == "message" else ""
        details = body.get("details")
        return str(body.get(name) or (isinstance(details, dict) and details.get(name)) or "")

    def explained(self, settings: Settings) -> ModelError:
        status, code = self.status, self.get("error_code") or self.get("code")
        if status == 200 and code.isdigit():
            status = int(code)
        elif status == 200:
            status = _STATUS_OF_TYPE.get(code) or _STATUS_OF_TYPE.get(self.get("type"), 500)
        message = " ".join((self.get("message") or str(self.body)).split())[:300].rstrip(".")
        words = f"{message} {code}"
        refused = f"The model's server refused the request ({status}: {message})."
        if status == 402 or _OUT_OF_MONEY.search(words):
            hint = "The account has reached a spending limit. Raise that with the vendor, or wait."
            return ModelError(refused, hint=hint)
        # A rate limit may speak of exceeding and of context too, and a summary would not cure it.
        if status == 413 or (status != 429 and _TOO_LONG.search(words)):
            window = _WINDOW.search(message)
            return TooLong(
                f"The conversation does not fit in the model's window ({message}).",
                hint="Start another with --new, or choose a model with a larger window. "
                "For a local model, set `context_window` to the server's.",
                window=window and int(window[1]),
            )
        if status == 400 and _UNSIGNED.search(words):
            return Unsigned(
                f"The model's server does not accept this conversation ({message}).",
                hint="Start another with --new.",
            )
        is_permanent = self.headers.get("x-should-retry") == "false"
        if (status in (408, 409, 429) or status >= 500) and not is_permanent:
            reasons = {429: "The model's rate limit was reached", 529: "The model is overloaded"}
            asked = re.fullmatch(r"\d+(\.\d+)?", self.headers.get("retry-after", ""))
            reason = reasons.get(status, f"The model's server failed ({status}: {message})")
            return Transient(reason, float(asked[0]) if asked else None)
        vendor = VENDORS[settings.provider]
        hints = {
            400: "Check it with `jupyter-agent doctor --model`. If that passes, try --new.",
            401: f"Check {vendor.key_variable or vendor.keys[0]}.",
            403: f"Check that your credentials may use {settings.model}.",
            404: f"Check the settings `provider` ({settings.provider}), `model` ({settings.model}) "
            f"and `base_url`, which is written as in {vendor.example_address}.",
        }
        return ModelError(refused, hint=hints.get(401 if _BAD_KEY.search(message) else status, ""))


def connection_failure(error: BaseException, host: str) -> ModelError:
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ModelError(
                f"The certificate of {host} is not trusted ({cause}).",
                hint="If your company inspects traffic, set SSL_CERT_FILE to the file of its "
                "certificates before starting Jupyter.",
            )
    # Quote only the operating system's message. The HTTP client's may quote a header, and so a key.
    why = next((c.strerror for c in causes if isinstance(c, OSError) and c.strerror), "")
    return Transient(
        f"The connection to {host} failed" + (f" ({why})" if why else ""),
        hint="Check that the server is running, its address, and any proxy in HTTPS_PROXY.",
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
