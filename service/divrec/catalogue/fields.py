"""The values that items have now, and finding the items that pass some clauses."""

import copy
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from divrec.errors import DivrecError
from divrec.model.arrays import NO_ROWS, Ragged, Rows, extended
from divrec.model.attributes import CATEGORY, GROUP, LARGEST_NUMBER, Pairs, Record, key_of, pairs_of
from divrec.model.contents import Model
from divrec.ranking.conditions import RULED_OUT, Clause, Values

KEPT_NUMBERINGS = 8


class Numbering(NamedTuple):
    """Each item's values of some fields, as places in `pairs`. One more row, for unknown items, is empty."""

    of_items: Ragged
    pairs: Pairs

    def replaced(self, names: Sequence[str], rows: Rows, values: Ragged, size: int) -> "Numbering":
        values = values.where(np.isin(values.values.real, list(map(key_of, names))))
        pairs, places = np.unique(np.append(self.pairs, values.values), return_inverse=True)
        old, new = np.split(places.astype(np.int32), [len(self.pairs)])
        kept = Ragged(self.of_items.starts, old[self.of_items.values])
        return Numbering(kept.replaced(rows, Ragged(values.starts, new), size + 1), pairs)


class Fields:
    """An immutable snapshot: the model's table, and a small one of the items changed since."""

    def __init__(self, model: Model) -> None:
        self._trained = trained = model.attributes
        self.size = len(model.items)
        self._ranks = np.empty_like(model.by_popularity)
        self._ranks[model.by_popularity] = np.arange(len(self._ranks))
        self._groups = trained.groups(len(model.items))
        self._lacking: dict[float, Rows] = {}
        self._numberings: dict[tuple[str, ...], Numbering] = {}
        self._records: dict[int, Record] = {}
        self._changed_rows = NO_ROWS
        self.values = Values(trained.of_items, pairs_of([]))

    def changed(self, records: Mapping[int, Record], size: int) -> "Fields":
        fields, rows = copy.copy(self), np.array(list(records), np.int32)
        fields._records = {**self._records, **records}
        first_changed = np.array([row for row in records if row not in self._records], np.int32)
        fields._changed_rows = np.append(self._changed_rows, first_changed)
        # A field that no rule can name marks the item as changed, even if it has no other.
        pairs = pairs_of({**record, "": True} for record in records.values())
        fields.values = self.values._replace(changed=self.values.changed.replaced(rows, pairs, size))
        fields.size, fields._numberings = (
            size,
            {names: each.replaced(names, rows, pairs, size) for names, each in self._numberings.items()},
        )
        return fields

    def record(self, row: int) -> Record:
        return self._records[row] if row in self._records else self._trained.record(row)

    def is_changed(self, row: int) -> bool:
        return row in self._records

    def numbering(self, names: tuple[str, ...]) -> Numbering:
        """It takes a pass over the catalogue, so the latest few are kept, and follow the changes."""
        if (found := self._numberings.get(names)) is None:
            trained, rows = self._trained, self._changed_rows
            places = np.r_[*map(trained.span, names)].astype(np.intp)
            found = Numbering(trained.postings.take(places).inverted(len(self._ranks)), trained.pairs[places])
            found = found.replaced(names, rows, self.values.changed.take(rows), self.size)
            self._numberings = dict([*self._numberings.items(), (names, found)][-KEPT_NUMBERINGS:])
        return found

    def groups(self) -> Rows:
        """A number for each item's group, or -1."""
        groups, changed, trained = (
            extended(self._groups, self.size, -1),
            self.values.changed,
            self._trained.pairs,
        )
        is_group = changed.values.real == key_of(GROUP)
        pairs = changed.values[is_group]
        first, end = trained.searchsorted(pairs), trained.searchsorted(pairs, "right")
        others = len(trained) + np.unique(pairs, return_inverse=True)[1]
        groups[self._changed_rows] = -1
        groups[changed.owners[is_group]] = np.where(first < end, first, others)
        return groups

    def check(self, option: str, field: str) -> None:
        names = (CATEGORY, GROUP, *self._trained.names)
        if field not in names and not (field and key_of(field) in self.values.changed.values.real):
            by_spelling = {name.casefold(): name for name in names}
            close = get_close_matches(field[:100].casefold(), by_spelling, 1, 0.5)
            hint = f"; did you mean {by_spelling[close[0]]!r}?" if close else ""
            raise DivrecError(f"{option}: unknown field {field[:100]!r}{hint}")

    def is_text(self, field: str) -> bool:
        """Whether it has values, and none of them is a number."""
        if self._trained.has_numbers(field):
            return False
        every, changed = self._trained.span(field), self.values.changed.values
        keys = changed.imag[changed.real == key_of(field)]
        has_values = every.start < every.stop or len(keys) > 0 or field in (CATEGORY, GROUP)
        return has_values and not (keys <= LARGEST_NUMBER).any()

    def candidates(self, filters: Sequence[Clause], most: float) -> Rows | None:
        """Rows, with repeats, among which are all that pass; or None if that takes more than `most`."""
        count, lists, chosen, lacking = min(map(self._postings, filters), key=lambda found: found[0])
        if count + len(self._changed_rows) > most:
            return None
        return np.concatenate([lists.take(chosen).values, lacking, self._changed_rows])

    def ranks(self, rows: Rows) -> Rows:
        """Places in the order of popularity, where added items come last."""
        return np.where(rows < len(self._ranks), self._ranks.take(rows, mode="clip"), rows)

    def _postings(self, clause: Clause) -> tuple[int, Ragged, np.typing.NDArray[np.intp], Rows]:
        """How many trained items could pass: those in some of the lists, and those that lack the field."""
        bounds = np.full(len(clause.edges) + 2, complex(clause.field))
        bounds.imag = -np.inf, *clause.edges, np.inf
        starts, rows = self._trained.postings
        # The lists are outside and inside the clause by turns.
        lists = Ragged(starts[self._trained.pairs.searchsorted(bounds)], rows)
        wants_inside = clause.outside == RULED_OUT
        chosen, lacking = np.arange(wants_inside, lists.size, 2), NO_ROWS
        if not wants_inside:
            if clause.field not in self._lacking:
                lacks = np.ones(len(self._ranks), np.bool_)
                lacks[rows[lists.starts[0] : lists.starts[-1]]] = False
                self._lacking[clause.field] = np.flatnonzero(lacks).astype(np.int32)
            lacking = self._lacking[clause.field]
        return int(lists.lengths[chosen].sum()) + len(lacking), lists, chosen, lacking
