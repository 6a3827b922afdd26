"""One column of a large file, whose parts get their types one at a time."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables.arrays import Positions, spread, texts, where
from jupyter_agent.tables.column import Clues, Column
from jupyter_agent.tables.inference import infer
from jupyter_agent.tables.losses import EXACT_IN_FLOAT, IDENTIFIER_NAME
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.results import Dialect, Notice, TableError

_TEXT = pa.large_string()
# Types that a column may change between, and the one that holds both.
_WIDER = {
    frozenset({pa.int64(), pa.float64()}): pa.float64(),
    frozenset({pa.date32(), pa.timestamp("us")}): pa.timestamp("us"),
}
_SAMPLE_SIZE = 10  # This many cells are sampled from each part.


class ColumnInParts:
    """Infers a column's type part by part, and checks that the parts agree."""

    def __init__(self, name: str, position: int, options: ReadOptions) -> None:
        self.name, self._position, self._options = name, position, options
        self.warnings: list[Notice] = []
        self.has_gaps = False
        self._sample: list[str] = []
        self._types: set[pa.DataType] = set()
        self._conventions: set[tuple[str, object]] = set()  # such as a decimal comma
        # These are sample cells of each part, with the values that they were read as.
        self._checked_cells: list[tuple[pa.ChunkedArray, pa.ChunkedArray]] = []
        self._needs_whole_read = self._has_long_integers = False
        self._type = _TEXT
        self._whole: pa.ChunkedArray | None = None

    def add_to_sample(self, cells: pa.ChunkedArray) -> None:
        self._sample += spread(cells, _SAMPLE_SIZE)

    def sample(self) -> pa.ChunkedArray:
        return texts(self._sample)

    def read_part(self, cells: pa.ChunkedArray, clues: Clues) -> pa.ChunkedArray:
        dialect, warnings = Dialect(), list[Notice]()
        if self._needs_whole_read or cells.null_count == len(cells):
            self.has_gaps = True
            return pa.chunked_array([pa.nulls(len(cells))])
        try:
            values = self._infer(cells, np.arange(1, len(cells) + 1), clues, dialect, warnings)
        except TableError:
            values, self._needs_whole_read = cells, True
        # A warning that names a row depends on the other rows, so the column must be read whole.
        self._needs_whole_read |= any(re.search(r"data row \d", each.discreet) for each in warnings)
        self.warnings += [each for each in warnings if each not in self.warnings]
        self.has_gaps |= values.null_count > 0
        self._conventions |= {(k, v) for k, v in dialect.as_dict().items() if k != "missing"}
        if values.null_count < len(values):
            self._types.add(values.type)
        if values.type == pa.int64():
            low, high = (each.as_py() or 0 for each in pc.min_max(values).values())
            self._has_long_integers |= max(-low, high) >= EXACT_IN_FLOAT
        rows = _rows_to_check(cells, values)
        self._checked_cells.append((cells.take(rows), values.take(rows)))
        return values

    def parts_agree(self, clues: Clues) -> bool:
        """Whether one reading of the whole column would give what the parts got."""
        types = frozenset(self._types or {_TEXT})
        self._type = next(iter(types)) if len(types) == 1 else _WIDER.get(types)
        if (
            self._needs_whole_read
            or self._type is None
            or len(dict(self._conventions)) < len(self._conventions)
        ):
            return False
        # Only all the values together show whether 1.1 and 1.10 are two codes.
        is_float = self._type == pa.float64()
        if is_float and (self._has_long_integers or IDENTIFIER_NAME.search(self.name)):
            return False
        if not self._checked_cells:
            return not (self._options.types or {}).get(self.name)
        cells = pa.chunked_array([each for some, _ in self._checked_cells for each in some.chunks])
        try:
            together = self._infer(cells, np.arange(len(cells)), clues, Dialect(), [])
        except TableError:
            return False
        apart = [
            value for _, values in self._checked_cells for value in self._cast(values).to_pylist()
        ]
        fits = self._type in (together.type, _WIDER.get(frozenset({together.type, self._type})))
        return fits and self._cast(together).to_pylist() == apart

    def read_whole(self, cells: pa.ChunkedArray, numbers: Positions, clues: Clues) -> None:
        self.warnings = []
        self._whole = self._infer(cells, numbers, clues, Dialect(), self.warnings)
        self.has_gaps = self._whole.null_count > 0

    def finish(self, values: pa.ChunkedArray, start: int) -> pa.ChunkedArray:
        """Return the final values of the part that starts at this row."""
        return self._cast(values) if self._whole is None else self._whole.slice(start, len(values))

    def _cast(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        if values.null_count == len(values):
            return pa.chunked_array([pa.nulls(len(values), self._type)])
        return values.cast(self._type)

    def _infer(
        self,
        cells: pa.ChunkedArray,
        numbers: Positions,
        clues: Clues,
        dialect: Dialect,
        warnings: list[Notice],
    ) -> pa.ChunkedArray:
        name, position = self.name, self._position
        return infer(
            Column(name, position, cells, numbers, clues, dialect, warnings, self._options)
        )


def _rows_to_check(cells: pa.ChunkedArray, values: pa.ChunkedArray) -> Positions:
    """Pick rows from all over a part, and the first row of each marker such as NA."""
    filled = where(pc.is_valid(values))
    rows = [filled[:: max(len(filled) // _SAMPLE_SIZE, 1)]]
    if values.null_count > cells.null_count:
        dropped = pc.unique(cells.filter(pc.is_null(values))).drop_null()
        rows.append(np.array([pc.index(cells, each).as_py() for each in dropped[:20]], np.int64))
    if values.type == _TEXT:
        rows.append(where(pc.equal(values, pa.scalar("NA", _TEXT)))[:1])
    return np.unique(np.concatenate(rows))
