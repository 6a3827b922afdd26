"""Noticing that the model is going round in a circle, or has met an error before."""

from __future__ import annotations

import json
import re
from collections import Counter

from jupyter_agent.agent.turn import CallStep

LONGEST_CYCLE = 3
_ERROR_LINE = re.compile(r"^.*(?:error|exception|not found|no such).*$", re.I | re.M)


class Cycles:
    """Follows the calls of one turn, a reply at a time."""

    def __init__(self) -> None:
        self._replies: list[str] = []

    def count(self, calls: list[CallStep]) -> int:
        """How many times in a row the latest replies have now been made, to the same effect."""
        if any(call.effects.left_going or call.effects.in_progress for call in calls):
            self._replies.clear()  # Waiting for a long run is progress.
            return 0
        effects = [(call.tool, call.arguments, _effect(call)) for call in calls]
        self._replies.append(json.dumps(effects, sort_keys=True, default=str))
        return max(self._laps(length) for length in range(1, LONGEST_CYCLE + 1))

    def _laps(self, length: int) -> int:
        laps, cycle = 1, self._replies[-length:]
        while self._replies[-(laps + 1) * length : -laps * length] == cycle:
            laps += 1
        return laps


class Errors:
    """Follows the errors of one conversation."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def came_twice(self, calls: list[CallStep]) -> bool:
        """Whether one reply's calls met an error for exactly the second time."""
        errors = {_error(call) for call in calls if not call.ok and not call.denied}
        self._seen.update(errors)
        return any(self._seen[error] == 2 for error in errors if error)


def error_line(call: CallStep) -> str:
    """The line that best says what went wrong with a call that failed."""
    log = call.effects.log.strip()[-2_000:]
    return str((_ERROR_LINE.findall(log) or [call.effects.error or log[-200:]])[-1])


def _effect(call: CallStep) -> str:
    """What a call brought, without the names and times that are new whenever it is made."""
    return (call.effects.log or call.evidence) if call.ok else _error(call)


def _error(call: CallStep) -> str:
    """Without the numbers and folders that differ from one run to the next."""
    return re.sub(r"/\S*/|\d+", "#", error_line(call))
