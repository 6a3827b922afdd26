"""Opening someone else's archive, and checking its hashes. Neither writes anything."""

import hashlib
import json
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.settings import SETTINGS_FILE
from jupyter_agent.reports.archive.manifest import (
    CRATE_FILE,
    MANIFEST_FILE,
    SUMS_FILE,
    Manifest,
    name_problem,
)
from jupyter_agent.reports.archive.zipping import pieces
from jupyter_agent.wording import size

LARGEST = 10 * 10**9
MOST_ENTRIES = 500_000
LARGEST_IN_MEMORY = 128 * 10**6
# What zipfile raises for a damaged file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError)


class Damaged(UserError):
    """An entry that cannot be unpacked."""


@contextmanager
def open_archive(path: Path, limit: int = LARGEST) -> Iterator["Archive"]:
    """Open an archive. Refuse one that is unsafe to unpack, or unpacks to over `limit` bytes."""
    try:
        file = zipfile.ZipFile(path)
    except _DAMAGE as error:
        raise UserError(f"{path} is not a zip file, or is damaged: {error}.") from error
    with file:
        yield Archive(path, file, limit)


class Archive:
    def __init__(self, path: Path, file: zipfile.ZipFile, limit: int) -> None:
        self.path, self._file = path, file
        self.sizes: dict[str, int] = {}
        listed = file.infolist()
        if len(listed) > MOST_ENTRIES:
            raise self._refused(f"it has over {MOST_ENTRIES:,} entries")
        for info in listed:
            name = info.orig_filename.removesuffix("/")
            problem = _problem(info, name) or ("is there twice" if name in self.sizes else "")
            if problem:
                raise self._refused(f"its entry {name[:200]!a} {problem}")
            if not info.orig_filename.endswith("/"):
                self.sizes[name] = info.file_size
        for name in self.sizes:
            above = (name[: slash.start()] for slash in re.finditer("/", name))
            if both := next((each for each in above if each in self.sizes), None):
                raise self._refused(f"its entry {both!a} is both a file and a folder")
        # zipfile never gives more of an entry than the size that it states.
        if (total := sum(self.sizes.values())) > limit:
            why = f"it unpacks to {size(total)}, and the limit is {size(limit)}"
            raise self._refused(why, "If you expect that, raise --max-size.")
        if SUMS_FILE not in self.sizes:
            raise UserError(f"{path} is not an archive of jupyter-agent: it has no {SUMS_FILE}.")

    @cached_property
    def manifest(self) -> Manifest:
        try:
            return storage.parse(
                self.read(MANIFEST_FILE), Manifest, f"The archive's {MANIFEST_FILE}"
            )
        except RecursionError as error:
            raise self._refused(f"its {MANIFEST_FILE} is nested too deeply") from error

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.read(SUMS_FILE)).hexdigest()

    def problems(self) -> list[str]:
        """List each file that is changed, missing or not listed."""
        sums: dict[str, str] = {}
        for number, line in enumerate(self.read(SUMS_FILE).split(b"\n"), 1):
            match = re.fullmatch(rb"([0-9a-f]{64})  (.+)", line)
            if match and (name := match[2].decode(errors="replace")) not in sums:
                sums[name] = match[1].decode()
            elif line:
                return [f"changed: {SUMS_FILE}, on line {number}"]
        listed = dict.fromkeys([*sums, MANIFEST_FILE, CRATE_FILE])
        found = [f"missing: {name}" for name in listed if name not in self.sizes]
        for name in self.sizes:
            if name in sums and self._hash(name) != sums[name]:
                found.append(f"changed: {name}")
            elif name not in sums and name != SUMS_FILE:
                found.append(f"not listed: {name}")
        return found or list(self._disagreements(sums))

    def read(self, name: str) -> bytes:
        if self.sizes[name] > LARGEST_IN_MEMORY:
            raise self._refused(f"its {name} is over {size(LARGEST_IN_MEMORY)}")
        return b"".join(self.pieces(name))

    def pieces(self, name: str) -> Iterator[bytes]:
        try:
            with self._file.open(name) as file:
                yield from pieces(file)
        except (*_DAMAGE, KeyError) as error:
            raise Damaged(f"The archive's {name} is damaged: {error}.") from error

    def _hash(self, name: str) -> str:
        sha256 = hashlib.sha256()
        try:
            for piece in self.pieces(name):
                sha256.update(piece)
        except Damaged:
            return ""
        return sha256.hexdigest()

    def _disagreements(self, sums: dict[str, str]) -> Iterator[str]:
        """Check the hashes in the manifest and the crate too, since other programs rely on them."""
        manifest = self.manifest
        stated = [
            (path, e.sha256, MANIFEST_FILE) for path, e in manifest.files.items() if e.included
        ]
        try:
            files = [e for e in json.loads(self.read(CRATE_FILE))["@graph"] if "sha256" in e]
            in_crate = {
                unquote(e["@id"]): e["sha256"] for e in files if not e["@id"].startswith("#")
            }
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            yield f"not an RO-Crate's metadata: {CRATE_FILE}"
            return
        stated += ((path, sha256, CRATE_FILE) for path, sha256 in in_crate.items())
        wrong = {path: where for path, sha256, where in stated if sums.get(path) != sha256}
        for path, where in wrong.items():
            yield f"{'changed' if path in sums else 'missing'}: {path}, according to {where}"
        yield from (
            f"not listed: {e}, in {CRATE_FILE}"
            for e in sums
            if e not in in_crate and e != CRATE_FILE
        )
        code = (
            f"{folder}/{name}" for folder, each in manifest.scripts.items() for name in each.files
        )
        yield from (f"missing: {path}" for path in code if path not in sums and path not in wrong)

    def _refused(self, why: str, hint: str = "") -> UserError:
        return UserError(f"{self.path} was refused: {why}.", hint=hint)


def _problem(info: zipfile.ZipInfo, name: str) -> str:
    if problem := name_problem(name):
        return problem
    if stat.S_IFMT(info.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        return "is a link, or another special file"
    if name.casefold().partition("/")[0] in (SETTINGS_FILE, ".jupyter-agent"):
        return "would bring settings or approvals of its own"
    if info.flag_bits & 1:
        return "is encrypted"
    # zipfile would unpack the other methods with no bound on memory.
    known = info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    return "" if known else "is packed by a method other than deflate"
