"""What a call would do, as data. The policy decides on this alone."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import get_args

from jupyter_agent.project.settings import Operation

_IN_WORDS = {
    "write": "save files in the project",
    "execute": "run commands",
    "analysis_node": "run scripts",
    "query": "query a database",
    "network": "use the network",
    "unisolated": "run code without isolation",
}


def in_words(operations: Iterable[str]) -> str:
    """Describe operations in words, as in "save files in the project and run scripts"."""
    *first, last = [_IN_WORDS[each] for each in operations if each != "read"] or ["read"]
    return f"{', '.join(first)} and {last}" if first else last


@dataclass(frozen=True)
class Preview:
    """Something to show before asking: code, a diff, parameters."""

    title: str
    text: str
    language: str = "text"  # a Pygments name


@dataclass(frozen=True)
class Plan:
    operations: frozenset[Operation]
    summary: str = ""  # one line, as in "Run the script mass-by-species"
    previews: tuple[Preview, ...] = ()
    # The code that the call writes or runs, by its path from the project's root.
    code: Mapping[str, bytes] = field(default_factory=dict)
    template: str = ""  # the id of the template that it runs in
    isolation: str = ""  # one line on where it runs and how well that isolates
    always_asks: str = ""  # If set, this says why a person must be asked whatever the grants are.
    changes_mode: bool = False
    # This says whether the call first installs packages. That needs `network`, which is kept out of
    # `operations` so that approving an install never gives a run the network.
    downloads: bool = False

    @property
    def only_reads(self) -> bool:
        return self.operations <= {"read"} and not self.always_asks

    @property
    def needs(self) -> list[Operation]:
        """The operations that need permission, in a fixed order."""
        needed = self.operations | ({"network"} if self.downloads else set())
        return [each for each in get_args(Operation) if each in needed and each != "read"]

    @property
    def without_install(self) -> "Plan":
        """The plan without its install, which is all that a recording or approval must cover."""
        return replace(self, downloads=False)

    @property
    def code_hash(self) -> str:
        if not self.code:
            return ""
        digest = hashlib.sha256()
        for path, content in sorted(self.code.items()):
            digest.update(f"{path!a}:{len(content)}:".encode() + content)
        return digest.hexdigest()
