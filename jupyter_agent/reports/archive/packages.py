"""What stands in for an image's digest on `host`: the names and versions of the Python packages."""

from contextlib import suppress

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes.base import Target
from jupyter_agent.runs.runtimes.environment import Environment


def packages_of(target: Target, fingerprint: str = "") -> list[str]:
    """As in `pandas-2.2.3`. Empty if the environment no longer has this fingerprint."""
    with suppress(UserError):
        environment = Environment.of(target)
        if not fingerprint or fingerprint in environment.fingerprints(target.template.setup):
            folders = environment.site_packages
            return sorted({each.stem for folder in folders for each in folder.glob("*.dist-info")})
    return []
