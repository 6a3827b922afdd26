"""The Python packages that a script asks for, and the lock that fixes their versions.

The lock is one of the script's files, so it is approved, hashed, recorded and archived as code. It
may come with a clone, so it can hold only names, versions and hashes.
"""

import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.scripts import Snapshot

LOCK_FILE = "packages.lock.json"
MOST_REQUIREMENTS = 100

_NAME = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
Name = Annotated[str, Field(pattern=rf"^{_NAME}$")]
Version = Annotated[str, Field(pattern=r"^[0-9][0-9A-Za-z.!+]*$")]
_PLAIN = re.compile(rf"{_NAME}(\[[\w,.-]+\])?([<>=!~]=?[0-9][\w.!+*]*,?)*", re.ASCII)
_FILE_NAME = re.compile(r"\.(whl|zip|gz|tgz|bz2|txt|toml|py)$", re.IGNORECASE)
# The comma in `scipy,seaborn`, and not those in `scipy>=1,<2` or `dask[array,dataframe]`.
_BETWEEN = re.compile(r",\s*(?=[A-Za-z])(?![^\[]*\])")


def _requirement(text: str) -> str:
    """Normalize a requirement, so that two spellings of the same one share a lock."""
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    with suppress(InvalidRequirement):
        found = Requirement(text)
        is_file, found.name = _FILE_NAME.search(found.name), canonicalize_name(found.name)
        if _PLAIN.fullmatch(str(found)) and not is_file:
            return str(found)
    # The message does not quote the text, since a URL may hold a password.
    raise ValueError("a package is a name, perhaps with versions, as in `statsmodels>=0.14`")


class Pin(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    name: Name
    version: Version
    only_if: Annotated[str, Field(pattern=r"^[A-Za-z0-9_ .'()<>=!~*]*$")] = ""  # a PEP 508 marker
    sha256: Annotated[list[Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]], Field(min_length=1)]

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


class Lock(storage.Stored):
    requirements: list[Annotated[str, AfterValidator(_requirement)]]
    resolved_for: list[str] = Field(default_factory=list)  # the requirements that gave the pins
    pins: list[Pin] = Field(default_factory=list)  # those packages, and all that they need

    @property
    def is_resolved(self) -> bool:
        """False before the first install, and once other packages are asked for."""
        return self.requirements == self.resolved_for

    def describe(self) -> str:
        """Describe the lock for an approval, naming every package that it would install."""
        if not self.is_resolved:
            return "\n".join([*self.requirements, "(and the packages that they need)"])
        return "\n".join([*self.requirements, f"(locked: {', '.join(map(str, self.pins))})"])


def lock_of(script: Snapshot | None) -> Lock | None:
    if script is None:
        return None
    return lock_in(script.files, f"analysis/scripts/{script.id}/{LOCK_FILE}")


def lock_in(files: Mapping[str, bytes], where: str = LOCK_FILE) -> Lock | None:
    """The lock among a script's files, if it asks for any package."""
    if LOCK_FILE not in files:
        return None
    try:
        lock = storage.parse(files[LOCK_FILE], Lock, where)
    except UserError as error:
        error.hint = error.hint or "Restore it, or delete it and name the script's packages again."
        raise
    return lock if lock.requirements else None


def with_packages(files: Mapping[str, bytes], requirements: Iterable[str]) -> dict[str, bytes]:
    """Return a script's files with these requirements. An unchanged list keeps its lock."""
    given = [part for text in requirements for part in _BETWEEN.split(text.strip())]
    if len(given) > MOST_REQUIREMENTS:
        raise UserError(f"A script may ask for at most {MOST_REQUIREMENTS} packages.")
    try:
        wanted = sorted(set(map(_requirement, given)))
    except ValueError as error:
        raise UserError(
            f"The packages have a mistake: {error}.",
            hint="Addresses, files and options are not taken: packages come from your pip's index.",
        ) from None
    if own := sorted(sys.stdlib_module_names.intersection(wanted)):
        raise UserError(
            f"`{own[0]}` comes with Python, and a package of that name would be someone else's.",
            hint="Import it without asking for it.",
        )
    others = {name: data for name, data in files.items() if name != LOCK_FILE}
    if not wanted:
        return others
    before = lock_in(files) or Lock(requirements=[])
    if before.requirements == wanted:
        return dict(files)
    lock = before.model_copy(update={"requirements": wanted})
    return others | {LOCK_FILE: lock.to_json().encode()}
