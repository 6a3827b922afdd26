"""Whether a difference is more than chance, so that a small table raises no false alarm."""

import math

from jupyter_agent.checks.table import Size


def share_rose(then: int, of_then: int, now: int, of_now: int) -> bool:
    """Whether `now` in `of_now` rows is surely a larger share than `then` in `of_then`."""
    pooled = (then + now) / (of_then + of_now)
    error = math.sqrt(pooled * (1 - pooled) * (1 / of_then + 1 / of_now))
    return now / of_now - then / of_then > (3.5 if then else 2.5) * error


def would_recur(rows: int, of_then: int, of_now: int) -> bool:
    """Return whether a label with this many rows would surely recur (Fisher's exact test)."""

    def ways(among: int) -> float:
        return math.lgamma(among + 1) - math.lgamma(among - rows + 1)

    return ways(of_then) - ways(of_then + of_now) < math.log(0.003)


def exceeds(count: int, expected: float) -> bool:
    """Whether a count of rare events is surely above what was expected (Chernoff's bound)."""
    if count <= expected or not expected:
        return count > expected
    return count * math.log(count / expected) - count + expected > 5.5


def size_moved(typical: float, count: int, now: Size, spread: float) -> bool:
    """Return whether `now` surely differs in size from `count` numbers with this typical size."""
    error = max(now.spread, spread, 0.15) * math.sqrt(1 / count + 1 / now.count)
    return abs(now.log - math.log10(typical)) > 4 * error
