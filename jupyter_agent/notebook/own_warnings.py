"""Telling a batch of the warnings that the notebook's own code gives, but not its libraries."""

import logging
import re
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from IPython.display import display

from jupyter_agent.batch.summary import WARNING_KEY
from jupyter_agent.tables import TableWarning


@cache  # The hooks are set once, however often the magics are loaded.
def report_to_batch() -> None:
    folder, show, make_record = Path.cwd(), warnings.showwarning, logging.getLogRecordFactory()

    def send(text: str, source: str) -> None:
        is_module = Path(source).is_relative_to(folder) and "site-packages" not in source
        if is_module or re.search(r"ipykernel_\d+", source):
            display({"text/plain": ""}, raw=True, metadata={WARNING_KEY: text.strip()})

    def show_warning(message: Any, category: type[Warning], filename: str, *more: Any) -> None:
        # A library's deprecations also point at the cell that calls it.
        is_plain = category in (UserWarning, RuntimeWarning, TableWarning)
        if is_plain or category.__module__ == "__main__":
            send(str(message), filename)
        show(message, category, filename, *more)

    def new_record(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make_record(*arguments, **options)
        if (record.levelno or 0) >= logging.WARNING:
            send(record.getMessage(), record.pathname)
        return record

    warnings.showwarning = show_warning  # type: ignore[assignment]
    logging.setLogRecordFactory(new_record)
