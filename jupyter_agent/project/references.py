"""References such as `@file:data/a.csv`: the only thing in a prompt that is ever expanded."""

import re
from dataclasses import dataclass
from typing import Literal, cast, get_args

Kind = Literal[
    "file", "dataset", "script", "analysis_node", "container", "workflow", "report", "db", "var"
]

_START = rf"@(?P<kind>{'|'.join(get_args(Kind))}):"
_IN_PROSE = re.compile(
    rf"(?<![A-Za-z0-9_@]){_START}"
    r"""(?:"(?P<double>[^"\n]+)"|'(?P<single>[^'\n]+)'|“(?P<curly>[^”\n]+)”"""
    r"""|(?P<bare>[^\s"'`“”’，。；：！？、（）]+))"""
)
# Chinese, Japanese, Korean and Thai put no space after a file's name.
_JOINED_WORDS = re.compile(r"(?<=\.)([A-Za-z0-9]+\)?)[\u0e00-\u0e7f\u3040-\u9fff가-힣][^./]*$")
# Where no suffix shows the end of a name, a Korean particle does. After Hangul, only those count
# that end no noun: 결과 and 나이 are words, as are 가을 and 마을.
_PARTICLE = re.compile(
    r"(?<=[A-Za-z0-9/])(?:에서|에게|으로|부터|까지|보다|처럼|하고|이?랑|[을를이가은는의에와과로도만]){1,2}$"
    r"|(?<=[가-힣])(?:(?:에서|에게|으로|부터|까지|처럼)[는도의만]?|에?는|[를에]|(?<![가마노고])을)$"
)


@dataclass(frozen=True)
class Reference:
    kind: Kind
    id: str

    @property
    def variable(self) -> str | None:
        """The notebook variable that this takes its value from, if any."""
        if self.kind == "var":
            return self.id
        if self.kind == "file" and self.id.startswith("$") and self.id[1:].isidentifier():
            return self.id[1:]
        return None

    def __str__(self) -> str:
        plain = f"@{self.kind}:{self.id}"
        if find_references(plain) == [self]:
            return plain
        quote = "'" if '"' in self.id else '"'
        return f"@{self.kind}:{quote}{self.id}{quote}"


def parse_reference(value: object) -> Reference | None:
    """The reference that a whole value is, such as a tool's argument; None for anything else."""
    match = isinstance(value, str) and re.fullmatch(rf"{_START}(?P<id>.+)", value, re.DOTALL)
    if not match:
        return None
    name = match["id"]
    if len(name) > 2 and name[0] == name[-1] and name[0] in "\"'":
        name = name[1:-1]
    return Reference(cast(Kind, match["kind"]), name)


def variables_in(value: object) -> list[str]:
    """Return the variables that a value refers to, also within a list or a query's values."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [name for item in items for name in variables_in(item)]
    reference = parse_reference(value)
    return [reference.variable] if reference and reference.variable else []


def find_references(prose: str) -> list[Reference]:
    """Each reference in a prompt, once, in order. A sentence's punctuation is not part of an id."""
    found = []
    for match in _IN_PROSE.finditer(prose):
        kind = cast(Kind, match["kind"])
        name = match["double"] or match["single"] or match["curly"] or _trim(kind, match["bare"])
        if name:
            found.append(Reference(kind, name))
    return list(dict.fromkeys(found))


def _trim(kind: Kind, name: str) -> str:
    if kind == "var" or name.startswith("$"):
        variable = re.match(r"\$?(?:[^\W\u3040-\u9fff]+|\w+)", name)
        return _PARTICLE.sub("", variable[0]) if variable else ""
    name = _JOINED_WORDS.sub(r"\1", _unpunctuated(name))
    return _PARTICLE.sub("", _unpunctuated(name))


def _unpunctuated(name: str) -> str:
    while name.endswith(tuple(".,;:!?*]}>")) or (
        name.endswith(")") and name.count(")") > name.count("(")
    ):
        name = name[:-1]
    return name
