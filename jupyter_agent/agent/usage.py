"""Tokens, and what they cost."""

from __future__ import annotations

from pydantic import BaseModel


class Usage(BaseModel, frozen=True):
    """What some requests used. `input_tokens` leaves out those read from or written to cache."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = 0.0
    """In dollars, at list prices; None if the price of a model is unknown."""

    @property
    def total_input_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def cache_share(self) -> float:
        return self.cache_read_tokens / (self.total_input_tokens or 1)

    def __add__(self, other: Usage) -> Usage:
        counts = {name: count + getattr(other, name) for name, count in self if name != "cost"}
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Usage(**counts, cost=cost)

    def __str__(self) -> str:
        """The footer: `12.3k tokens in (81% cached) · 420 out · $0.012`."""
        cached = f" ({self.cache_share:.0%} cached)" if self.cache_read_tokens else ""
        parts = [
            f"{_short(self.total_input_tokens)} tokens in{cached}",
            f"{_short(self.output_tokens)} out",
        ]
        if self.cost is not None:
            parts.append(f"${self.cost:.3f}" if self.cost < 0.1 else f"${self.cost:.2f}")
        return " · ".join(parts)


def _short(count: int) -> str:
    if count >= 1_000_000:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1e3:.1f}k" if count >= 1_000 else str(count)
