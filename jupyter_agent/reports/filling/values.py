"""The values that a text can see, and the one step that each of its names stands for."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import StrictUndefined, nodes

from jupyter_agent.reports.filling.syntax import Section

RUNS = "runs"
Bindings = dict[str, list[str]]
"""Maps each name, and each `runs["NODE"]`, to the keys of the steps that it stands for."""


@dataclass(frozen=True)
class Step:
    """A run whose values a text can show."""

    key: str  # The same for the run that takes its place on new data.
    node: str
    values: Mapping[str, Any]
    source: str = ""  # The file id of its log.


class Glued(dict[str, Any]):
    """A step's values as a template gets them."""

    def __init__(self, step: Step | None) -> None:
        super().__init__(_strict(dict(step.values)) if step else {})
        self.source = step.source if step else ""


def bind(sections: Iterable[Section], groups: Sequence[Sequence[Step]]) -> Bindings:
    """Bind each name to the first group that has it: a turn's steps, then each earlier turn's."""
    tree = nodes.Template([node for section in sections for node in section.body])
    names = {each.name for each in tree.find_all(nodes.Name)}
    texts = {each.value for each in tree.find_all(nodes.Const)}
    texts |= {each.attr for each in tree.find_all(nodes.Getattr)}
    bindings: Bindings = {}
    for group in groups:
        found: Bindings = {}
        for step in group:
            for name in sorted(names & step.values.keys()):
                found.setdefault(name, []).append(step.key)
            if RUNS in names and step.node in texts:
                found.setdefault(runs_of(step.node), []).append(step.key)
        bindings = found | bindings
    return bindings


def runs_of(node: str) -> str:
    return f"{RUNS}[{json.dumps(node, ensure_ascii=False)}]"


def node_named(binding: str) -> str:
    """Return the node in `runs["NODE"]`, or "" for a plain name."""
    return binding.removeprefix(f'{RUNS}["')[:-2] if binding.startswith(f'{RUNS}["') else ""


def _strict(value: Any) -> Any:
    """A value that is null, NaN or infinite becomes one that raises when it is used."""
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_strict(each) for each in value]
    missing = value is None or (isinstance(value, float) and not math.isfinite(value))
    return StrictUndefined() if missing else value
