"""The first rows of a file or sheet, and which of them are comments."""

import re
from collections import Counter

from jupyter_agent.tables import header
from jupyter_agent.tables.cells import filled
from jupyter_agent.tables.header import Row, Verdict
from jupyter_agent.tables.results import Notice, name_rows

# A line drawn across a table, as Markdown and database shells do.
RULE = r"\s*(?:[:+|]?[-=_]{3,}[-=_:+| ]*|\*{10,}|:-+:?|-+:)?\s*"
_COMMENT = re.compile(r"\s*(#|//|%|!|@(?=\w\w\b|(?i:relation) ))")
# ARFF and Grace files follow their comments with these.
_DIRECTIVE = re.compile(r"@(?:(?i:relation|attribute|data|type)(?: |$)| )")
_ROWS_BELOW = 30


class TopRows:
    """The first rows of a file or sheet.

    `live` has the positions of those still in question. Blank rows and rules are never in it, and
    comments are taken out.
    """

    def __init__(self, rows: list[Row], first_number: int) -> None:
        self.rows, self.first_number = list(rows), first_number
        self.counts = [len(filled(row)) for row in rows]
        self.live = [
            index
            for index, row in enumerate(rows)
            if not all(re.fullmatch(RULE, cell) for cell in row)
        ]
        self.comment: str | None = None
        # Comments that have as many fields as the table, and so may be rows of it.
        self.wide_comments: list[int] = []

    def name(self, positions: list[int]) -> str:
        return name_rows([position + self.first_number for position in positions])

    def width(self, start: int) -> int:
        """The usual number of fields in the rows from `start` on."""
        widths = Counter(len(self.rows[index]) for index in self.live if index >= start)
        return max(widths, key=lambda width: (widths[width] * min(width, 4), width), default=0)

    def below(self, position: int) -> list[Row]:
        """The rows that follow, up to a gap, where another table might start."""
        following = [index for index in self.live if index > position][:_ROWS_BELOW]
        block = [index for step, index in enumerate(following) if index == following[0] + step]
        rows = [self.rows[index] for index in (block if len(block) > 1 else following)]
        return [row for row in rows if len(filled(row)) > 1] or rows

    def aligned(self, position: int) -> Row:
        """Return the row, moved right if it is one field short, as R's header over row names is."""
        row, below = self.rows[position], self.below(position)
        longer = [other for other in below if len(other) == len(row) + 1]
        if len(longer) > 0.9 * len(below) and any(other[-1].strip() for other in longer):
            labels = [other[0] for other in longer]
            if len(set(labels)) == len(labels) and row[0].strip():
                return ["", *row]
        return row

    def is_too_short(self, position: int) -> bool:
        """Whether every row below has over twice the fields, so that this one is no header."""
        below = self.below(position)
        return len(below) > 4 and min(map(len, map(filled, below))) > 2 * len(self.rows[position])

    def judge(self, position: int) -> Verdict:
        return header.judge(self.aligned(position), self.below(position))

    def skip_comments(self) -> int | None:
        """Leave out the comments at the top, and return the last one."""
        found = _COMMENT.match(self.rows[self.live[0]][0])
        if not found:
            return None
        starts = [self.rows[index][0].lstrip() for index in self.live]
        marked = [
            cell.startswith(found[1]) or cell == "@" or bool(_DIRECTIVE.match(cell))
            for cell in starts
        ]
        if all(marked):
            return None
        count = marked.index(False)
        last, width = self.live[count - 1], self.width(self.live[count])
        # `#,name` and `% done,name` are headers, and `#ff0000,red` is data.
        if count == 1 and len(self.rows[last]) == width == self.counts[last] > 1:
            rest = self.live[1:]
            plain = not re.match(r"#\s*[A-Za-z_]", self.rows[last][0]) or any(marked[1:])
            if plain and self.judge(rest[0]) is not Verdict.HEADER:
                return None
        if self.judge(self.live[count]) is not Verdict.HEADER:
            while count and self._is_marked_data(self.live[count - 1], found[1], width):
                count -= 1
        if not count:
            return None
        comments, self.comment, self.live = self.live[:count], found[1], self.live[count:]
        # In a single column, only the space after its sign tells a comment from a value.
        self.wide_comments = [
            index
            for index, cell in zip(comments, starts, strict=False)
            if len(self.rows[index]) == width and not cell.startswith("@")
            if width > 1 or cell.removeprefix(found[1])[:1].isalnum()
        ]
        return comments[-1]

    def _is_marked_data(self, position: int, mark: str, width: int) -> bool:
        """Whether a row such as `#101,Ann,open` only starts with the sign of a comment."""
        row, below = self.rows[position], self.below(position)
        cell = row[0].strip().removeprefix(mark)
        if len(row) != width or not cell[:1].isalnum():
            return False
        # Above plain numbers, it is a row that someone has commented out.
        if header.column_kinds([each for each in below if mark not in each[0]])[:1] != ["text"]:
            return False
        verdict = self.judge(position)
        if re.fullmatch(r"[A-Z-]*\d\S*", cell) and verdict is not Verdict.HEADER:
            return True
        return width > 1 and verdict is Verdict.DATA

    def doubtful_comments(self, lines: list[int], certain: bool) -> list[Notice]:
        """Warn of comments that could be data, or the real header. `lines` gave the names."""
        # Above a header that is beyond doubt, nothing belongs to the table, unless it is numbered.
        settled = lines and certain and lines[0] not in self.wide_comments
        numbered = any(header.NUMBERED.match(self.rows[n][0]) for n in self.wide_comments)
        if (numbered or not settled) and (
            rows := [n for n in self.wide_comments if n not in lines]
        ):
            wording = f"Left out {self.name(rows)} as comments{{}}, though as wide as the table. "
            wording += "To read from there, give `header`."
            text = " ".join(filled(self.rows[rows[0]]))
            return [Notice.of(wording, text, header=[rows[0] + self.first_number])]
        return []

    def names_columns(self, position: int, next_row: Verdict) -> bool:
        """Whether this last comment is the header, as in VCF. If so, take its mark off."""
        row, width = self.rows[position], self.width(position + 1)
        first = row[0].lstrip().lstrip(self.comment or "").strip()
        names = [first, *row[1:]] if first or len(row) == width else row[1:]
        if self.comment and self.rows[self.live[0]][0].lstrip().startswith(self.comment):
            next_row = Verdict.DATA  # It would have been left out otherwise.
        if width == 1:
            fits = next_row is Verdict.DATA and len(first.split()) == 1
        else:
            tight = not row[0].lstrip().lstrip(self.comment or "").startswith(" ")
            fits = len(names) == width and len(filled(names)) >= max(width - 1, 2)
            fits &= next_row is Verdict.DATA or (next_row is not Verdict.HEADER and tight)
        if not fits or header.judge(names, self.below(position)) is Verdict.DATA:
            return False
        if not re.match(r"# of\b", row[0]):
            self.rows[position] = names
        return True
