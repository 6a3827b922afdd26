"""What a run is inside. `base` has the interface; `Runtimes` finds the one for a target."""

import threading

from jupyter_agent.runs.runtimes.base import Runtime, RuntimeName
from jupyter_agent.runs.runtimes.host import Host


class Runtimes:
    """Makes each runtime on first use. Keep one for long: it remembers probes and connections."""

    def __init__(self) -> None:
        self._made: dict[RuntimeName, Runtime] = {}
        self._lock = threading.Lock()

    def __getitem__(self, name: RuntimeName) -> Runtime:
        """The runtime of that name, as in `runtimes[launch.target.runtime]`."""
        with self._lock:
            if name not in self._made:
                self._made[name] = _make(name)
            return self._made[name]


def _make(name: RuntimeName) -> Runtime:
    if name == "docker":
        # Its SDK is slow to import.
        from jupyter_agent.runs.runtimes.docker import Docker

        return Docker()
    if name == "apptainer":
        from jupyter_agent.runs.runtimes.apptainer import Apptainer

        return Apptainer()
    return Host()
