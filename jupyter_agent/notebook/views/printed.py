"""A call's log as a cell shows it: with its start and its end, and a notice where it is cut."""

import re
from contextlib import suppress

from jupyter_agent.errors import UserError
from jupyter_agent.guard.redaction import redact
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.rendering.code import log_text
from jupyter_agent.runs import records
from jupyter_agent.runs.log_lines import Shown, split
from jupyter_agent.runs.logs import log_tail, read_log
from jupyter_agent.runs.records import Run
from jupyter_agent.tools.effects import Effects
from jupyter_agent.tools.limits import LOG_BYTES

READ_BYTES = 200_000  # from each end of a log
SHOWN_CHARACTERS = 6_000  # from each end of what was printed in one go
CUT = "[… cut here: the log has the rest …]"


def run_of(cell: Cell, effects: Effects) -> Run | None:
    with suppress(UserError):  # If the run is gone, the call still has the end of its log.
        if effects.run_id:
            return records.load_run(cell.project, effects.runs[0].node, effects.run_id)
    return None


def log_pieces(cell: Cell, effects: Effects) -> list[str | Shown]:
    """Return what was printed and displayed, in order.

    Warnings are left out, since they are shown separately.
    """
    run = run_of(cell, effects)
    log = _both_ends(cell, run) if run else effects.log
    if not run and len(log) >= LOG_BYTES:
        log = _joined("", log)
    if effects.warnings:
        warnings = set(effects.warnings)
        log = re.sub(
            r"(?m)^WARNING: (.*)\n", lambda line: "" if line[1] in warnings else line[0], log
        )
    pieces = (each if isinstance(each, Shown) else shortened(each) for each in split(redact(log)))
    return list(filter(None, pieces))


def shortened(log: str) -> str:
    text = log_text(log)
    if len(text) <= 2 * SHOWN_CHARACTERS:
        return text
    return _joined(text[:SHOWN_CHARACTERS], text[-SHOWN_CHARACTERS:])


def _both_ends(cell: Cell, run: Run) -> str:
    start, end = read_log(cell.project, run, 0, 2 * READ_BYTES)
    if not read_log(cell.project, run, end, 4)[0]:
        return start
    return _joined(start[:READ_BYTES], log_tail(cell.project, run, READ_BYTES))


def _joined(start: str, end: str) -> str:
    """Join a log's two ends with a notice, cutting at line breaks where there are any."""
    return "\n".join([start.rpartition("\n")[0] or start, CUT, end.partition("\n")[2] or end])
