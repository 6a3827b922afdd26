"""The Python packages of a `host` run, which an archive records in place of an image's digest."""

from contextlib import suppress

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes.base import Target
from jupyter_agent.runs.runtimes.environment import Environment


def packages_of(target: Target, fingerprint: str = "") -> list[str]:
    """List the installed packages, as in `pandas-2.2.3`, or none if the fingerprint differs."""
    with suppress(UserError):
        environment = Environment.of(target)
        if not fingerprint or fingerprint in environment.fingerprints(target.template.setup):
            folders = environment.site_packages
            return sorted({each.stem for folder in folders for each in folder.glob("*.dist-info")})
    return []
