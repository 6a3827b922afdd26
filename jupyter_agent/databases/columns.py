"""Giving each column of a result a type that holds all its values exactly.

That type is known only after the last row: SQLite has no types, and a decimal has any number of
digits. So each part is first kept in a plain form, and converted once all have been seen.
"""

import datetime
import decimal
import json
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
# This type stands for any decimal until the digits have been counted.
DECIMAL = pa.decimal128(38, 0)

_UTC = pa.timestamp("us", "UTC")
# For each type that a database may state, these are the types to try parsing its text as. The first
# that fits every value is used.
_CANDIDATE_TYPES = {
    pa.date32(): [pa.date32(), pa.timestamp("us"), _UTC],
    pa.timestamp("us"): [pa.timestamp("us"), _UTC],
    pa.timestamp("ns"): [pa.timestamp("ns")],
    _UTC: [_UTC],
    pa.time64("us"): [pa.time64("us")],
    pa.duration("us"): [pa.duration("us")],
}
# This leaves out intervals with months or years, which have no fixed length.
_INTERVAL = re.compile(r"(?:(-?\d+) days? ?)?(?:([-+]?)(\d+):(\d\d):(\d\d)(?:\.(\d{1,6}))?)?")
_MAX_DIGITS = 76


class ExactColumn:
    """Collects one column's values part by part, and works out a type that fits them all."""

    def __init__(self, stated: pa.DataType | None) -> None:
        self._stated = stated
        self._is_decimal = stated == DECIMAL
        self._candidates = _CANDIDATE_TYPES.get(stated, [])
        self._seen: set[pa.DataType] = set()
        self._whole_digits = self._fraction_digits = 0
        self._fits_int64 = self._fits_float = True
        self._mixed = False
        self.has_gaps = False

    def add(self, values: Sequence[Any] | pa.Array) -> pa.Array:
        """Take note of some more values, and return them in the form in which to keep them."""
        part = values if isinstance(values, pa.Array) else self._from_python(values)
        self.has_gaps |= part.null_count > 0
        if part.null_count == len(part):
            return pa.nulls(len(part))
        part = part.cast(_widened(part.type))
        self._seen.add(part.type)
        if part.type == pa.int64():
            self._fits_float &= _fits(part, pa.float64())
        if self._is_decimal and part.type == TEXT:
            self._count_digits(part)
        elif part.type == TEXT:
            # Drop the candidate types that this part does not fit.
            self._candidates = [kind for kind in self._candidates if _fits(part, kind)]
        return part

    @property
    def type(self) -> pa.DataType:
        seen = self._seen
        if not seen:
            return _widened(self._stated or TEXT)
        if self._is_decimal and seen <= {TEXT, pa.int64()}:
            return self._decimal_type()
        if seen == {TEXT}:
            return self._candidates[0] if self._candidates and not self._mixed else TEXT
        if seen <= {pa.int64(), pa.float64()} and pa.float64() in (*seen, self._stated):
            return pa.float64() if self._fits_float else TEXT if len(seen) > 1 else pa.int64()
        return next(iter(seen)) if len(seen) == 1 else TEXT

    @property
    def fell_back_to_text(self) -> bool:
        expected = self._is_decimal or self._stated in _CANDIDATE_TYPES
        return self.type == TEXT and (expected or self._mixed or bool(self._seen - {TEXT}))

    def convert(self, part: pa.Array) -> pa.Array:
        """Convert a part that `add` returned to the column's final type."""
        kind = self.type
        if kind == TEXT and part.type not in (TEXT, pa.null()):
            return _texts(part.to_pylist())
        return _cast(part, kind)

    def _from_python(self, values: Sequence[Any]) -> pa.Array:
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {str}:
            return pa.array(values, TEXT)
        if decimal.Decimal in kinds and kinds <= {decimal.Decimal, int}:
            self._is_decimal = True
            return _texts(values)
        if kinds == {datetime.datetime}:
            zones = {value.tzinfo is None for value in values if value is not None}
            if len(zones) == 1:
                return pa.array(values, pa.timestamp("us") if True in zones else _UTC)
        elif kinds == {datetime.time} and any(value and value.tzinfo for value in values):
            return _texts(values)
        elif kinds <= {bytes, bytearray, memoryview}:
            return pa.array([v if v is None else bytes(v) for v in values], pa.large_binary())
        elif kinds <= {int, float} or kinds in (
            *({bool}, {datetime.date}, {datetime.time}, {datetime.timedelta}),
        ):
            try:
                return pa.array(values)
            except (OverflowError, pa.ArrowInvalid):  # It has more digits than 64 bits hold.
                if kinds == {int}:
                    self._is_decimal = True
                    return _texts(values)
        elif len(kinds) == 1:
            return _texts(values)
        self._mixed = True
        return _texts(values)

    def _count_digits(self, part: pa.Array) -> None:
        if not pc.all(pc.match_substring_regex(part, r"^-?\d+(\.\d+)?$")).as_py():
            self._mixed = True  # It has NaN or infinity.
            return
        length, point = pc.binary_length(part), pc.find_substring(part, ".")
        whole = pc.if_else(pc.less(point, 0), length, point)
        signs = pc.starts_with(part, "-").cast(whole.type)
        self._whole_digits = max(self._whole_digits, pc.max(pc.subtract(whole, signs)).as_py())
        fraction = pc.max(pc.subtract(length, whole)).as_py() - 1
        self._fraction_digits = max(self._fraction_digits, fraction)
        self._fits_int64 = self._fits_int64 and fraction < 0 and _fits(part, pa.int64())

    def _decimal_type(self) -> pa.DataType:
        """Return the type of a decimal column.

        Whole numbers become integers, because most databases give a sum of integers as a decimal.
        """
        whole = max(self._whole_digits, 19 if pa.int64() in self._seen else 0)
        digits = whole + self._fraction_digits
        if self._mixed or digits > _MAX_DIGITS:
            return TEXT
        if self._fits_int64:
            return pa.int64()
        if digits <= DECIMAL.precision:
            return pa.decimal128(DECIMAL.precision, self._fraction_digits)
        return pa.decimal256(_MAX_DIGITS, self._fraction_digits)


def _widened(kind: pa.DataType) -> pa.DataType:
    """Return the widest type of this kind, because small integers overflow silently in pandas."""
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return pa.int64()
    return {pa.string(): TEXT, pa.binary(): pa.large_binary()}.get(kind, kind)


def _fits(part: pa.Array, kind: pa.DataType) -> bool:
    try:
        _cast(part, kind)
    except (pa.ArrowInvalid, OverflowError, ValueError):
        return False
    return True


def _cast(part: pa.Array, kind: pa.DataType) -> pa.Array:
    if part.type == pa.null():
        return pa.nulls(len(part), kind)
    if part.type == TEXT and pa.types.is_duration(kind):
        return pa.array([text and _duration(text) for text in part.to_pylist()], kind)
    if part.type == TEXT and pa.types.is_time(kind):
        return pa.array([text and _time(text) for text in part.to_pylist()], kind)
    return part.cast(kind)


def _time(text: str) -> datetime.time:
    if text.startswith("24"):  # Python 3.14 would read the day's end as its start.
        raise ValueError(text)
    return datetime.time.fromisoformat(text)


def _duration(text: str) -> datetime.timedelta:
    if not (match := _INTERVAL.fullmatch(text)):
        raise ValueError(text)
    days, sign, *clock, fraction = match.groups("")
    hours, minutes, seconds = (int(each or 0) for each in clock)
    rest = datetime.timedelta(0, seconds, int(fraction.ljust(6, "0")), 0, minutes, hours)
    return datetime.timedelta(int(days or 0)) + (-rest if sign == "-" else rest)


def _texts(values: Sequence[Any]) -> pa.Array:
    return pa.array([None if value is None else _text(value) for value in values], TEXT)


def _text(value: Any) -> str:
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_text)
    return str(value)
