"""Tell a file's format from its content, and open what is compressed."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from jupyter_agent.tables import limits
from jupyter_agent.tables.encoding import decode, open_text
from jupyter_agent.tables.results import TableError
from jupyter_agent.tables.syntax import detect_syntax

WORKBOOKS = ("xlsx", "xls", "xlsb", "ods")
PACKAGES = {"dta": "Stata", "sav": "SPSS", "por": "SPSS", "sas7bdat": "SAS", "xpt": "SAS"}
TABLE_FORMATS = ("csv", "tsv", "delimited", "jsonl", "parquet", "feather", *WORKBOOKS, *PACKAGES)

_HEAD_BYTES = 32 * 1024
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d(1AY|\x17rE)": "bzip2", rb"\xfd7zXZ": "xz"}
_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"PARE\x15": "parquet",
    b"ARROW1\0": "feather",
    b"FEA1\0": "feather",
    b"%PDF-": "pdf",
    b"\x89PNG": "png",
    b"\xff\xd8\xff": "jpeg",
    b"GIF89a": "gif",
    b"GIF87a": "gif",
    b"\x89HDF": "hdf5",
    b"SQLite format 3\0": "sqlite",
    b"<stata_dta>": "dta",
    b"$FL2@(#)": "sav",
    b"$FL3@(#)": "sav",
    bytes(12) + b"\xc2\xea\x81\x60": "sas7bdat",
    b"HEADER RECORD*******LIB": "xpt",
    b"BAM\x01": "bam",
    b"\x28\xb5\x2f\xfd": "zstd",
}
_ZIP_MEMBERS = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb"}
_TABLE_SUFFIXES = {name: name for name in TABLE_FORMATS} | {
    "tab": "tsv",
    "ndjson": "jsonl",
    "xlsm": "xlsx",
    "zsav": "sav",
    "pq": "parquet",
    "arrow": "feather",
}
# Text that may have commas on every line, and is still no table.
_OTHER_TEXT = frozenset(
    "py r rmd qmd md rst tex bib ipynb sh js ts css c h cpp java jl sql toml yaml yml "  # noqa: SIM905
    "ini cfg log html htm xml svg fasta fa fna faa fastq fq gb nwk pdb".split()
)
# Folders, and what a Mac or a spreadsheet program leaves beside the real files.
_NOT_DATA = re.compile(r"/$|(?:^|/)(?:\.[^/]|~\$|__MACOSX/)")
_DAMAGE = (EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_TABLE_IN_JSON = re.compile(r'\s*(\[\s*[\[{]|\{.*?"\s*:\s*\[\s*[\[{])', re.DOTALL)


@dataclass(frozen=True)
class Source:
    """A file's bytes, unpacked if they are compressed."""

    path: Path
    compression: str | None
    # Which file it is, within a zip archive.
    member: str = ""

    @classmethod
    def of(cls, path: Path) -> Source:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise TableError("it is a folder" if path.is_dir() else "it is not a regular file")
        with path.open("rb") as file:
            magic = file.read(8)
        found = (name for start, name in _COMPRESSIONS.items() if re.match(start, magic))
        return cls(path, next(found, None))

    @property
    def suffix(self) -> str:
        name = re.sub(r"\.(b?gz|bz2|xz)$", "", (self.member or self.path.name).lower())
        return Path(name).suffix.removeprefix(".")

    @property
    def is_named_as_table(self) -> bool:
        return self.suffix in _TABLE_SUFFIXES

    @property
    def catalog(self) -> Path | None:
        """The file beside a SAS table that has the labels of its values."""
        if self.path.suffix.lower() != ".sas7bdat":
            return None
        paths = (self.path.with_suffix(".sas7bcat"), self.path.with_name("formats.sas7bcat"))
        return next((path for path in paths if path.is_file() and not path.is_symlink()), None)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the bytes as a stream. Seeking is slow if they are compressed."""
        with self.path.open("rb") as file:
            if self.compression is None:
                yield file
                return
            unpack: Any = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
            try:
                if self.member:
                    with zipfile.ZipFile(file) as archive, archive.open(self.member) as member:
                        yield member
                else:
                    with unpack[self.compression](file) as unpacked:
                        yield unpacked
            except (OSError, *_DAMAGE) as error:
                raise TableError(f"its {self.compression} data is truncated or damaged") from error

    def seekable(self) -> IO[bytes]:
        return io.BytesIO(self.read()) if self.compression else self.path.open("rb")

    def read(self, size: int | None = None) -> bytes:
        """The first `size` bytes, or all of them."""
        with self.open() as file:
            if self.compression is None:
                return file.read(-1 if size is None else size)
            most, unpacked = limits.most_unpacked(self.path.stat().st_size), io.BytesIO()
            while piece := file.read(limits.MB if size is None else size - unpacked.tell()):
                unpacked.write(piece)
                if unpacked.tell() > most:
                    ratio = limits.MAX_PACKING_RATIO
                    raise TableError(f"it unpacks to over {ratio} times its size, the limit")
        return unpacked.getvalue()


@contextmanager
def open_archive(file: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except _DAMAGE as error:
        raise TableError("it is a truncated or damaged workbook or zip archive") from error


def tables_in_zip(source: Source) -> list[Source]:
    """Return the files of a zip archive that are tables. Archives within it are not opened."""
    if source.compression:
        return []
    with source.seekable() as file, open_archive(file) as archive:
        limits.check_archive(archive)
        names = [name for name in archive.namelist() if not _NOT_DATA.search(name)]
    members = [Source(source.path, "zip", name) for name in dict.fromkeys(names)]
    found = [each for each in members if each.suffix in (*_TABLE_SUFFIXES, "json", "txt", "dat")]
    if len(found) > limits.MAX_ARCHIVE_TABLES:
        raise TableError(f"it holds over {limits.MAX_ARCHIVE_TABLES:,} tables, the limit")
    if len(members) == 1 and members[0].suffix == "json":
        return members  # Only the whole file shows whether it holds a table.
    found = members if len(members) == 1 else found
    return [each for each in found if each.is_named_as_table or _identify_source(each)[1]]


def file_format(path: str | os.PathLike[str]) -> str:
    """A short name for any file's format, such as `csv`, `xlsx`, `png`, `text` or `folder`."""
    return _identify(Path(path))[0]


def is_table(path: str | os.PathLike[str]) -> bool:
    """Whether a file is a table or is named like one. Reading a broken one then explains why."""
    return _identify(Path(path))[1]


def _identify(path: Path) -> tuple[str, bool]:
    if path.is_dir():
        return "folder", False
    return _identify_source(Source(path, None))


def _identify_source(source: Source) -> tuple[str, bool]:
    claimed = _TABLE_SUFFIXES.get(source.suffix)
    try:
        source = source if source.member else Source.of(source.path)
        found = content_format(source)
        if found == "zip" and source.suffix == "zip":
            return found, bool(tables_in_zip(source))
        if found in ("empty", "binary", "zip", "ole"):
            return claimed or source.suffix or found, bool(claimed)
        if source.suffix in _OTHER_TEXT and found in ("text", "json", "jsonl", "html", "xml"):
            return source.suffix, False
        if found in ("text", "json"):
            text = _head_text(source.read(_HEAD_BYTES))
            if found == "json":
                return found, bool(claimed or _TABLE_IN_JSON.match(text))
            delimiter = detect_syntax(text, source.suffix).delimiter
            found = delimited_format(delimiter) if delimiter or claimed else "text"
    except (OSError, TableError):
        return claimed or source.suffix or "unknown", bool(claimed)
    return found, found in TABLE_FORMATS or bool(claimed)


def delimited_format(delimiter: str | None) -> str:
    return {None: "csv", ",": "csv", ";": "csv", "\t": "tsv"}.get(delimiter, "delimited")


def content_format(source: Source) -> str:
    """Return the format by content alone. Delimited text is just `text` here."""
    head = source.read(_HEAD_BYTES)
    for signature, name in _SIGNATURES.items():
        if head.startswith(signature):
            return name
    if head.startswith(b"DUCK", 8) and b"\0" in head[12:20]:  # after a checksum, before a version
        return "duckdb"
    if head.startswith(b"PK\x03\x04"):
        return _zip_format(source)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        # Word and others use this container too, as does an encrypted xlsx.
        return "xls" if source.suffix in ("xls", "csv", "tsv", "txt") else "ole"
    if head.startswith(b"\xff\xff\xff\xff") and source.suffix in ("arrow", "arrows", "feather"):
        return "feather"
    if re.match(rb"[\x68-\x73][\x01\x02]\x01\0", head):
        return "dta"  # Before Stata 13, a file starts with its version and its order of bytes.
    if source.suffix == "por" and b"SPSS PORT FILE" in head[:500]:
        return "por"
    if not open_text(io.BytesIO(head)):
        return "binary"
    text = _head_text(head).lstrip()
    if not text.strip(",; \t\r\n") and len(head) < _HEAD_BYTES:
        return "empty"
    tags = r"(?is)(<\?xml.*?\?>\s*)?<(!doctype html|html|head|body|table|meta|div|style)\b"
    # An export may print its title before any tag.
    titled = source.suffix == "xls" and re.match(r"[^\t,;<]*<", text)
    if re.match(tags, text) or (
        (titled or text[:1] == "<") and re.search(r"(?i)<t[dh][\s>]", text)
    ):
        return "html"
    mail_header = r"(?:[\w-]+:.*\n(?:[ \t].*\n)*){0,30}?"
    if re.match(rf"(?i){mail_header}content-type:\s*(multipart/|text/html)", text):
        return "mhtml"
    if text.startswith("<?xml"):
        return "xml"
    text = re.sub(r"(?m)^(?:#|//|```).*\s*", "", text)
    if re.match(r"\{.*\}[ \t\r]*(\n\s*\{|\s*\Z)|\[.*\][ \t\r]*\n\s*\[", text) and (
        "\n" in text.rstrip() or source.suffix != "json"
    ):
        return "jsonl" if re.match(r'\{\s*["}]|\[\s*["\d\[{-]', text) else "text"
    if re.match(r'\{\s*["}]|\[\s*[\[{\]]', text) or (source.suffix == "json" and text[:1] == "["):
        return "jsonl" if _TABLE_SUFFIXES.get(source.suffix) == "jsonl" else "json"
    return "text"


def _head_text(head: bytes) -> str:
    return decode(head, None, complete=len(head) < _HEAD_BYTES).data.decode()


def _zip_format(source: Source) -> str:
    with source.seekable() as file, open_archive(file) as archive:
        names = {name.lower().replace("\\", "/") for name in archive.namelist()}
        if "mimetype" in archive.namelist():
            with archive.open("mimetype") as stated:
                return "ods" if b"opendocument.spreadsheet" in stated.read(100) else "zip"
    return next((name for member, name in _ZIP_MEMBERS.items() if member in names), "zip")
