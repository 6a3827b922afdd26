from types import SimpleNamespace

import pytest

from jupyter_agent.tables import load_table
from jupyter_agent.tables.export import json_rows, type_name


@pytest.fixture
def read(tmp_path):
    """Read a whole file, given as a path or as its content, into plain values."""

    def read(content, name="table.csv", sheet=None, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        loaded = load_table(path, sheet, options)
        rows = [list(row.values()) for row in json_rows(loaded.table)]
        return SimpleNamespace(
            columns=loaded.table.column_names,
            types=[type_name(kind) for kind in loaded.table.schema.types],
            rows=rows,
            cells=[loaded.table.column_names, *rows],
            warnings=" ".join(map(str, loaded.warnings)),
            dialect=loaded.dialect.as_dict(),
            loaded=loaded,
        )

    return read
