"""Finds, measures and ends a run's processes.

Run as a program beside a run that has limits, it enforces them whether or not any supervisor is
alive. It imports nothing from the package, so that it starts quickly and stays small.
"""

import json
import os
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "AGENT_RUN_ID"
"""The variable by which a process that left an unisolated run's tree is still known."""
_DEV_IN_MEMORY = re.compile(rb" /dev(/shm)? tmpfs ")


def processes(wrapper: int | None, mark: str) -> list[psutil.Process]:
    """Return the wrapper's descendants and the processes with the mark, the outermost last."""
    found: list[psutil.Process] = []
    if wrapper:
        with suppress(psutil.Error):
            found += reversed(psutil.Process(wrapper).children(recursive=True))
    if mark:
        everyone = psutil.process_iter()
        found = [each for each in everyone if each not in found and _has_mark(each, mark)] + found
    return [each for each in found if each.pid not in (wrapper, os.getpid()) and _alive(each)]


def kill(wrapper: int | None, mark: str) -> None:
    """Kill a run's processes, including any forked meanwhile, and wait until they are gone."""
    deadline = time.monotonic() + 10  # one that waits on a dead disk cannot be killed
    while (victims := processes(wrapper, mark)) and time.monotonic() < deadline:
        for victim in victims:
            with suppress(psutil.Error):
                victim.kill()
        while any(map(_alive, victims)) and time.monotonic() < deadline:
            time.sleep(0.002)


def _has_mark(process: psutil.Process, mark: str) -> bool:
    try:
        return process.environ().get(MARK) == mark
    except (psutil.Error, OSError):
        return False


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _uses_more(tree: list[psutil.Process], limit: int) -> bool:
    resident = proportional = mapped = 0
    files = _files_in_memory(tree)
    for process in tree:
        with suppress(psutil.Error):
            resident += process.memory_info().rss
    if resident + files <= limit:
        return False
    # Forked workers share pages, which the quick figure counts once for each of them.
    for process in tree:
        before = _mapped_shared_memory(process)
        with suppress(psutil.Error):
            try:
                memory = process.memory_full_info()
                proportional += getattr(memory, "pss", memory.uss)
            except psutil.AccessDenied:  # on macOS, only root may ask
                proportional += process.memory_info().rss
        # It may map more, or end, between two readings.
        mapped += max(before, _mapped_shared_memory(process))
    # The part of those files that a process has mapped is in its own figure already.
    return proportional + max(files - mapped, 0) > limit


def _files_in_memory(tree: list[psutil.Process]) -> int:
    """Return the bytes in a sandbox's own /dev/shm, which may not count against any process."""
    for process in tree:
        with suppress(OSError):
            folder = Path(f"/proc/{process.pid}/root/dev/shm")
            is_own = folder.stat().st_dev != Path("/dev/shm").stat().st_dev
            if is_own and _DEV_IN_MEMORY.search(Path(f"/proc/{process.pid}/mounts").read_bytes()):
                return psutil.disk_usage(str(folder)).used
    return 0


def _mapped_shared_memory(process: psutil.Process) -> int:
    with suppress(OSError):
        totals = Path(f"/proc/{process.pid}/smaps_rollup").read_bytes()
        if kilobytes := re.search(rb"Pss_Shmem: +(\d+)", totals):
            return int(kilobytes[1]) * 1024
    return 0


def _watch(wrapper: int, mark: str, seconds: float | None, memory: int | None) -> str | None:
    """Wait for the run to pass a limit, and name it; None if the run ends first."""
    deadline = time.monotonic() + (seconds or float("inf"))
    while os.getppid() == wrapper:
        before = time.monotonic()
        if before >= deadline:
            return "time limit"
        if memory and _uses_more(processes(wrapper, mark), memory):
            return "out of memory"
        # Where there are thousands of processes a look is slow, so look less often.
        time.sleep(max(0.1, 10 * (time.monotonic() - before)))
    return None


def main() -> None:
    orders, wrapper = json.loads(sys.argv[1]), int(sys.argv[2])
    cause = _watch(wrapper, orders["mark"], orders["seconds"], orders["memory"])
    if cause:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The wrapper sends SIGTERM as it exits.
        try:
            with suppress(FileExistsError), Path(orders["exit"]).open("x") as file:
                json.dump({"version": 1, "cause": cause, "detail": orders["details"][cause]}, file)
        except OSError:  # a full disk: see `Control`
            with suppress(OSError):
                Path(f"{orders['exit']}~{cause}").touch()
        kill(wrapper, orders["mark"])


if __name__ == "__main__":
    main()
