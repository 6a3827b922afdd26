"""The options on a magic's line."""

import argparse
import re
from collections.abc import Iterable, Mapping
from keyword import iskeyword
from typing import Any, NoReturn

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.wording import as_text

SCRIPT_TYPES = ("python", "r", "shell", "qmd", "jupyter")
_QUOTED = re.compile(r"""\$'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*\"""")
_WORD = re.compile(rf"""(?:{_QUOTED.pattern}|[^\s'"])+""")
_NAMED = re.compile(r"(?:^|\s)--name(?:[\s=]|$)")


class Options(argparse.ArgumentParser):
    """A parser that raises a one-line `UserError` in place of printing its usage."""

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
    """Return the parser of a magic, given its name without the percent signs."""
    options = Options(f"%%{magic}" if magic == "script" else f"%{magic}")
    if magic in ("agent", "script", "agent_run", "agent_show"):
        options.option("--into", type=_variable)
    if magic in ("script", "agent_run"):
        options.switch("--background")
        options.switch("--force")
    match magic:
        case "agent":
            options.switch("--new")
            options.option("--resume", nargs="?", const=True)
            options.switch("--fresh")
            options.switch("--accept")
        case "script":
            options.option("--name", required=True)
            options.option("--type", type=str.lower, choices=SCRIPT_TYPES, default="python")
            options.option("--template", default="")
            options.option("-i", "--input", action="append", default=[])
            options.option("-o", "--output", action="append", default=[])
            options.option("--with", action="append", default=[], dest="packages")
            options.switch("--network")
            options.switch("--no-run")
        case "agent_run":
            options.add_argument("reference", metavar="REF")
            options.add_argument("values", nargs="*", default=[])
            options.switch("--form")
        case "agent_show":
            options.add_argument("reference", nargs="?", default="")
            options.option("--table", default="")
            options.option("--page", type=int, default=1)
            _add_reader_options(options)
        case "agent_export":
            options.add_argument("reference", metavar="REF")
            options.option("-o", "--output", metavar="FILE", required=True)
            options.switch("--no-inputs")
        case "agent_config":
            options.add_argument("values", nargs="*", default=[])
        case "agent_log":
            options.switch("--sent")
    return options


def _add_reader_options(options: Options) -> None:
    """Add the table reader's options, under the names that `jupyter-agent preview` uses."""
    options.option("--sheet", default="")
    for flag in ("--encoding", "--delimiter", "--header", "--range", "--decimal", "--orient"):
        options.option(flag)
    options.option("--dayfirst", action="store_true", default=None)
    options.option("--monthfirst", action="store_false", dest="dayfirst", default=None)
    options.option("--type", "--types", action="append", dest="types")
    options.option("--rename", action="append")
    options.option("--save", nargs="?", const="")
    options.switch("--forget")


def parse(magic: str, line: str) -> argparse.Namespace:
    """Read a line of words, quoted as in bash. Only inside `$'...'` is a backslash special."""
    if _WORD.sub("", line).strip():
        raise UserError(
            "A quote on this line is never closed.",
            hint="""Put a value that holds ' in double quotes, as in name="O'Neil".""",
        )
    return options_of(magic).read([_QUOTED.sub(_unquoted, word) for word in _WORD.findall(line)])


def parse_prompt(line: str, body: str = "") -> tuple[argparse.Namespace, str]:
    """Split `%agent`'s text into its leading options and the prompt, which is kept as typed."""
    options = options_of("agent")
    words: list[str] = []
    rest = line.strip()
    while re.match(r"--[A-Za-z]", rest) or words[-1:] == ["--into"]:
        word, rest = [*rest.split(maxsplit=1), "", ""][:2]
        words.append(word)
    rest = re.sub(r"^--(\s+|$)", "", rest)
    return options.read(words), f"{rest}\n{body}".strip()


def is_our_script_line(line: str) -> bool:
    """Whether a `%%script` line is ours. In `%%script docker run --name x`, it is IPython's."""
    flag = line.split(maxsplit=1)[0].partition("=")[0] if line.strip() else ""
    ipythons = ("--out", "--err", "--bg", "--proc", "--no-raise-error")
    return flag.startswith("-") and flag not in ipythons and _NAMED.search(line) is not None


def pairs(words: Iterable[str], form: str = "NAME=VALUE") -> dict[str, Any]:
    """Parse NAME=VALUE words. A name that is given more than once gets a list."""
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
        words.append(f"{quoted(name)}={quoted(as_text(value))}")
    return " ".join(words)


def quoted(text: str) -> str:
    """Quote text as one word on one line, which `parse` reads back unchanged."""
    if re.fullmatch(r"[\w@%+=:,./$*~-]+", text):
        return text
    if text.isprintable() and "'" not in text:
        return f"'{text}'"
    escaped = (
        each if each.isprintable() else ascii(each)[1:-1] for each in text.replace("\\", "\\\\")
    )
    return "$'" + "".join(escaped).replace("'", "\\'") + "'"


def _unquoted(match: re.Match[str]) -> str:
    if not match[0].startswith("$"):
        return match[0][1:-1]
    escapes = r"\\(?:[nrt\\']|x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5}|U0010[0-9a-f]{4})"
    return re.sub(escapes, lambda each: each[0].encode().decode("unicode_escape"), match[0][2:-1])


def _variable(name: str) -> str:
    if not name.isidentifier() or iskeyword(name):
        raise argparse.ArgumentTypeError(f"`{name}` cannot be a variable's name")
    return name
