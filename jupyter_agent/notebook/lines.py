"""The options on a magic's line."""

import argparse
import json
import re
import shlex
from collections.abc import Iterable, Mapping
from keyword import iskeyword
from typing import Any, NoReturn

from jupyter_agent.errors import UserError, suggest

SCRIPT_TYPES = ("python", "r", "shell", "qmd", "jupyter")
_NAMED = re.compile(r"(?:^|\s)--name(?:[\s=]|$)")


class Options(argparse.ArgumentParser):
    """A parser whose complaints are one line."""

    def __init__(self, magic: str) -> None:
        super().__init__(prog=magic, add_help=False, allow_abbrev=False)
        self.flags: dict[str, argparse.Action] = {}

    def option(self, *flags: str, **settings: Any) -> None:
        self.flags |= dict.fromkeys(flags, self.add_argument(*flags, **settings))

    def switch(self, flag: str) -> None:
        self.option(flag, action="store_true")

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{self.prog}: {message}.", hint=f"See {self.prog}?")

    def read(self, words: list[str]) -> argparse.Namespace:
        for word in words:
            flag = word.partition("=")[0]
            if re.fullmatch(r"--[\w-]+", flag) and flag not in self.flags:
                known = f"It takes: {', '.join(self.flags) or 'none'}."
                raise UserError(
                    f"{self.prog} has no option {flag}.", hint=suggest(flag, self.flags) or known
                )
        return self.parse_intermixed_args(words)


def options_of(magic: str) -> Options:
    """The parser of a magic, by its name without the percent signs."""
    options = Options(f"%%{magic}" if magic == "script" else f"%{magic}")
    if magic in ("agent", "script", "agent_run"):
        options.option("--into", type=_variable)
    if magic in ("script", "agent_run"):
        options.switch("--background")
        options.switch("--force")
    match magic:
        case "agent":
            for flag in ("--new", "--resume", "--fresh"):
                options.switch(flag)
        case "script":
            options.option("--name", required=True)
            options.option("--type", type=str.lower, choices=SCRIPT_TYPES, default="python")
            options.option("--template", default="")
            options.option("-i", "--input", action="append", default=[])
            options.option("-o", "--output", action="append", default=[])
            options.switch("--network")
            options.switch("--no-run")
        case "agent_run":
            options.add_argument("reference", metavar="REF")
            options.add_argument("values", nargs="*", default=[])
            options.switch("--form")
        case "agent_show":
            options.add_argument("reference", nargs="?", default="")
        case "agent_config":
            options.add_argument("values", nargs="*", default=[])
        case "agent_log":
            options.switch("--sent")
    return options


def parse(magic: str, line: str) -> argparse.Namespace:
    """Read a line of words, quoted as in a shell. A backslash and `#` are ordinary characters."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = lexer.escape = ""
    try:
        words = list(lexer)
    except ValueError as error:
        raise UserError(
            "A quote on this line is never closed.",
            hint="""Put a value that holds ' in double quotes, as in name="O'Neil".""",
        ) from error
    return options_of(magic).read(words)


def parse_prompt(line: str, body: str = "") -> tuple[argparse.Namespace, str]:
    """The options at the start of `%agent`'s line, and all that follows them, as typed."""
    options = options_of("agent")
    words: list[str] = []
    rest = line.strip()
    while re.match(r"--[A-Za-z]", rest) or words[-1:] == ["--into"]:
        word, rest = [*rest.split(maxsplit=1), "", ""][:2]
        words.append(word)
    rest = re.sub(r"^--(\s+|$)", "", rest)
    return options.read(words), f"{rest}\n{body}".strip()


def names_a_script(line: str) -> bool:
    """Whether a `%%script` line is ours. In `%%script docker run --name x`, it is IPython's."""
    flag = line.split(maxsplit=1)[0].partition("=")[0] if line.strip() else ""
    ipythons = ("--out", "--err", "--bg", "--proc", "--no-raise-error")
    return flag.startswith("-") and flag not in ipythons and _NAMED.search(line) is not None


def pairs(words: Iterable[str], form: str = "NAME=VALUE") -> dict[str, Any]:
    """Values by name. A name that is given again has a list."""
    found: dict[str, list[str]] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (name and equals):
            raise UserError(f"`{word}` is not {form}.", hint="Quote a value that has spaces.")
        found.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}


def run_line(reference: object, values: Mapping[str, Any]) -> str:
    """The `%agent_run` line that passes these values."""
    words = ["%agent_run", str(reference)]
    for name, value in values.items():
        one_line = isinstance(value, str) and len(f"{value}.".splitlines()) == 1
        text = value if one_line else json.dumps(value, ensure_ascii=False)
        words.append(f"{_quoted(name)}={_quoted(text)}")
    return " ".join(words)


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[\w@%+=:,./$~-]+", text) else shlex.quote(text)


def _variable(name: str) -> str:
    if not name.isidentifier() or iskeyword(name):
        raise argparse.ArgumentTypeError(f"`{name}` cannot be a variable's name")
    return name
