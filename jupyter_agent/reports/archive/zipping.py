"""Writing the zip file, and hashing each entry as it is written."""

import hashlib
import time
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO

from jupyter_agent.errors import UserError
from jupyter_agent.reports.archive.manifest import SUMS_FILE, Entry, name_problem

PIECE = 2**20
COMPRESSED = (
    ".gz",
    ".bz2",
    ".xz",
    ".zst",
    ".zip",
    ".bam",
    ".cram",
    ".parquet",
    ".xlsx",
    ".png",
    ".jpg",
    ".jpeg",
)


class Zipper:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.written: dict[str, Entry] = {}

    def add(self, name: str, content: str | bytes) -> None:
        data = content.encode(errors="replace") if isinstance(content, str) else content
        self.stream(name, [data], len(data))

    def stream(self, name: str, content: Iterable[bytes], size: int) -> Entry:
        check_name(name)
        info = zipfile.ZipInfo(name, time.localtime()[:6])
        info.external_attr, info.file_size = 0o100644 << 16, size
        if not name.lower().endswith(COMPRESSED):
            info.compress_type = zipfile.ZIP_DEFLATED
        sha256 = hashlib.sha256()
        with self._archive.open(info, "w") as file:
            for piece in content:
                sha256.update(piece)
                file.write(piece)
        self.written[name] = Entry(sha256=sha256.hexdigest(), size=info.file_size)
        return self.written[name]

    def seal(self) -> str:
        """List every hash, and return the hash of that list: the archive's fingerprint."""
        self.add(
            SUMS_FILE, "".join(f"{e.sha256}  {name}\n" for name, e in sorted(self.written.items()))
        )
        return self.written[SUMS_FILE].sha256


def check_name(name: str) -> str:
    if problem := name_problem(name):
        raise UserError(f"{name!a} {problem}.", hint="Rename it, and run what uses it again.")
    return name


def pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(PIECE), b"")
