"""Measurements of a table's clean Parquet copy. A column is read only when it is asked about."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import parquet

from jupyter_agent.checks.format import Kind
from jupyter_agent.tables.export import type_name

SAMPLE = 100_000  # the most rows that sizes are taken from
# A table with more cells than this may not fit in memory, so only a part of its rows is read.
MOST_CELLS = 50_000_000
MOST_DIGESTED = 200_000
MOST_DISTINCT = 1000  # A category has at most this many labels.
_KINDS: dict[str, Kind] = {
    "integer": "number",
    "number": "number",
    "text": "text",
    "boolean": "boolean",
    "date": "date",
    "datetime": "date",
}
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Size:
    """How large some numbers are: the mean and the deviation of their decimal logarithms."""

    count: int
    log: float
    spread: float
    negatives: int = 0


class Table:
    def __init__(self, path: Path) -> None:
        metadata = parquet.read_metadata(path)
        self._file = parquet.ParquetFile(
            path, metadata=metadata, read_dictionary=_dictionary_columns(metadata)
        )
        schema = self._file.schema_arrow
        self.kinds = {each.name: _KINDS.get(type_name(each.type), "other") for each in schema}
        self._columns: dict[str, Column] = {}
        total: int = self._file.metadata.num_rows
        self.rows = min(total, MOST_CELLS // max(len(self.kinds), 10))
        self.sampled_from = total if total > self.rows else 0

    def __getitem__(self, name: str) -> "Column":
        self.read([name])
        return self._columns[name]

    def read(self, names: Iterable[str]) -> None:
        """Read several columns at once, which is quicker than one by one."""
        if wanted := [name for name in names if name in self.kinds and name not in self._columns]:
            found = self._read_sample(wanted) if self.sampled_from else self._file.read(wanted)
            for name in wanted:
                self._columns[name] = Column(name, self.kinds[name], found[name], self._sample)

    def start(self) -> pa.RecordBatch:
        """Return the first rows, with every column."""
        return next(self._file.iter_batches(2000))

    def repeats(self, names: Iterable[str]) -> int:
        """Count the rows that repeat an earlier one in these columns."""
        mixed, count = np.zeros(self.rows, np.uint64), 0
        suspects = None  # Once few rows are still alike, only those are hashed further.
        # Numbers come first: they are quick to read, and often tell all rows apart by themselves.
        for name in sorted(names, key=lambda name: self.kinds[name] != "number"):
            _mix(mixed, self[name].identities(suspects))
            ordered = np.sort(mixed)
            repeated = ordered[1:][ordered[1:] == ordered[:-1]]
            if not (count := len(repeated)):
                break
            if suspects is None and count < self.rows / 10:
                suspects = np.flatnonzero(pc.is_in(pa.array(mixed), pa.array(repeated)))
                mixed = mixed[suspects]
        return count

    def is_doubled(self, repeated: int) -> bool:
        """Whether each row occurs an even number of times, which chance repeats would not give."""
        if not 20 <= self.rows - repeated <= repeated:
            return False
        mixed = np.zeros(self.rows, np.uint64)
        for name in self.kinds:
            _mix(mixed, self[name].identities())
        return not np.any(np.unique(mixed, return_counts=True)[1] % 2)

    def digest(self) -> str:
        """Digest the rows in any order, or return "" if there are too few or too many to tell."""
        from pandas.util import hash_pandas_object

        names = [name for name, kind in self.kinds.items() if kind != "other"]
        if not names or not 0 < self.rows <= MOST_DIGESTED:
            return ""
        frames = (each.to_pandas() for each in self._file.iter_batches(columns=names))
        sums = (int(hash_pandas_object(each, index=False).to_numpy().sum()) for each in frames)
        return hashlib.sha256(f"{self.kinds}{sum(sums) % 2**64}".encode()).hexdigest()[:16]

    def _read_sample(self, names: list[str]) -> pa.Table:
        """Sample one row from each stretch of rows. Every column gets the same rows."""
        starts = np.linspace(0, self.sampled_from, self.rows + 1).astype(np.int64)
        chosen = np.random.default_rng(0).integers(starts[:-1], starts[1:])
        parts, first = [], 0
        for batch in self._file.iter_batches(columns=names):
            low, high = np.searchsorted(chosen, [first, first + len(batch)])
            parts.append(batch.take(chosen[low:high] - first))
            first += len(batch)
        return pa.Table.from_batches(parts)

    @cached_property
    def _sample(self) -> NDArray[np.intp] | slice:
        if self.rows <= SAMPLE:
            return slice(None)
        # Sample at random, since every tenth row could be the same shop's.
        return np.sort(np.random.default_rng(0).integers(self.rows, size=SAMPLE))


@dataclass
class Column:
    name: str
    kind: Kind
    values: pa.ChunkedArray
    sample: NDArray[np.intp] | slice

    @cached_property
    def blanks(self) -> int:
        """The number of blanks, including the NaN and empty text that a DataFrame uses for them."""
        more = 0
        if pa.types.is_floating(self.values.type):
            more = pc.sum(pc.is_nan(self.values)).as_py() or 0
        elif self.kind == "text" and self.values.null_count < len(self.values):
            more = pc.sum(pc.is_in(self.values, pa.array([""]))).as_py() or 0
        return int(self.values.null_count + more)

    @property
    def filled(self) -> int:
        return len(self.values) - self.blanks

    @property
    def is_whole(self) -> bool:
        """Whether it holds whole numbers. pandas makes floats of those that have a gap."""
        sample = self.numbers[self.sample] if self.kind == "number" else None
        return sample is not None and not np.any(np.nan_to_num(sample, posinf=0, neginf=0) % 1)

    @cached_property
    def numbers(self) -> NDArray[Any]:
        """The values as an array, with NaN for a blank."""
        exact = pa.types.is_integer(self.values.type) and not self.values.null_count
        values = self.values if exact else self.values.cast(pa.float64(), safe=False)
        return np.asarray(values.to_numpy())

    def identities(self, rows: NDArray[np.intp] | None = None) -> NDArray[np.uint64]:
        """Return a code for each row, or for the given rows. Equal values get equal codes."""
        if rows is not None:
            return Column(self.name, self.kind, self.values.take(rows), slice(None)).identities()
        if pa.types.is_integer(self.values.type):
            return np.asarray(self.values.fill_null(0).to_numpy()).astype(np.uint64)
        if self.kind == "number":
            return self.numbers.view(np.uint64)
        return self._encoded[1].astype(np.uint64)

    @cached_property
    def distinct(self) -> int:
        return int(np.count_nonzero(self._counts))

    def rows_on_fewer_than(self, rows: int) -> int:
        """Count the rows whose value occurs in fewer than this many rows."""
        return int(self._counts[self._counts < rows].sum())

    @cached_property
    def labels(self) -> dict[str, int]:
        """The row count of each value, by its text, commonest first. The rarest may be left out."""
        order = np.argsort(-self._counts, kind="stable")[: min(self.distinct, 5 * MOST_DISTINCT)]
        texts = map(_as_label, self._encoded[0].take(order).to_pylist())
        pairs = zip(texts, self._counts[order].tolist(), strict=True)
        return {label: rows for label, rows in pairs if label}

    @cached_property
    def respellings(self) -> dict[str, str]:
        """A map from each variant spelling of a label to its commonest spelling."""
        first: dict[str, str] = {}
        usual = {label: first.setdefault(folded(label), label) for label in self.labels}
        return {label: other for label, other in usual.items() if label != other}

    @cached_property
    def size(self) -> Size | None:
        logs = self._logs[np.isfinite(self._logs)]
        return Size(len(logs), float(logs.mean()), float(logs.std())) if len(logs) else None

    def sizes_by(self, category: "Column") -> dict[str, Size]:
        labels, codes = category._encoded
        usable = np.isfinite(self._logs)
        codes, logs = codes[self.sample][usable], self._logs[usable]
        counts, sums, squares = (np.bincount(codes, each) for each in (None, logs, logs**2))
        present = np.flatnonzero(counts[: len(labels)])
        means = sums[present] / counts[present]
        spreads = np.sqrt(np.maximum(squares[present] / counts[present] - means**2, 0))
        below = np.bincount(codes, self.numbers[self.sample][usable] < 0)[present].astype(int)
        sizes = map(Size, *(each.tolist() for each in (counts[present], means, spreads, below)))
        return dict(zip(map(_as_label, labels.take(present).to_pylist()), sizes, strict=True))

    @cached_property
    def _logs(self) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log10(np.abs(self.numbers[self.sample].astype(float))))

    @cached_property
    def _encoded(self) -> tuple[pa.Array, NDArray[np.int32]]:
        """The distinct values, and each row's place among them. A blank's is past the end."""
        values = self.values
        if pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType):
            values = pa.chunked_array([list(map(str, values.to_pylist()))], pa.large_string())
        elif pa.types.is_null(values.type) or not len(values):
            return pa.array([], pa.string()), np.zeros(len(values), np.int32)
        whole = values.dictionary_encode().unify_dictionaries().combine_chunks()
        codes = whole.indices.cast(pa.int32()).fill_null(len(whole.dictionary))
        return whole.dictionary, codes.to_numpy()

    @cached_property
    def _counts(self) -> NDArray[np.intp]:
        labels, codes = self._encoded
        return np.bincount(codes, minlength=len(labels))[: len(labels)]


def _mix(mixed: NDArray[np.uint64], codes: NDArray[np.uint64]) -> None:
    mixed ^= mixed >> np.uint64(29)
    mixed *= _MIXER
    mixed += codes


def _dictionary_columns(metadata: parquet.FileMetaData) -> list[str]:
    """Return the text columns that are dictionary-encoded, and far quicker to read that way."""
    if metadata.num_rows < SAMPLE:
        return []
    parts = map(metadata.row_group(0).column, range(metadata.num_columns))
    return [
        each.path_in_schema
        for each in parts
        if each.physical_type == "BYTE_ARRAY" and each.total_uncompressed_size < 2 * each.num_values
    ]


def folded(label: str) -> str:
    """Remove a label's case, accents, spaces, punctuation and leading zeros.

    The signs in `A+`, `A-` and `1.5` are kept.
    """
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", label).casefold())
    return re.sub(r"[\s_'’\u200b\ufeff]|(?<=\D)-(?=\w)|\.(?!\d)|(?<![\d.,])0+(?=\d)", "", letters)


def _as_label(value: object) -> str:
    """Return a value as a label. 7 and 7.0 give the same label, and NaN gives ""."""
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.15g}"
    return str(value)
