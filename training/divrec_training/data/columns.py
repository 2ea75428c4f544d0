"""Which row of a table is its header, and which columns could play each role, going by their names."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from divrec.errors import DivrecError
from divrec_training.data import names
from divrec_training.data.names import GIVEN, Name, spelling
from divrec_training.data.options import NO_COLUMN, DataOptions

HEADER_SEARCH_ROWS = 50
# The roles that several columns may share.
SEVERAL = ("category", "status", "stock", "attribute", "key")
REQUIRED = ("user", "item")
# The roles that either source may fill.
DESCRIPTIONS = ("category", "title", "group")
ROW_FOR_EACH = "export a row for each item of an order"
POSITIONS = re.compile(r"(\d{1,5})(?:-(\d{1,5}))?")


@dataclass
class Table:
    """The chosen columns of a source. Each is named for its role, or `ROLE NAME` in one of SEVERAL."""

    name: str
    frame: pl.DataFrame
    columns: dict[str, list[str]]
    """The source's own names for the columns in each role."""
    header: list[str]
    notes: list[str] = field(default_factory=list)

    def reject(self, role: str, value: object, problem: str) -> DivrecError:
        return DivrecError(f"{self.name}: {str(value)[:80]!r} in {self.columns[role][0]!r} {problem}")


@dataclass
class Source:
    """The columns that may be needed, under their own names, before `choice` gives them roles."""

    name: str
    layout: "Layout"
    frame: pl.DataFrame
    header: list[str]
    """Distinct names for all the columns."""
    has_header: bool
    candidates: dict[str, dict[str, Name]]
    """For each role, the best first."""
    notes: list[str] = field(default_factory=list)

    def note_skipped(self, lines: int) -> None:
        if lines:
            self.notes.append(f"{self.name}: skipped {lines} line(s) above the header")

    def listing(self) -> str:
        listing = f"its columns are {', '.join(map(repr, self.header[:30]))}"
        if not self.has_header:
            listing = f"it has no header, so give a position from 1 to {len(self.header)}"
        return listing + " (if it has more columns, pass --separator)" * (len(self.header) == 1)

    def lacking(self) -> list[str]:
        """The roles that need a column, or were given one, and have no candidate."""
        given = {role for role, text in self.layout.given.items() if text and text.lower() != NO_COLUMN}
        return [role for role, found in self.candidates.items() if not found and role in {*REQUIRED, *given}]


@dataclass(frozen=True)
class Layout:
    """What to look for in the interactions, or in the items."""

    kind: str
    usual: dict[str, dict[str, Name]]
    given: dict[str, str | None]

    @classmethod
    def of_interactions(cls, options: DataOptions) -> "Layout":
        given = {role: getattr(options, f"{role}_column") for role in names.IN_INTERACTIONS}
        # With a catalogue, the positions of these count its columns.
        given |= {
            role: NO_COLUMN for role in DESCRIPTIONS if options.items and POSITIONS.match(given[role] or "")
        }
        return cls("interactions", names.IN_INTERACTIONS, given)

    @classmethod
    def of_items(cls, options: DataOptions) -> "Layout":
        given = {role: getattr(options, f"{role}_column") for role in (*DESCRIPTIONS, "stock", "attribute")}
        given |= dict.fromkeys(("children", "row kind"), options.group_column and NO_COLUMN)
        return cls("items", names.IN_ITEMS, given | {"item": options.items_id_column})

    def flag(self, role: str) -> str:
        return "--items-id-column" if (self.kind, role) == ("items", "item") else f"--{role}-column"

    def header_row(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The row with the most known column names, or else a first row of words above rows with digits."""
        known = {
            role: {spelling(self.given[role] or "")}
            | {text for text, name in usual.items() if not name.is_weak}
            for role, usual in self.usual.items()
            if role in self.given
            and role not in ("stock", "status")  # "active" is as often a value as a name
        }
        any_name, id_names = set().union(*known.values()), known["item"].union(known.get("user", ()))

        def evidence(row: int) -> tuple[int, int]:
            cells = {spelling(cell) for cell in rows[row]} - {""}
            words = {cell for cell in cells if not cell.isdigit()}
            found = len(words & any_name)
            # One known word may be data: a genre called "Action", or "Movie" beside a number.
            return (found if found > 1 or (words == cells and words & id_names) else 0), len(cells)

        filled = [row for row, cells in enumerate(rows) if "".join(cells).strip()]
        if filled and evidence(best := max(filled, key=evidence))[0]:
            return best
        digits = [bool(re.search(r"\d", "".join(rows[row]))) for row in filled]
        if len(filled) < 2 or digits[0] or not all(digits[1:]):
            return None
        is_title = len(rows[filled[0]]) == 1 < len(rows[filled[1]])
        return None if is_title else filled[0]

    def candidates(self, role: str, header: Sequence[str]) -> dict[int, Name]:
        """The positions that could play a role, the best first."""
        if (given := self.given.get(role)) is not None:
            parts = given.split(",") if role in SEVERAL and given not in header else [given]
            matches = [] if given.lower() == NO_COLUMN else [_given(part.strip(), header) for part in parts]
            return {at: Name(GIVEN, str(at), 0) for match in matches for at in match if all(matches)}
        if self.kind == "items" and role == "item" and not any(header):
            return {0: Name(GIVEN, "", 0)}
        found = {at: name for at, cell in enumerate(header) if (name := names.match(cell, role, self.usual))}
        return dict(sorted(found.items(), key=lambda pair: (pair[1].rank, pair[1].ending)))

    def take(self, name: str, header: Sequence[str], read: Callable[[list[int]], pl.DataFrame]) -> Source:
        """`header` is all blanks for a table without one. `read` returns the columns at some positions."""
        header = [cell.strip() for cell in header]
        found = {role: self.candidates(role, header) for role in self.usual}
        uses = Counter(header)
        labels = [
            cell if cell and uses[cell] == 1 else f"{cell or 'column'} {at + 1}"
            for at, cell in enumerate(header)
        ]
        wanted = sorted({at for positions in found.values() for at in positions})
        cells = read(wanted).get_columns() if wanted else []
        frame = pl.DataFrame({labels[at]: column for at, column in zip(wanted, cells, strict=True)})
        candidates = {role: {labels[at]: rank for at, rank in ranks.items()} for role, ranks in found.items()}
        return Source(name, self, frame, labels, any(header), candidates)


def _given(given: str, header: Sequence[str]) -> list[int]:
    if given in header:
        return [at for at, cell in enumerate(header) if cell == given]
    if span := POSITIONS.fullmatch(given):
        first, last = int(span[1]), int(span[2] or span[1])
        return list(range(first - 1, last)) if first >= 1 and last <= len(header) else []
    return [at for at, cell in enumerate(header) if cell and spelling(cell) == spelling(given)]
