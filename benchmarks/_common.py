"""What the benchmarks share: peers, scratch projects, timing, and one way to print a result."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PEERS = Path(__file__).parents[1] / "build" / "peers"


def peer(package: str) -> Path:
    """The `bin` folder of an environment that holds a peer. It is installed on first use."""
    folder = PEERS / package
    if not (folder / "installed").exists():
        print(f"Installing {package} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", package], check=True)
        (folder / "installed").touch()
    code = f"import importlib.metadata as m; print(m.version({package!r}))"
    version = subprocess.check_output([folder / "bin/python", "-c", code], text=True)
    print(f"Beside {package} {version.strip()}")
    return folder / "bin"


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder. This process and its children lose the user's own settings and keys."""
    with tempfile.TemporaryDirectory() as name:
        for variable in list(os.environ):
            if variable.startswith(("JUPYTER_AGENT_", "ANTHROPIC_", "PYTHONDONTWRITEBYTECODE")):
                del os.environ[variable]
        os.environ["JUPYTER_AGENT_HOME"] = f"{name}/home"
        yield Path(name).resolve()


def medians(*actions: Callable[[], object], rounds: int = 20) -> list[float]:
    """In milliseconds, after a warm-up. The actions take turns, so that noise hits all alike."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds + 1):
        for action, taken in zip(actions, times, strict=True):
            began = time.perf_counter()
            action()
            taken.append((time.perf_counter() - began) * 1000)
    return [statistics.median(taken[1:]) for taken in times]


def report(
    what: str,
    ours: float,
    beside: float,
    unit: str,
    *,
    ratio: float | None = None,
    more: float | None = None,
    under: float | None = None,
) -> None:
    """Print a figure beside its peer's, against one goal: a ratio, a margin, or a bound."""
    if ratio is not None:
        goal, met = f"ratio at most {ratio:.3g}", ours <= beside * ratio
    elif more is not None:
        goal, met = f"at most {more:g} {unit} more", ours <= beside + more
    else:
        assert under is not None
        goal, met = f"under {under:g} {unit}", ours < under
    figures = f"{ours:9.2f} beside {beside:9.2f} {unit:<4} ratio {ours / beside:<7.3g}"
    print(f"{what:<44}{figures} {'met' if met else 'MISSED'}: {goal}", flush=True)
