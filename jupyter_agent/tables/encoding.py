"""Find a text's encoding, and turn it into UTF-8."""

import codecs
import io
import re
import unicodedata
from dataclasses import dataclass
from typing import IO

from jupyter_agent.tables.results import Notice, TableError

_START_BYTES = 32 * 1024
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# The letters that each single-byte encoding is used for. The first wins a tie.
_WESTERN = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýßœðþšž"
_ALPHABETS = {
    "cp1252": _WESTERN,
    "cp1250": "áäąćčďéęěëíĺľłńňóôöőŕřśšşťţúůüűýźżžăâî",
    "mac-roman": _WESTERN,
    "cp850": _WESTERN,
}
_SYMBOLS = "\u00a0£€¥°±²³µ·×÷§©®™«»‘’“”„–—…•½¼¾ºª¿¡‰´"
# The two-byte codes of each encoding's everyday characters.
_EVERYDAY = {
    "gb18030": rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]",
    "cp932": rb"[\x81-\x83\x88-\x98].",
    "big5": rb"[\xa1\xa4-\xc6].",
}
_COMMON_HANGUL = frozenset(
    "이다의는에을를가고지한하로기서사도시자리수대인나어정부구일아전상동주원성제적명국장경울산"
)


@dataclass(frozen=True)
class Decoded:
    data: bytes
    encoding: str
    warning: Notice | None = None


def open_text(file: IO[bytes]) -> IO[str] | None:
    """Open a file as text in the encoding that its start shows. Return None if it is binary."""
    start = file.read(_START_BYTES)
    file.seek(0)
    if not (name := _unicode_encoding(start)):
        unpadded = start.rstrip(b"\0") or start
        controls = len(re.findall(rb"[\0\x02-\x08\x0e-\x19]", unpadded))
        # A text may have this many stray control characters.
        strays = len(unpadded) // 100 or len(unpadded) >= 10
        if controls > strays or start.startswith(b"%PDF-"):
            return None
        name = decode(start, None, complete=False).encoding
    return io.TextIOWrapper(file, name, errors="replace")


def decode(data: bytes, encoding: str | None, *, complete: bool) -> Decoded:
    """Convert to UTF-8 with no byte-order mark. Unless `complete`, it may end mid-character."""
    name = encoding or _unicode_encoding(data[:4096])
    if name and (encoding or name != "utf-8-sig"):
        try:
            text = codecs.getincrementaldecoder(name)().decode(data, complete)
        except UnicodeError as error:
            cause = "it is not" if encoding else "it is truncated or damaged, and so not"
            raise TableError(f"{cause} valid {name}; give another `encoding`") from error
        return Decoded(text.lstrip("\ufeff").encode(errors="replace"), name)
    while data.startswith(codecs.BOM_UTF8):
        data = data.removeprefix(codecs.BOM_UTF8)
    valid = _valid_utf8_length(data)
    if valid == len(data):
        return Decoded(data, name or "utf-8")
    if _decodes(data[valid:], "utf-8") == "":
        if not complete:
            return Decoded(data[:valid], name or "utf-8")
        if not data[:valid].isascii():
            raise TableError("it is truncated: it ends in the middle of a character")
    return _decode_legacy(data, complete)


def _unicode_encoding(head: bytes) -> str | None:
    for mark, name in _BOMS.items():
        if head.startswith(mark):
            return name
    # Without a mark, UTF-16 shows in the zero half of each delimiter, digit and line break.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) // 10, 1) and min(even, odd) * 10 <= max(even, odd):
        name = "utf-16-le" if odd > even else "utf-16-be"
        text = _decodes(head, name)
        if text and "\n" in text.replace("\r", "\n") and not re.search("[\0-\x08]", text):
            return name
    return None


def _valid_utf8_length(data: bytes) -> int:
    if data.isascii():
        return len(data)
    position = 0
    try:
        while used := codecs.utf_8_decode(data[position : position + 2**20])[1]:
            position += used
    except UnicodeDecodeError as error:
        position += error.start
    return position


def _decodes(data: bytes, name: str) -> str | None:
    try:
        return codecs.getincrementaldecoder(name)().decode(data)
    except UnicodeDecodeError:
        return None


def _decode_legacy(data: bytes, complete: bool) -> Decoded:
    lines = (line for line in data.splitlines() if not line.isascii())
    evidence = [line[:2000] for line, _ in zip(lines, range(500), strict=False)]
    in_utf8 = sum(bool(_decodes(line + b"\n", "utf-8")) for line in evidence)
    if in_utf8 * 3 > len(evidence):
        text = data.decode(errors="surrogateescape")
        text = re.sub("[\udc80-\udcff]+", lambda found: _windows_text(found[0]), text)
        wording = "The file is UTF-8 with some bytes that are not; those were read as cp1252."
        return Decoded(text.encode(), "utf-8", Notice.of(wording))
    scores = _encoding_scores(evidence)
    for name in sorted(scores, key=lambda name: -scores[name]):
        try:
            text = codecs.getincrementaldecoder(name)().decode(data, complete)
            break
        except UnicodeDecodeError:
            continue
    else:
        name, text = "cp1252", _windows_text(data.decode("ascii", "surrogateescape"))
    wording = f"The file is not UTF-8, and was read as {name}. If letters look wrong, "
    others = [other for other in sorted(scores, key=lambda n: -scores[n]) if other != name][:2]
    notice = Notice.of(wording + "give `encoding`.", encoding=[*others, name])
    return Decoded(text.encode(), name, notice)


def _windows_text(escaped: str) -> str:
    return escaped.encode(errors="surrogateescape").decode("cp1252", "replace")


def _encoding_scores(lines: list[bytes]) -> dict[str, float]:
    """Score each likely encoding by the share of non-ASCII characters that make sense in it.

    A library should do this, but chardet, charset-normalizer, cchardet and chardetng each misread
    files that read right here, such as Windows-1252 with only £ or ° in it. Add no encodings:
    `encoding` is there for the rest.
    """
    scores = {}
    for rank, name in enumerate([*_ALPHABETS, "cp1251", *_EVERYDAY, "cp949"]):
        decoded = [_decodes(line, name) for line in lines]
        if None in decoded:
            continue
        text = "\n".join(["", *filter(None, decoded), ""])
        verdicts = [
            _makes_sense(name, *text[found.start() - 1 : found.end() + 1])
            for found, _ in zip(re.finditer(r"[^\0-\x7f]", text), range(2000), strict=False)
        ]
        score = sum(verdicts) / max(len(verdicts), 1)
        if name == "cp949":
            # Hangul shares its codes with everyday Chinese, so only frequency tells them apart.
            common = sum(character in _COMMON_HANGUL for character in text)
            score *= 1.1 if common > max(0.25 * len(verdicts), 2) else 0.5
        scores[name] = score + (0.1 if name == "cp1252" else -rank / 1000)
    return {name: score for name, score in scores.items() if score > 0.4}


def _makes_sense(encoding: str, before: str, character: str, after: str) -> float:
    beside_latin = any(other.isascii() and other.isalpha() for other in (before, after))
    if encoding == "cp949":
        return "가" <= character <= "힣"
    if encoding in _EVERYDAY:
        everyday = re.fullmatch(_EVERYDAY[encoding], character.encode(encoding), re.DOTALL)
        return (0.6 if beside_latin else 1) if everyday else 0
    if character in _SYMBOLS:
        in_word = before.isalpha() and (after.isalpha() or character in "³¿¡«£¥¾")
        crowded = not before.isascii() and not after.isascii()
        return character in "’´\u00a0–—" or not (in_word or crowded)
    if character.isupper() and before.islower():
        return 0
    if encoding == "cp1251":
        return unicodedata.name(character, "").startswith("CYRILLIC") and not beside_latin
    alone = before.isascii() and after.isascii()
    return character.lower() in _ALPHABETS[encoding] and (beside_latin or alone)
