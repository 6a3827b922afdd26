"""What one cell's text looks like. The patterns suit both Python's `re` and Arrow's RE2."""

import re
from typing import Literal

Kind = Literal["missing", "number", "date", "boolean", "text"]

# These mean "no value" in any column.
MISSING_ANYWHERE = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
# These mean it among numbers, dates and booleans, but may be real values in a column of text.
MISSING = frozenset(MISSING_ANYWHERE) | frozenset(
    "na Na n.a. N.A. n.a N/a #NA NAN -nan NaT Null None none nil missing Missing "  # noqa: SIM905
    "- -- --- – — . .. ... … ? : *** **** ***** $- £- €- "
    "#DIV/0! #VALUE! #REF! #NUM! #NAME? #NULL!".split()
)

# pandas writes dates in JSON this way. The pattern covers 1973 to 2096.
EPOCH_MILLISECONDS = r"[1-3]?\d{9}000"

# Laboratories write these where there was too little to measure.
UNDETECTED = re.compile(r"(?i)n\.?d\.?|bdl|blq|lo[dq]|[<>].*")

MONTH_NAMES = (
    "january januar janvier janv enero ene gennaio gen januari janeiro jänner",
    "february februar février févr febrero febbraio februari fevereiro fev",
    "march märz mär mrz mars marzo maart mrt março",
    "april avril avr abril abr aprile",
    "may mai mayo maggio mag mei maio",
    "june juni juin junio giugno giu junho",
    "july juli juillet juil julio luglio lug julho",
    "august août agosto ago augustus",
    "september sept septembre septiembre settembre set setembro",
    "october oktober okt octobre octubre ottobre ott outubro out",
    "november novembre noviembre novembro",
    "december dezember dez décembre déc diciembre dic dicembre dezembro",
)
MONTHS = {
    name: number
    for number, names in enumerate(MONTH_NAMES, 1)
    for name in (*names.split(), names[:3])
}

TOTAL = re.compile(
    r"(?i)[ *]*(?:(?:grand|sub)[- ]?)?(?:total[se]?|totaal|sum|summe|gesamt|insgesamt"
    r"|ensemble|summa|razem)\b|итого|всего|合计|总计|合計"
)

# Letters need a space, since EUR1 may be a code.
_CURRENCY_CODE = "(?:USD|EUR|GBP|CHF|SEK|NOK|DKK|PLN|CZK|kr|zł|Kč|Ft)"
CURRENCY = (
    r"(?:(?:US|R|A|C|NZ|HK)?\$|[£€¥₹₩₽₺₪฿]"
    f"|{_CURRENCY_CODE}[ \u00a0]|[ \u00a0]{_CURRENCY_CODE})"
)
# An accounting format shows zero as a dash beside the currency sign, padded with spaces.
LEDGER_DASH = f"{CURRENCY}[ \u00a0]*[-–—]+(?:\\?\\?)?|[-–—]+[ \u00a0]*{CURRENCY}"
GROUPING = " \u00a0\u202f\u2009'’"
FULL_WIDTH = "０１２３４５６７８９．，－＋％"
_FROM_FULL_WIDTH = str.maketrans(FULL_WIDTH, "0123456789.,-+%")
_DIGITS = rf"(?:\d+(?:[.,{GROUPING}]\d{{2,3}})*[.,{GROUPING}]\d{{3}}|\d+)"
_NUMBER = re.compile(
    rf"\(?[-+−–]?(?:{CURRENCY}\s*)?[-(]?(?:{_DIGITS}(?:[.,]\d*)?|[.,]\d+)(?:[eED][-+]?\d+)?"
    rf"(?:[ \u00a0]*(?:%|{CURRENCY}))?[-)]?|[-+]?(?i:inf|infinity)",
    re.ASCII,
)

_LEDGER_DASH = re.compile(LEDGER_DASH)
_IP_ADDRESS = re.compile(r"(?:(?:[01]?\d?\d|2[0-4]\d|25[0-5])\b\.?){4}")

_TIME = (
    r"(?:(?:[T:]|,? +| at )(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)? ?(?P<half>[ap]\.?m\.?)?"
    r" ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_MONTH = rf"(?P<month>{'|'.join(MONTHS)})\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DATES = tuple(
    re.compile(spelling + _TIME, re.IGNORECASE)
    for spelling in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d{1,2})[-/.月](?P<day>\d{1,2})日?",
        r"(?P<first>\d{1,2})(?P<mark>[-/]|\. ?)(?P<next>\d{1,2})(?P=mark)(?P<year>\d{4})",
        r"(?P<first>\d{1,2})(?P<mark>/)(?P<next>\d{1,2})/(?P<year>\d\d)",
        # With fewer digits, 1.2.10 is a version.
        r"(?P<first>\d\d)(?P<mark>[-.])(?P<next>\d\d)(?P=mark)(?P<year>\d\d)",
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_WEEKDAY}{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
    )
)
# C's `ctime` writes the year last.
_DATES += (re.compile(rf"{_WEEKDAY}{_MONTH} +{_DAY}{_TIME} (?P<year>\d{{4}})", re.IGNORECASE),)


def date_parts(text: str) -> dict[str, str] | None:
    """Return a date's named parts. `first` and `next` are day and month, in an unknown order."""
    for spelling in _DATES:
        if match := spelling.fullmatch(text):
            return match.groupdict("")
    return None


def kind_of(cell: str) -> Kind:
    text = cell.strip()
    if not text or text in MISSING:
        return "missing"
    if _NUMBER.fullmatch(text if text.isascii() else text.translate(_FROM_FULL_WIDTH)):
        return "text" if text.count(".") == 3 and _IP_ADDRESS.fullmatch(text) else "number"
    if _LEDGER_DASH.fullmatch(text):
        return "missing"
    if text.lower() in ("true", "false"):
        return "boolean"
    return "date" if 6 <= len(text) <= 50 and date_parts(text) else "text"


def filled(row: list[str]) -> list[str]:
    return [text for cell in row if (text := cell.strip())]
