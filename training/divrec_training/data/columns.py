"""Which row of a table is its header, and which column plays which role."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from divrec.errors import DivrecError
from divrec.model.events import plain
from divrec_training.data import names
from divrec_training.data.names import Name
from divrec_training.data.options import NO_COLUMN, DataOptions

HEADER_SEARCH_ROWS = 50
# The roles that several columns may share.
SEVERAL = ("category", "stock", "attribute")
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

    def note_skipped(self, lines: int) -> None:
        if lines:
            self.notes.append(f"{self.name}: skipped {lines} line(s) above the header")

    def reject(self, role: str, value: object, problem: str) -> DivrecError:
        return DivrecError(f"{self.name}: {str(value)[:80]!r} in {self.columns[role][0]!r} {problem}")


@dataclass(frozen=True)
class Layout:
    """What to look for in the interactions, or in the items."""

    kind: str
    usual: dict[str, dict[str, Name]]
    given: dict[str, str | None]
    may_be_elsewhere: tuple[str, ...] = ()
    """Roles whose given name may belong to the other source."""

    @classmethod
    def of_interactions(cls, options: DataOptions) -> "Layout":
        given = {role: getattr(options, f"{role}_column") for role in names.IN_INTERACTIONS}
        shared = ("category", "title") if options.items else ()
        # With a catalogue, the positions of these count its columns.
        given |= {role: NO_COLUMN for role in shared if POSITIONS.match(given[role] or "")}
        return cls("interactions", names.IN_INTERACTIONS, given, shared)

    @classmethod
    def of_items(cls, options: DataOptions, log: Table | None) -> "Layout":
        found = log.columns if log else {}
        same_name = {plain(name): Name(-1, name, 0) for name in found.get("item", [])}
        usual = names.IN_ITEMS | {"item": names.IN_ITEMS["item"] | same_name}
        given = {
            "item": options.items_id_column,
            "category": options.category_column,
            "title": options.title_column,
            "stock": options.stock_column,
            "group": options.group_column,
        }
        return cls("items", usual, given, tuple(role for role in ("category", "title") if role in found))

    def header_row(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The row with the most known column names, or else a first row of words above rows with digits."""
        known = {role: {*usual, plain(self.given[role] or "")} for role, usual in self.usual.items()}
        known.pop("stock", None)  # "active" and "available" are as often values as names
        any_name, id_names = set().union(*known.values()), known["item"].union(known.get("user", ()))

        def evidence(row: int) -> tuple[int, int]:
            cells = {plain(cell) for cell in rows[row]} - {""}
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

    def take(self, name: str, header: Sequence[str], read: Callable[[dict[int, str]], pl.DataFrame]) -> Table:
        """Choose among `header`, which is all blanks for a table without one.

        `read` gets the chosen positions, each with its role, and returns those columns in that order.
        """
        header = [cell.strip() for cell in header]
        chosen: dict[str, list[int]] = {}
        # Flags first, so that a column which the user gave one role is not found for another.
        for role in sorted(self.usual, key=lambda role: self.given[role] is None):
            taken = {position for positions in chosen.values() for position in positions}
            if positions := self._choose(name, role, header, taken):
                chosen[role] = positions
        if chosen["item"] == chosen.get("user"):
            raise DivrecError(f"{name}: --user-column and --item-column are the same column")
        if self.kind == "items":
            taken = {position for positions in chosen.values() for position in positions}
            chosen["attribute"] = [at for at, cell in enumerate(header) if cell and at not in taken]

        uses = Counter(header)
        labels = [
            cell if cell and uses[cell] == 1 else f"{cell or 'column'} {at + 1}"
            for at, cell in enumerate(header)
        ]
        # Ids come last, so that a column with two roles is read as ids are.
        wanted = {at: role for role in reversed([*self.usual, "attribute"]) for at in chosen.get(role, [])}
        cells = dict(zip(wanted, read(wanted).get_columns(), strict=True))
        frame = pl.DataFrame(
            {
                f"{role} {labels[at]}" if role in SEVERAL else role: cells[at]
                for role, positions in chosen.items()
                for at in positions
            }
        )
        roles = [role for role in [*self.usual, "attribute"] if chosen.get(role)]
        return Table(name, frame, {role: [labels[at] for at in chosen[role]] for role in roles}, labels)

    def _choose(self, name: str, role: str, header: list[str], taken: set[int]) -> list[int]:
        flag = "--items-id-column" if (self.kind, role) == ("items", "item") else f"--{role}-column"
        required = role in ("user", "item")
        listing = f"its columns are {', '.join(map(repr, header[:30]))}"
        if not any(header):
            listing = f"it has no header, so give a position from 1 to {len(header)}"
        if len(header) == 1:
            listing += " (if it has more columns, pass --separator)"

        if (given := self.given[role]) is None:
            found = _usual(self.usual[role], header, taken)
            if not any(header) and self.kind == "items" and required:
                return [0]
        elif given.lower() == NO_COLUMN:
            found = []
        else:
            parts = given.split(",") if role in SEVERAL and given not in header else [given]
            matches = [_given(part.strip(), header) for part in parts]
            if not all(matches) and role not in self.may_be_elsewhere:
                raise DivrecError(f"{name} has no column {given!r} ({flag}); {listing}")
            found = list(dict.fromkeys(at for match in matches for at in match)) if all(matches) else []
        if len(found) > 1 and role not in SEVERAL:
            rivals = " or ".join(f"{header[at]!r} (column {at + 1})" for at in found)
            raise DivrecError(f"{name}: the {role} column could be {rivals}; choose with {flag}")
        if required and not found:
            raise DivrecError(f"{name}: found no {role} column; name it with {flag}; {listing}")
        return found


def _usual(usual: dict[str, Name], header: list[str], taken: set[int]) -> list[int]:
    found = {at: usual[plain(cell)] for at, cell in enumerate(header) if plain(cell) in usual}
    found = {at: name for at, name in found.items() if at not in taken}
    if not found:
        return []
    best = min(found.values())
    return [
        at
        for at, name in found.items()
        if name.rank == best.rank and (name.stem != best.stem or name == best)
    ]


def _given(given: str, header: list[str]) -> list[int]:
    if given in header:
        return [at for at, cell in enumerate(header) if cell == given]
    if span := POSITIONS.fullmatch(given):
        first, last = int(span[1]), int(span[2] or span[1])
        return list(range(first - 1, last)) if first >= 1 and last <= len(header) else []
    return [at for at, cell in enumerate(header) if cell and plain(cell) == plain(given)]
