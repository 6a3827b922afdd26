"""Values that an earlier turn glued, and that a later turn's code then wrote out.

Asked about "the best store", a model may write `store == "York"`. When another store is best, that
code still gives York's figures, so its answer must not be shown as current.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jupyter_agent.agent.replay import code_search
from jupyter_agent.agent.replay.compare import digest
from jupyter_agent.agent.replay.filling import GluedValues
from jupyter_agent.agent.replay.find import AskedPrompt
from jupyter_agent.project.recordings import Recording, Work
from jupyter_agent.wording import listed


def in_work(asked: AskedPrompt, work: list[Work]) -> dict[str, str]:
    """Return a digest of each earlier value that this work holds, by the value's step and name."""
    earlier = {each.trace.key: each.work for each in asked.before}
    return {
        key: digest(items)
        for key, items in _earlier_values(asked)
        if all(isinstance(each, str) or code_search.is_distinctive(each) for each in items)
        if not all(code_search.mentions(asked.prompt.text, each) for each in items)
        # A word such as "up" that the earlier code itself held did not come from the data.
        if _holds(work, items) and not _holds(earlier[key.partition("#")[0]], items)
    }


def changed(asked: AskedPrompt, recording: Recording) -> list[str]:
    """Name each value that the recorded work holds, and that is now another."""
    now = dict(_earlier_values(asked)) if recording.copied else {}
    return [
        f"the old value of {_name(key)} in its code"
        for key, then in recording.copied.items()
        if key in now and digest(now[key]) != then
    ]


def note(recording: Recording) -> str:
    return (
        f"This turn's code has today's value of {listed(map(_name, recording.copied))} written "
        "into it. If that value changes, a replay will withhold the answer."
    )


def _earlier_values(asked: AskedPrompt) -> Iterator[tuple[str, list[Any]]]:
    for step in GluedValues(asked, []).steps:
        for name, value in step.values.items():
            items = value if isinstance(value, list) else [value]
            yield f"{step.key}#{name}", sorted(items, key=str)


def _holds(work: list[Work], items: list[Any]) -> bool:
    return bool(code_search.hard_coded_in(items, work, is_passed=True, is_typed=False))


def _name(key: str) -> str:
    return f"`{key.split('#', 3)[-1]}`"
