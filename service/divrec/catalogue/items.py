"""The items on offer now: the model's, plus the changes made since it was trained."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from divrec.errors import DivrecError
from divrec.model.arrays import Flags, Ragged, Rows
from divrec.model.parts import Model
from divrec.ranking.match import Shelf
from divrec.ranking.select import Variety


class ItemChange(NamedTuple):
    """None leaves the model's value."""

    available: bool = True
    categories: Sequence[str] | None = None
    title: str | None = None


class Catalogue:
    """An immutable snapshot. Rows past the model's are new items."""

    def __init__(self, model: Model, changes: Mapping[str, ItemChange] | None = None) -> None:
        self.model = model
        self.new_ids: list[str] = []
        self._new_rows: dict[str, int] = {}
        self._category_rows = {model.categories[row]: row for row in range(len(model.categories))}
        self.category_count = max(int(model.item_categories.values.max()) + 1, len(model.categories))
        changes, clusters = changes or {}, (len(model.categories), self.category_count)
        changed = dict(zip(self._admit(list(changes)).tolist(), changes.values(), strict=True))
        self.size = len(model.items) + len(self.new_ids)
        self.retitled = {row: change.title for row, change in changed.items() if change.title is not None}
        self.categories = self._recategorised(changed)
        self._category_names = {row: name for name, row in self._category_rows.items()}

        new_rows = np.arange(len(model.items), self.size, dtype=np.int32)
        self._by_popularity = np.append(model.by_popularity, new_rows)
        # Each category's items, most popular first: as places in that order, and as rows.
        self._places = self.categories.take(self._by_popularity).inverted(self.category_count)
        self._members = Ragged(self._places.starts, self._by_popularity[self._places.values])
        available = np.ones(self.size, np.bool_)
        available[[row for row, change in changed.items() if not change.available]] = False
        self.shelf = self._stocked(available, *self._stand_ins())
        kernel = model.kernel
        usual_tags = float(np.quantile(model.item_categories.lengths, 0.95, method="higher"))
        terms = kernel.ridge, kernel.factor_weight, kernel.category_weight, usual_tags, clusters
        factor_rows = self.shelf.stand_ins
        self.variety = Variety(kernel.factors, factor_rows, self.categories, self.category_count, *terms)

    def restocked(self, available: Mapping[str, bool]) -> "Catalogue":
        """A copy in which these items, all of which it must have, are on or off offer."""
        flags, catalogue = self.shelf.eligible.copy(), copy.copy(self)
        flags[self.rows(list(available))] = list(available.values())
        catalogue.shelf = self._stocked(flags, self.shelf.stand_ins, self.shelf.followers)
        return catalogue

    def row(self, item_id: str) -> int | None:
        row = self.model.items.row(item_id)
        return self._new_rows.get(item_id) if row is None else row

    def find(self, item_ids: Sequence[str]) -> Rows:
        """-1 for an unknown id."""
        rows = self.model.items.rows(item_ids)
        if self._new_rows:
            for at in np.flatnonzero(rows < 0).tolist():
                rows[at] = self._new_rows.get(item_ids[at], -1)
        return rows

    def rows(self, item_ids: Sequence[str]) -> Rows:
        """Unknown ids are left out."""
        rows = self.find(item_ids)
        return rows[rows >= 0]

    def is_new(self, row: int) -> bool:
        return row >= len(self.model.items)

    def item_id(self, row: int) -> str:
        return self.new_ids[row - len(self.model.items)] if self.is_new(row) else self.model.items[row]

    def title(self, row: int) -> str:
        return self.retitled.get(row, "" if self.is_new(row) else self.model.titles[row])

    def category_names(self, row: int) -> list[str]:
        names = self._category_names
        return [names[category] for category in self.categories.at(row).tolist() if category in names]

    def category_rows(self, names: Iterable[str]) -> list[int]:
        try:
            return [self._category_rows[name] for name in names]
        except KeyError as error:
            raise DivrecError(f"unknown category {error.args[0]!r}") from None

    def in_categories(self, category_rows: Iterable[int]) -> Flags:
        inside = np.zeros(self.size, np.bool_)
        for category in category_rows:
            inside[self._members.at(category)] = True
        return inside

    def _admit(self, item_ids: Sequence[str]) -> Rows:
        rows = self.model.items.rows(item_ids)
        for at in np.flatnonzero(rows < 0).tolist():
            rows[at] = self._new_rows[item_ids[at]] = len(self.model.items) + len(self.new_ids)
            self.new_ids.append(item_ids[at])
        return rows

    def _stocked(self, available: Flags, stand_ins: Rows, followers: Rows) -> Shelf:
        on_offer = self._places.where(available[self._members.values])
        best_places = on_offer.values[on_offer.starts[:-1][on_offer.lengths > 0]]
        champions = self._by_popularity[np.unique(best_places)]
        return Shelf(available, int(np.count_nonzero(available)), stand_ins, followers, champions)

    def _recategorised(self, changed: Mapping[int, ItemChange]) -> Ragged:
        trained = self.model.item_categories
        lists = {row: change.categories for row, change in changed.items() if change.categories is not None}
        if not lists and not self.new_ids:
            return trained
        for names in lists.values():
            for name in names:
                if name not in self._category_rows:
                    self._category_rows[name] = self.category_count
                    self.category_count += 1
        fresh = Ragged.from_lists(self.category_rows(dict.fromkeys(names)) for names in lists.values())
        rows = np.array(list(lists), np.int32)
        kept = ~np.isin(trained.owners, rows)
        owners = np.concatenate([trained.owners[kept], rows[fresh.owners]])
        return Ragged.from_pairs(owners, np.concatenate([trained.values[kept], fresh.values]), self.size)

    def _stand_ins(self) -> tuple[Rows, Rows]:
        """A new item is ranked like a fairly popular item of its first known category.

        Each one takes the next such item down, so that a thousand arrivals do not flood one spot.
        """
        model = self.model
        stand_ins, followers = np.arange(self.size, dtype=np.int32), np.full(self.size, -1, np.int32)
        trained = self._members.where(self._members.values < len(model.items))
        arrivals: Counter[int] = Counter()
        for row in range(len(model.items), self.size):
            category = next((c for c in self.categories.at(row).tolist() if len(trained.at(c))), -1)
            peers = trained.at(category) if category >= 0 else model.by_popularity
            stand_in = stand_ins[row] = peers[(len(peers) // 10 + arrivals[category]) % len(peers)]
            followers[row], followers[stand_in] = followers[stand_in], row
            arrivals[category] += 1
        return stand_ins, followers
