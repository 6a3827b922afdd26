"""Call pyreadstat in a process of its own, since a damaged file can crash it, and so a kernel.

The arguments are the format, the most rows or 0, the encoding and the path of a SAS catalog; the
last two may be empty. The file comes on stdin, and a pickle of what it holds goes to stdout.
"""

import io
import pickle
import sys
from typing import Any


def main(kind: str, limit: str, encoding: str, catalog: str) -> None:
    import pyreadstat

    arguments: dict[str, Any] = {"row_limit": int(limit), "output_format": "dict"}
    if kind != "por":
        arguments["encoding"] = encoding or None
    if kind not in ("por", "xpt"):
        arguments["user_missing"] = True
    file = sys.stdin.buffer if sys.stdin.seekable() else io.BytesIO(sys.stdin.buffer.read())
    # pyreadstat would read a truncated xpt or dta file in part, and give no error.
    is_tagged = file.read(11) == b"<stata_dta>"
    size = file.seek(-12, io.SEEK_END) + 12
    if (kind == "xpt" and size % 80) or (is_tagged and file.read() != b"</stata_dta>"):
        sys.exit("The file is truncated.")
    file.seek(0)
    read = getattr(pyreadstat, "read_xport" if kind == "xpt" else f"read_{kind}")
    data, meta = read(file, **arguments)
    if catalog:
        formats = pyreadstat.read_sas7bcat(catalog, encoding or None, "dict")[1].value_labels
        used = meta.variable_to_label.items()
        meta.variable_value_labels = {name: formats[form] for name, form in used if form in formats}
    pickle.dump((data, vars(meta)), sys.stdout.buffer)


if __name__ == "__main__":
    main(*sys.argv[1:])
