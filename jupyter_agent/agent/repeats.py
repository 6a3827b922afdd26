"""Noticing that the model is going round in a circle, or has met an error before."""

from __future__ import annotations

import json
import re
from collections import Counter

from jupyter_agent.agent.turn import CallStep

LONGEST_CYCLE = 3
_ERROR_LINE = re.compile(r"^.*(?:error|exception|not found|no such).*$", re.I | re.M)


class Cycles:
    """Detects a turn that repeats the same calls with the same results."""

    def __init__(self) -> None:
        self._replies: list[str] = []

    def count(self, calls: list[CallStep]) -> int:
        """Add one reply's calls, and return how many times the latest cycle has occurred."""
        if any(call.effects.left_going or call.effects.in_progress for call in calls):
            self._replies.clear()  # Waiting for a long run is progress.
            return 0
        effects = [(call.tool, call.arguments, _effect(call)) for call in calls]
        self._replies.append(json.dumps(effects, sort_keys=True, default=str))
        return max(self._repetitions(length) for length in range(1, LONGEST_CYCLE + 1))

    def _repetitions(self, length: int) -> int:
        count, cycle = 1, self._replies[-length:]
        while self._replies[-(count + 1) * length : -count * length] == cycle:
            count += 1
        return count


class Errors:
    """Counts the errors of one conversation."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def came_twice(self, calls: list[CallStep]) -> bool:
        """Whether one reply's calls met an error for exactly the second time."""
        errors = {_error(call) for call in calls if not call.ok and not call.denied}
        self._seen.update(errors)
        return any(self._seen[error] == 2 for error in errors if error)


def error_line(call: CallStep) -> str:
    """Return the line that best says why a call failed."""
    log = call.effects.log.strip()[-2_000:]
    return str((_ERROR_LINE.findall(log) or [call.effects.error or log[-200:]])[-1])


def _effect(call: CallStep) -> str:
    """Return a call's result without the names and times that differ on every call."""
    return (call.effects.log or call.evidence) if call.ok else _error(call)


def _error(call: CallStep) -> str:
    """Return a call's error without the numbers and folders that differ from run to run."""
    return re.sub(r"/\S*/|\d+", "#", error_line(call))
