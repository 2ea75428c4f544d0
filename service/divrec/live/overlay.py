"""The stored changes that make a difference to one model's catalogue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson
from xxhash import xxh3_64_intdigest

from divrec.catalogue.items import Catalogue, ItemChange
from divrec.catalogue.precedence import changes_to
from divrec.model.contents import Model
from divrec.storage.item_journal import StoredItem


class Entry(NamedTuple):
    place: int
    """Added items get their rows in this order, on every worker. It is 0 for any other id."""
    change: ItemChange


_NONE = Entry(0, ItemChange())


@dataclass(frozen=True)
class Overlay:
    """The digests depend only on the entries, so workers agree on them however they came by those."""

    entries: Mapping[str, Entry] = field(default_factory=dict)
    description_digest: int = 0
    attribute_digest: int = 0
    stock_digest: int = 0
    """0 while the stock is as the model has it."""

    def differences(self, model: Model, items: Sequence[StoredItem]) -> dict[str, Entry]:
        return {
            item.item_id: entry
            for item, (change, is_added) in zip(items, changes_to(model, items), strict=True)
            if (entry := Entry(item.added * is_added, change)) != self.entries.get(item.item_id, _NONE)
        }

    def updated(self, catalogue: Catalogue, differences: Mapping[str, Entry]) -> tuple["Overlay", Catalogue]:
        """`catalogue` is this overlay's."""
        entries = {**self.entries, **differences}
        descriptions, attributes, stock = self.description_digest, self.attribute_digest, self.stock_digest
        last_place = self.entries[catalogue.new_ids[-1]].place if catalogue.new_ids else 0
        rows_move = False
        for item_id, new in differences.items():
            old = self.entries.get(item_id, _NONE)
            descriptions ^= _description_digest(item_id, old) ^ _description_digest(item_id, new)
            attributes ^= _attribute_digest(item_id, old) ^ _attribute_digest(item_id, new)
            stock ^= _stock_digest(item_id, old) ^ _stock_digest(item_id, new)
            rows_move |= old.place != new.place and (old.place > 0 or new.place < last_place)
            if new == _NONE:
                del entries[item_id]
        if rows_move:
            catalogue = Catalogue(catalogue.model, _in_order(entries))
        else:
            catalogue = catalogue.changed(_in_order(differences))
        return Overlay(entries, descriptions, attributes, stock), catalogue


def _in_order(entries: Mapping[str, Entry]) -> dict[str, ItemChange]:
    return {item_id: entry.change for item_id, entry in sorted(entries.items(), key=lambda e: e[1].place)}


def _description_digest(item_id: str, entry: Entry) -> int:
    if (change := entry.change._replace(available=None, attributes=None)) == _NONE.change:
        return 0
    return xxh3_64_intdigest(orjson.dumps([item_id, entry.place, *change]))


def _attribute_digest(item_id: str, entry: Entry) -> int:
    attributes = entry.change.attributes
    return (
        xxh3_64_intdigest(orjson.dumps([item_id, attributes], option=orjson.OPT_SORT_KEYS))
        if attributes
        else 0
    )


def _stock_digest(item_id: str, entry: Entry) -> int:
    available = entry.change.available
    return 0 if available is None else xxh3_64_intdigest(item_id.encode(), available)
