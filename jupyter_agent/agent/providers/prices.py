"""Prices and windows, from the copy of its lists that `genai-prices` ships. Nothing is fetched."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from jupyter_agent.agent.providers.vendors import VENDORS
from jupyter_agent.agent.usage import Usage
from jupyter_agent.project.settings import Settings

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

DEFAULT_WINDOW = 200_000
OLLAMA_WINDOW = 32_768
# Models that are newer than the lists, each with one that has the same prices and window.
_LISTED_AS = {"claude-opus-5-6": "claude-opus-5-5", "claude-sonnet-5-6": "claude-sonnet-5-5"}


def context_window(settings: Settings) -> int:
    if settings.context_window:
        return settings.context_window
    if settings.provider == "ollama":
        return OLLAMA_WINDOW
    listed = _look_up(settings, settings.model, Usage())
    return (listed and listed.model.context_window) or DEFAULT_WINDOW


def priced(usage: Usage, settings: Settings, answered_as: str) -> Usage:
    """Return one request's usage with its cost, which is None if the price is unknown."""
    cost = None
    if own := settings.prices:
        cache_read = own.input if own.cache_read is None else own.cache_read
        cost = (
            (usage.input_tokens + usage.cache_write_tokens) * own.input
            + usage.cache_read_tokens * cache_read
            + usage.output_tokens * own.output
        ) / 1e6
    else:
        # A local server answers to any name, so the name that it gives counts. Bedrock's prices
        # differ by the region in the name that was asked for, which its reply leaves out.
        names = [settings.model, answered_as] if settings.provider == "bedrock" else [answered_as]
        if listed := next(filter(None, (_look_up(settings, name, usage) for name in names)), None):
            cost = float(listed.total_price)
    return usage.model_copy(update={"cost": cost})


def why_unpriced(usage: Usage, settings: Settings) -> str:
    """Return a warning if a reply could not be counted toward `max_cost`, or else ""."""
    if usage.cost is None:
        return (
            f"{settings.model} has no known price, so `max_cost` does not apply. "
            "To give it one, set `prices` in your own settings."
        )
    if not usage.total_input_tokens:
        return "The model's server counts no tokens, so `max_cost` does not apply."
    return ""


def _look_up(settings: Settings, model: str, usage: Usage) -> PriceCalculation | None:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.total_input_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    older = (model.replace(new, old) for new, old in _LISTED_AS.items() if new in model)
    for name in (model, *older):
        for price_list in _price_lists(settings):
            with suppress(LookupError):
                return genai_prices.calc_price(counts, name, provider_id=price_list)
    return None


def _price_lists(settings: Settings) -> Iterator[str]:
    from genai_prices.data_snapshot import get_snapshot

    if settings.provider == "ollama":  # A local model is free, whatever others charge to host it.
        return
    with suppress(LookupError):
        yield get_snapshot().find_provider(None, None, settings.base_url).id
    if own := VENDORS[settings.provider].price_list:
        yield own
    yield from ("anthropic", "openai", "google")  # A gateway passes their models on.
