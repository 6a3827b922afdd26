"""Reading part of a run's log. A log may be larger than memory, and is never read whole."""

import codecs
import os

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.records import LOG_FILE, Run

TAIL_BYTES = 12_000


def read_log(
    project: ProjectFolder, run: Run, offset: int = 0, limit: int = 65_536
) -> tuple[str, int]:
    """Return text from a byte offset, and the next offset. Negative ones count from the end."""
    path = os.path.realpath(run.folder(project) / LOG_FILE)
    if not path.startswith(f"{project.root}/") or not path.endswith(f"/{run.id}/{LOG_FILE}"):
        return "", max(offset, 0)  # The log is a link to somewhere else.
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            size = os.fstat(file.fileno()).st_size
            start = file.seek(max(size + offset, 0) if offset < 0 else min(offset, size))
            data = file.read(max(limit, 4))
    except FileNotFoundError:
        return "", max(offset, 0)
    end = start + len(data)
    if offset < 0 < start:  # the cut may have split a character
        data = data.lstrip(bytes(range(0x80, 0xC0)))
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(data, final=run.ended and end >= size)
    return text, end - len(decoder.getstate()[0])


def log_tail(project: ProjectFolder, run: Run, size: int = TAIL_BYTES) -> str:
    return read_log(project, run, -size, size)[0]
