"""Resolving and installing with uv: wheels only, so that no package's code runs meanwhile."""

import ast
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

from jupyter_agent.errors import UserError
from jupyter_agent.project.packages import Lock, Pin
from jupyter_agent.runs.packages.inside import Python
from jupyter_agent.wording import shortened

_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX")
_PIPS_PLACES = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
}
_PIPS_CONNECTION = {
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "trusted-host": "UV_INSECURE_HOST",
}
_MANYLINUX = (17, 28, *range(31, 41))  # the versions of glibc 2 that uv has a name for
_PIN = re.compile(r"(\S+)==(\S+)(?: ; (.*?))?((?:\s+--hash=\S+)*)\s*")
_ADDRESS = re.compile(r"(https?://)(?:[^\s/]*@)?([\w.:\[\]-]*\w)[^\s`)]*")
_PREAMBLE = re.compile(r"^error: (No solution found when resolving dependencies:? (cause: )?)?")
_UNKNOWN = re.compile(r"(?:Because|and) (\S+) was not found in the")


class Unsatisfiable(UserError):
    """The index answered, and has no wheels that fit."""


class Uv:
    """Runs uv for one install. `scratch` is a folder that the caller removes afterwards."""

    def __init__(self, python: Python, scratch: Path) -> None:
        self._python, self._scratch = python, scratch
        self._variables, self._options = _settings()

    def resolve(self, lock: Lock) -> Lock:
        """Pin the requirements, preferring the template's versions, which its packages rely on."""
        asked = self._file("requirements.in", lock.requirements)
        own = [
            f"{name}=={version}"
            for name, version in self._python.installed.items()
            if re.fullmatch(r"[a-z0-9][a-z0-9-]* \d+(\.\d+)*(\.post\d+)?", f"{name} {version}")
        ]
        # uv prefers the versions that its output file already has.
        pinned = {pin.name for pin in lock.pins}
        preferred = [*map(str, lock.pins), *(e for e in own if e.partition("=")[0] not in pinned)]
        output = self._file("requirements.txt", preferred)
        command = ["compile", asked, "--output-file", output]
        command += ["--generate-hashes", "--no-strip-markers", "--no-header", "--no-annotate"]
        try:
            self._run(*command, "--constraints", self._file("constraints.txt", own))
        except Unsatisfiable:
            self._run(*command)
        lines = Path(output).read_text("utf-8").replace("\\\n", " ").splitlines()
        pins = [_pin(line) for line in lines if line.strip() and line.strip()[0] not in "-#"]
        return Lock(requirements=lock.requirements, resolved_for=lock.requirements, pins=pins)

    def install(self, pins: Sequence[Pin], layer: Path) -> None:
        lines = (
            f"{pin}{f' ; {pin.only_if}' if pin.only_if else ''}"
            + "".join(f" --hash=sha256:{each}" for each in pin.sha256)
            for pin in pins
        )
        wanted = ["--requirements", self._file("pins.txt", lines), "--no-deps", "--require-hashes"]
        # The files are copied, because with links a change to uv's cache would change the layer.
        self._run("install", *wanted, "--target", str(layer), "--link-mode", "copy")

    def _file(self, name: str, lines: Iterable[str]) -> str:
        (self._scratch / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return str(self._scratch / name)

    def _run(self, *arguments: str) -> None:
        from uv import find_uv_bin

        python = ["--python", sys.executable, "--python-version", self._python.version]
        command = [find_uv_bin(), "pip", *arguments, *python, *_platform(self._python)]
        command += ["--only-binary", ":all:", "--quiet", "--color", "never", *self._options]
        done = _outside_any_project(command, self._variables)
        if done.returncode:
            raise _explained(done.stderr)


def _outside_any_project(
    command: list[str], variables: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    """Run a command from /, so that no settings file in a cloned project can choose the index."""
    return subprocess.run(
        command,
        cwd="/",
        env=variables | dict(os.environ),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def _settings() -> tuple[dict[str, str], list[str]]:
    """pip's settings, which uv does not read, as variables and options. uv's own variables win."""
    listed = _outside_any_project([sys.executable, "-m", "pip", "config", "list"], {})
    if listed.returncode:  # going on would send a company's package names to the public index
        raise UserError("pip's settings cannot be read.", hint="`pip config list` says why.")
    found = dict(line.partition("=")[::2] for line in listed.stdout.splitlines())
    pip = {
        key.removeprefix(section): str(ast.literal_eval(value)).split()
        for section in ("global.", "install.", ":env:.")
        for key, value in found.items()
        if key.startswith(section)
    }
    # pip passes over a folder that is not there, and uv would stop.
    pip["find-links"] = [e for e in pip.get("find-links", ()) if "://" in e or Path(e).exists()]
    has_own_index = any(map(os.environ.get, _INDEX_VARIABLES))
    names = _PIPS_CONNECTION | ({} if has_own_index else _PIPS_PLACES)
    # These are passed as variables, since every user of the machine can read a command line.
    variables = {
        name: ("," if key == "find-links" else " ").join(pip[key])
        for key, name in names.items()
        if pip.get(key)
    }
    if "UV_EXTRA_INDEX_URL" in variables:
        # pip looks in them all. uv would stop at the first that has any version of a package.
        variables["UV_INDEX_STRATEGY"] = "unsafe-first-match"
    is_offline = "".join(pip.get("no-index", ())).lower() in ("1", "true", "yes", "on")
    options = ["--no-index"] if is_offline and not has_own_index else []
    # pip trusts the system's certificates too.
    return variables | {"UV_SYSTEM_CERTS": "1"}, options


def _platform(python: Python) -> list[str]:
    """Return uv's options for the template's platform, or none if it is this machine's."""
    library, version = platform.libc_ver()
    own = platform.system(), platform.machine(), version if library == "glibc" else ""
    if (python.system, python.machine, python.glibc) == own:
        return []
    if python.system == "Darwin":
        name = "apple-darwin"
    elif python.glibc:
        minor = int(python.glibc.split(".")[1])
        name = f"manylinux_2_{max((each for each in _MANYLINUX if each <= minor), default=17)}"
    else:
        name = "unknown-linux-musl"
    return ["--python-platform", f"{python.machine.replace('arm64', 'aarch64')}-{name}"]


def _pin(line: str) -> Pin:
    match = _PIN.fullmatch(line)
    name, version, marker, hashes = match.groups("") if match else (line.split()[0], "", "", "")
    sha256 = re.findall("sha256:([0-9a-f]+)", hashes)
    try:
        return Pin(name=name, version=version, only_if=marker, sha256=sorted(sha256))
    except ValidationError:
        raise UserError(
            f"`{name}` cannot be locked: the index gives no version and SHA-256 hash for it."
        ) from None


def _explained(output: str) -> UserError:
    # Only the host of a URL is kept, since any other part may hold a token.
    said = _ADDRESS.sub(r"\1\2", " ".join(re.sub("[×╰─▶├│]", " ", output).split()))
    said = f"uv said: {shortened(_PREAMBLE.sub('', said), 900)}"
    if "No solution found" not in output or "could not be queried" in output:
        hint = "Check the network, and the index that pip or uv is set to."
        if "Hash mismatch" in output:
            hint = "The index's file is not the one that was locked, so do not trust it."
        return UserError(f"The packages could not be installed. {said}", hint=hint)
    unknown = _UNKNOWN.search(said)
    if unknown and "hint:" not in said:  # uv adds a hint when an index is switched off.
        return Unsatisfiable(
            f"The package index has no package `{unknown[1]}`.",
            hint="Check its name, which may not be the one that is imported.",
        )
    return Unsatisfiable(
        f"The package index has no wheels that fit. {said}",
        hint="Ask for other versions. A package that has no wheel must be put in the template.",
    )
