"""The items on offer now: the model's, plus the changes made since it was trained."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import orjson

from divrec.catalogue.fields import Fields
from divrec.catalogue.new_items import chains_of, choose_stand_ins, discounts_of
from divrec.catalogue.paths import parents_of, with_categories
from divrec.catalogue.scope import Scopes
from divrec.catalogue.terms import look_up, terms_of
from divrec.catalogue.variants import link_variants
from divrec.model.arrays import Ragged, Rows, extended
from divrec.model.attributes import CATEGORY, GROUP, Record, Value, attributes_in, record_of
from divrec.model.contents import Model
from divrec.ranking.facets import Description, Weighted, facet_rows
from divrec.ranking.first_page import Categories
from divrec.ranking.question import Facets, Inventory
from divrec.ranking.select import Variety


class ItemChange(NamedTuple):
    """None leaves the model's value. An id that the model lacks is an item once it has a description."""

    available: bool | None = None
    categories: Sequence[str] | None = None
    title: str | None = None
    group_id: str | None = None
    """Empty for no group."""
    attributes: Mapping[str, Value | None] | None = None
    """Those that differ from the model's. None takes one away."""
    announced: bool | None = None
    """Whether it gets more exposure than dead stock while it has no events; by default, if described."""

    @property
    def describes(self) -> bool:
        return self.categories is not None or self.title is not None


class Catalogue:
    """An immutable snapshot. Rows past the model's are the items added since."""

    def __init__(self, model: Model, changes: Mapping[str, ItemChange] | None = None) -> None:
        self.model, self.size = model, len(model.items)
        self.new_ids: list[str] = []
        self.retitled: dict[int, str] = {}
        self.withdrawn: frozenset[str] = frozenset()
        """Ids that are no item, and that the shop has called unavailable."""
        self._new_rows: dict[str, int] = {}
        self._category_rows = {model.categories[row]: row for row in range(len(model.categories))}
        self.names_of_categories = {row: name for name, row in self._category_rows.items()}
        self._paths = with_categories({}, self._category_rows)
        self.fields = Fields(model)
        self._available, self._alike = model.offered, model.stand_ins
        self._announced = np.zeros(self.size, np.bool_)
        self._shares = np.exp(model.popularity) / np.exp(model.popularity).sum()
        self._trained_count = count = max(int(model.item_categories.values.max()) + 1, len(model.categories))
        categories, kernel = model.item_categories, model.kernel
        self.facets = Facets(categories, count, categories, model.terms.of_items, model.terms.norms)
        self._most_categories = float(np.quantile(categories.lengths, 0.95, method="higher"))
        self._parents = parents_of(self.names_of_categories, count)
        self.variety = Variety.of(
            kernel, model.stand_ins, self.facet_rows(kernel.facets)
        ).without_flat_gains()
        self._index_categories()
        # As trained, so that an item's stand-in does not depend on the order of the changes.
        self._peers = Ragged(self._places.starts, self._by_popularity[self._places.values])
        self._known = self._by_popularity[self._has_events[self._by_popularity]]
        self._link_variants()
        self.scopes = Scopes(self.fields, self._by_popularity, self._paths)
        self._apply(changes or {})

    def changed(self, changes: Mapping[str, ItemChange]) -> "Catalogue":
        """A copy in which each of these replaces the item's earlier change. Only their items are looked at.

        An added item keeps its row, so it cannot be taken back this way: build a new catalogue for that.
        """
        catalogue = copy.copy(self)
        catalogue._apply(changes)
        return catalogue

    @property
    def categories(self) -> Ragged:
        return self.facets.categories

    @property
    def category_count(self) -> int:
        return self.facets.category_count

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

    def is_added(self, row: int) -> bool:
        return row >= len(self.model.items)

    def item_id(self, row: int) -> str:
        return self.new_ids[row - len(self.model.items)] if self.is_added(row) else self.model.items[row]

    def title(self, row: int) -> str:
        return self.retitled[row] if row in self.retitled else self._trained_title(row)

    def category_names(self, row: int) -> list[str]:
        names = self.names_of_categories
        return [names[category] for category in self.categories.at(row).tolist() if category in names]

    @property
    def named_categories(self) -> Categories:
        return Categories(self.categories, len(self.model.categories), self._trained_count)

    def attributes(self, row: int) -> dict[str, Value]:
        return attributes_in(self.fields.record(row))

    def group_id(self, row: int) -> str:
        return str(self.fields.record(row).get(GROUP, ""))

    def facet_rows(self, weights: Mapping[str, float], rows: Rows | None = None) -> Weighted:
        """The kernel's rows under these weights, by default of all items."""
        terms, categories = self.facets.terms, self.categories
        if rows is not None:
            terms, categories = terms.take(rows), categories.take(rows)
        items = Description(terms, categories, self._parents, self._most_categories)
        return facet_rows(weights, self.model.terms, items)

    def _trained_title(self, row: int) -> str:
        return "" if self.is_added(row) else self.model.titles[row]

    def _apply(self, changes: Mapping[str, ItemChange]) -> None:
        """Whatever it changes is replaced, never written to, because earlier snapshots share it."""
        first_added, by_row = self.size, self._admit(changes)
        rows = np.array(list(by_row), np.int32)
        offered = extended(self.model.offered, self.size, True)
        stock = [offered[row] if c.available is None else c.available for row, c in by_row.items()]
        self._available = extended(self._available, self.size, True)
        self._announced = extended(self._announced, self.size, False)
        self._available[rows] = stock
        self._announced[rows] = [c.describes if c.announced is None else c.announced for c in by_row.values()]
        self._announced[self.model.arrivals] = True
        described = {*self._retitle(by_row), *self._recategorise(by_row), *range(first_added, self.size)}
        before, refilled = self.fields, self._refill(by_row)

        def differing(*names: str) -> list[int]:
            records = ((row, before.record(row), self.fields.record(row)) for row in refilled)
            return [row for row, old, new in records if any(old.get(n) != new.get(n) for n in names)]

        described.update(differing(*self.model.terms.attributes))
        # An item with events keeps its terms until the next training: its behaviour says more.
        if new := sorted(row for row in described if self.is_added(row) or self.model.is_new[row]):
            self._describe(new)
        if described:
            self._weigh(np.array(list(described), np.int32))
        if new or differing(GROUP):
            self._link_variants()
        if self.fields is not before:
            self.scopes = Scopes(self.fields, self._by_popularity, self._paths)
        self._take_stock()

    def _admit(self, changes: Mapping[str, ItemChange]) -> dict[int, ItemChange]:
        rows = dict(zip(changes, self.find(list(changes)).tolist(), strict=True))
        unknown = [item_id for item_id, row in rows.items() if row < 0]
        if added := [item_id for item_id in unknown if changes[item_id].describes]:
            rows |= (new_rows := dict(zip(added, range(self.size, self.size + len(added)), strict=True)))
            self.new_ids, self._new_rows = self.new_ids + added, self._new_rows | new_rows
            self.size += len(added)
        if unknown:
            gone = {
                item_id for item_id in unknown if rows[item_id] < 0 and changes[item_id].available is False
            }
            self.withdrawn = self.withdrawn.difference(unknown) | gone
        return {row: changes[item_id] for item_id, row in rows.items() if row >= 0}

    def _retitle(self, changes: Mapping[int, ItemChange]) -> Iterable[int]:
        titles = {
            row: title
            for row, change in changes.items()
            if (title := self._trained_title(row) if change.title is None else change.title)
            != self.title(row)
        }
        if titles:
            self.retitled = self.retitled | titles
        return titles

    def _recategorise(self, changes: Mapping[int, ItemChange]) -> Iterable[int]:
        count, trained, present = self.category_count, self.model.item_categories, self.categories
        named = dict.fromkeys(name for change in changes.values() for name in change.categories or ())
        if fresh := dict(enumerate((name for name in named if name not in self._category_rows), count)):
            self.names_of_categories = self.names_of_categories | fresh
            self._category_rows = {name: row for row, name in self.names_of_categories.items()}
            self._paths = with_categories(self._paths, fresh.values())
            self._parents = parents_of(self.names_of_categories, count + len(fresh))
        lists = {}
        for row, change in changes.items():
            if change.categories is not None:
                wanted = [self._category_rows[name] for name in dict.fromkeys(change.categories)]
            else:
                wanted = [] if self.is_added(row) else trained.at(row).tolist()
            if row >= present.size or wanted != present.at(row).tolist():
                lists[row] = wanted
        if lists:
            rows, count = np.array(list(lists), np.int32), count + len(fresh)
            categories = present.replaced(rows, Ragged.from_lists(lists.values()), self.size)
            self.facets = self.facets._replace(categories=categories, category_count=count)
            self._index_categories()
        return lists

    def _refill(self, changes: Mapping[int, ItemChange]) -> list[int]:
        """The rows whose fields now have other values."""
        records: dict[int, Record] = {}
        for row, change in changes.items():
            categories = None if change.categories is None else list(change.categories)
            given = {CATEGORY: categories, GROUP: change.group_id}
            values = {name: value for name, value in given.items() if value is not None}
            if values or change.attributes or self.fields.is_changed(row):
                record = record_of(
                    {**self.model.attributes.record(row), **values, **(change.attributes or {})}
                )
                if orjson.dumps(record) != orjson.dumps(self.fields.record(row)):  # to Python, True is 1
                    records[row] = record
        if records or self.size > self.fields.size:
            self.fields = self.fields.changed(records, self.size)
        return list(records)

    def _link_variants(self) -> None:
        """A variant without events behaves as its lead does, if that has some."""
        self._leads, self._next_variant = link_variants(self.fields.groups(), self._by_popularity)
        has_events, leads = self._has_events, self._leads
        self._stand_ins = np.where(has_events[leads] & ~has_events, leads, self._alike)
        self._is_new = leads[self._stand_ins] != leads

    def _index_categories(self) -> None:
        """List each category's items by popularity. `_places` has the ranks of those with events."""
        model = self.model
        self._by_popularity = np.append(
            model.by_popularity, np.arange(len(model.items), self.size, dtype=np.int32)
        )
        places = self.categories.take(self._by_popularity).inverted(self.category_count)
        self.facets = self.facets._replace(members=Ragged(places.starts, self._by_popularity[places.values]))
        self._has_events = extended(model.stand_ins == np.arange(len(model.items)), self.size, False)
        self._places = places.where(self._has_events[self.facets.members.values])

    def _describe(self, rows: list[int]) -> None:
        """Give items without events their terms and their stand-ins."""
        model, facets = self.model, self.facets
        described = [
            terms_of(self.title(row), self.fields.record(row), model.terms.attributes) for row in rows
        ]
        lists, norms = look_up(model.terms, described)
        fallbacks = [self._peers_of(row) for row in rows]
        self._alike = extended(self._alike, self.size, 0)
        item_ids = list(map(self.item_id, rows))
        self._alike[rows] = choose_stand_ins(model.terms, model.popularity, item_ids, lists, norms, fallbacks)
        terms = facets.terms.replaced(np.array(rows, np.int32), lists, self.size)
        self.facets = facets._replace(terms=terms, term_norms=extended(facets.term_norms, self.size, 1))
        self.facets.term_norms[rows] = norms

    def _weigh(self, rows: Rows) -> None:
        facets = self.variety.facets.replaced(
            rows, self.facet_rows(self.model.kernel.facets, rows), self.size
        )
        self.variety = self.variety._replace(facets=facets, value_count=facets.value_count)

    def _peers_of(self, row: int) -> Rows:
        """The items with events in its first category that has any, or else in any; by popularity."""
        trained = (self._peers.at(at) for at in self.categories.at(row).tolist() if at < self._peers.size)
        return next(filter(len, trained), self._known)

    def _take_stock(self) -> None:
        available, stand_ins, is_new = self._available, self._stand_ins, self._is_new
        on_offer = self._places.where(available[self._by_popularity][self._places.values])
        best_places = on_offer.values[on_offer.starts[:-1][on_offer.lengths > 0]]
        listable = available & (self._leads == np.arange(self.size)) if len(self._next_variant) else available
        self.inventory = Inventory(
            available=available,
            available_count=int(np.count_nonzero(available)),
            stand_ins=stand_ins,
            is_new=is_new,
            next_new=chains_of(stand_ins, is_new),
            discounts=discounts_of(
                stand_ins, is_new, self._announced, listable, self._shares, self.model.unsold_share
            ),
            leads=self._leads,
            next_variant=self._next_variant,
            category_leaders=self._by_popularity[np.unique(best_places)],
        )
        self.variety = self.variety._replace(factor_rows=stand_ins)
