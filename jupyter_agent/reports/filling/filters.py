"""How a value is written out."""

import math
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal

from jinja2 import TemplateRuntimeError

# Halves go up, as in a spreadsheet. The precision holds any float with its decimals.
_ROUNDING = Context(prec=1500, rounding=ROUND_HALF_UP)


def number(value: object, digits: int | None = None) -> str:
    """Write a number with thousands separators.

    Without `digits`, it keeps only the decimals that three significant figures need.
    """
    return _rounded(_decimal(value), digits)


def percent(value: object, digits: int | None = None) -> str:
    """Write a fraction as a percentage: 0.125 is 12.5%."""
    return f"{_rounded(_decimal(value).scaleb(2, _ROUNDING), digits)}%"


def date(value: object, format: str = "%-d %B %Y") -> str:
    """Format an ISO date, time or month (2025-03) with the codes of `strftime`."""
    text = str(value)
    try:
        moment = datetime.fromisoformat(f"{text}-01" if len(text) == len("2025-03") else text)
    except ValueError:
        raise TemplateRuntimeError("`date` takes a date such as 2025-03-14") from None
    return moment.strftime(format)


def as_float(value: str | float, default: object = None) -> float:
    """Convert strictly. Jinja's own `float` and `int` turn a text such as "n/a" into 0."""
    return float(value)


def as_int(value: str | float, default: object = None) -> int:
    return int(value if isinstance(value, int) else float(value))


def written(value: object) -> str:
    """Write any value on one line, without the noise in a float's last digits."""
    if isinstance(value, dict):
        return ", ".join(f"{written(key)}: {written(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(written, value))
    if isinstance(value, float):
        return repr(float(f"{_decimal(value):.15g}"))
    text = str(value)  # A missing value raises its own error here.
    if not isinstance(value, str | int):
        raise TemplateRuntimeError("it is not a value")
    return " ".join(text.splitlines())


def _decimal(value: object) -> Decimal:
    if not isinstance(value, int | float) or isinstance(value, bool):
        str(value)  # A missing value raises its own error here.
        raise TemplateRuntimeError("a number is needed")
    if isinstance(value, float) and not math.isfinite(value):
        raise TemplateRuntimeError("the result is NaN or infinite")
    return Decimal(repr(value))


def _rounded(value: Decimal, digits: int | None) -> str:
    places = max(0, 2 - value.adjusted()) if digits is None else digits
    value = value.quantize(Decimal(1).scaleb(-places), context=_ROUNDING)
    if digits is None:
        value = value.normalize(_ROUNDING)
    return f"{value:z,f}"
