"""What is kept of a table. It goes into git with a recording, so it holds no row."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

Kind = Literal["number", "text", "boolean", "date", "other"]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)


class Labels(_Part):
    """The labels of a category."""

    rows: dict[str, PositiveInt]
    """How many rows each of the commonest has. Unless the profile is `named`, keys are ranks."""
    distinct: PositiveInt
    rare: NonNegativeInt = 0
    """How many rows have a label that is on only a row or two."""
    respelled: NonNegativeInt = 0
    """How many rows have another spelling of a commoner label."""


class Scale(_Part):
    """How large a column's numbers are, to two digits."""

    typical: PositiveFloat
    """The geometric mean of their sizes, zeros left out."""
    ceiling: PositiveFloat | None = None
    """A limit far above every value. A column with a long tail has none."""
    zeros: NonNegativeInt = 0
    negatives: NonNegativeInt = 0
    by: dict[str, dict[str, PositiveFloat]] = Field(default_factory=dict)
    """The typical size by category, and then by label."""


class ColumnProfile(_Part):
    kind: Kind
    blanks: NonNegativeInt = 0
    labels: Labels | None = None
    scale: Scale | None = None


class Key(_Part):
    """Columns whose combined values were unique in every row."""

    columns: list[str] = Field(min_length=1)
    tolerated: NonNegativeInt = 0
    """How many repeats to put down to chance."""


class Profile(_Part):
    rows: NonNegativeInt
    sampled_from: NonNegativeInt = 0
    """The full row count of a very large table. The other fields then describe a sample."""
    repeated: NonNegativeInt = 0
    """How many rows are copies of an earlier row."""
    doubled: bool = False
    """Whether each row occurs an even number of times."""
    coincidences: float = Field(default=0, ge=0)
    """How many copies chance alone would give."""
    keys: list[Key] = Field(default_factory=list)
    named: bool = True
    columns: dict[str, ColumnProfile]


class RecordedTable(_Part):
    """A table that no run made, as one step received it."""

    step: str
    input: str
    name: str = ""
    """The name of its file, if it is one."""
    file: str = ""
    """A digest of the file's id, which may hold a private folder's name."""
    content: str = ""
    """A digest of the file's bytes and sheet."""
    rows: str = ""
    """A digest of a small file's rows, which is the same in any order and any format."""
    profile: Profile


class Checks(_Part):
    """What a recording keeps for the checks on new data."""

    tables: list[RecordedTable] = Field(default_factory=list)
    usual: list[str] = Field(default_factory=list)
    """The reader's warnings, with no cell quoted, and with # for each row's number or count."""
