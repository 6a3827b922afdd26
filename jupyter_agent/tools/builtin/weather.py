"""The weather now, from Open-Meteo."""

import json
import os
import urllib.parse
from typing import Any, Literal

from jupyter_agent.errors import UserError
from jupyter_agent.tools.definition import builtin

GEOCODING = "https://geocoding-api.open-meteo.com"
FORECAST = "https://api.open-meteo.com"
# The WMO's codes for present weather, as far as Open-Meteo uses them.
CONDITIONS = {
    (0,): "clear",
    (1,): "mainly clear",
    (2,): "partly cloudy",
    (3,): "overcast",
    (45, 48): "fog",
    (51, 53, 55): "drizzle",
    (56, 57): "freezing drizzle",
    (61, 63, 65): "rain",
    (66, 67): "freezing rain",
    (71, 73, 75, 77): "snow",
    (80, 81, 82): "rain showers",
    (85, 86): "snow showers",
    (95,): "thunderstorm",
    (96, 99): "thunderstorm with hail",
}


@builtin(
    "network",
    replay="call",
    takes_values=True,
    evidence=("temperature", "humidity"),
    structural=["city", "place", "temperature", "unit", "condition", "humidity", "source"],
)
def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> dict[str, Any]:
    """Get the weather in a city now. Check `place`, since many cities share a name.

    Args:
        city: As in `Lisbon` or `Portland, Maine`.
    """
    try:
        place = _locate(city)
        now = _get(
            FORECAST,
            "/v1/forecast",
            latitude=place["latitude"],
            longitude=place["longitude"],
            current="temperature_2m,relative_humidity_2m,weather_code",
            temperature_unit=unit,
        )["current"]
        code = now["weather_code"]
        return {
            "city": city,
            "place": ", ".join(filter(None, map(place.get, ("name", "admin1", "country")))),
            "temperature": float(now["temperature_2m"]),
            "unit": unit,
            "condition": next((CONDITIONS[each] for each in CONDITIONS if code in each), "unknown"),
            "humidity": now["relative_humidity_2m"],
            "source": "Open-Meteo.com",
        }
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise _unavailable("its answer was not understood") from error


def _locate(city: str) -> Any:
    name, *regions = (part.strip().casefold() for part in city.split(","))
    # A name in Chinese is found only among the Chinese names.
    language = "zh" if any("\u4e00" <= character <= "\u9fff" for character in name) else "en"
    found = _get(GEOCODING, "/v1/search", name=name, count=20, language=language) if name else {}
    for place in found.get("results", []):
        known = {str(place.get(key)).casefold() for key in ("admin1", "country", "country_code")}
        if known.issuperset(filter(None, regions)):
            return place
    raise UserError(
        f"Open-Meteo knows no place called `{city}`.",
        hint="Check the spelling, and write a region or a country in full.",
    )


def _get(address: str, path: str, **query: object) -> Any:
    from http.client import HTTPException  # It is slow to import, and every call loads this module.
    from urllib.request import urlopen

    address = os.environ.get("OPEN_METEO_URL", "").rstrip("/") or address
    url = f"{address}{path}?{urllib.parse.urlencode(query)}"
    try:
        with urlopen(url, timeout=15) as response:
            return json.loads(response.read(2**20))
    except (OSError, HTTPException) as error:
        raise _unavailable(str(getattr(error, "reason", error))) from error


def _unavailable(why: str) -> UserError:
    return UserError(
        f"Open-Meteo gave no weather: {why}.", hint="Say that it is not available; do not guess."
    )
