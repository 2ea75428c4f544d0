"""One user's events that a model lacks, read from the journal. The server and the export both use this."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.live.snapshot import Snapshot
from divrec.model.arrays import NO_ROWS, Floats, Rows
from divrec.model.contents import Model
from divrec.model.events import NO_EVENTS, Events
from divrec.ranking.history import MAX_STORED_EVENTS, merged, whole, within_limit
from divrec.storage.journal import BATCH_EVENTS, Journal
from divrec.storage.users import Merge


class UserEvents(NamedTuple):
    """It holds for one model and any catalogue, until the user is deleted or merged into another.

    An event's item is a row of the model or, past those, a place in `other_ids`.
    """

    user_id: str
    user_row: int | None
    through: int
    """The sequence number of the last event read."""
    stored: Events = NO_EVENTS
    """Oldest first, and within the limit of a history."""
    other_ids: Sequence[str] = ()
    merges: Sequence[Merge] = ()
    """Those into this user that the model lacks."""

    @classmethod
    def unread(cls, snapshot: Snapshot, user_id: str, deleted_at: int) -> "UserEvents":
        return cls(user_id, snapshot.user_row(user_id, deleted_at), snapshot.manifest.events_through)

    def read_all(self, journal: Journal, snapshot: Snapshot) -> "UserEvents":
        events, is_whole = self, False
        while not is_whole:
            events, is_whole = events.read_some(journal, snapshot, BATCH_EVENTS)
        return events

    def read_some(self, journal: Journal, snapshot: Snapshot, limit: int) -> tuple["UserEvents", bool]:
        """With up to `limit` more events, and whether that was all. It is `self` if nothing is new."""
        events, count = self, 0
        for rows in journal.user_events(self.user_id, self.through, limit):
            events, count = events._extended(snapshot.catalogue.model, rows), count + len(rows)
        if count == limit:
            return events, False
        merges = tuple(journal.merges(snapshot.manifest.events_through, self.user_id))
        return events if merges == events.merges else events._replace(merges=merges), True

    def trained(self, model: Model) -> Events:
        return NO_EVENTS if self.user_row is None else model.events_of(self.user_row)

    def visitors_rows(self, model: Model) -> Events:
        """The files' rows that the model still has under a merged visitor."""
        if not self.merges:
            return NO_EVENTS
        return np.concatenate([_covered(model, merge) for merge in self.merges], dtype=NO_EVENTS.dtype)

    def newer(self, model: Model) -> Events:
        """All that is not in `trained`, oldest first."""
        return merged(self.visitors_rows(model), self.stored, model.export) if self.merges else self.stored

    def other_rows(self, catalogue: Catalogue) -> Rows:
        """Where `other_ids` are in the catalogue, or -1."""
        return catalogue.find(self.other_ids) if self.other_ids else NO_ROWS

    def in_catalogue(self, catalogue: Catalogue) -> Events:
        """`newer`, with the catalogue's rows and without the items that it lacks."""
        events, first = self.newer(catalogue.model), len(catalogue.model.items)
        if not self.other_ids:
            return events
        events = events.copy()
        items = events["item"]
        items[items >= first] = self.other_rows(catalogue)[items[items >= first] - first]
        return events.compress(items >= 0)

    def item_id(self, model: Model, item: int) -> str:
        return model.items[item] if item < len(model.items) else self.other_ids[item - len(model.items)]

    def _extended(self, model: Model, rows: Sequence[Any]) -> "UserEvents":
        sequences, item_ids, times, types, ratings, quantities, orders = zip(*rows, strict=True)
        items, other_ids = model.items.rows(item_ids), self.other_ids
        if unknown := np.flatnonzero(items < 0).tolist():
            places = {item_id: place for place, item_id in enumerate(other_ids)}
            items[unknown] = [
                len(model.items) + places.setdefault(item_ids[at], len(places)) for at in unknown
            ]
            other_ids = list(places)
        type_rows = {name: row for row, name in enumerate(set(types))}
        added = model.event_rules.events(
            items,
            times,
            types=list(type_rows),
            type_rows=np.array([type_rows[name] for name in types], np.int32),
            ratings=_numbers(ratings),
            quantities=_numbers(quantities),
            orders=[order or 0 for order in orders],
        )
        stored = np.concatenate([self.stored, added], dtype=added.dtype)
        stored = stored.take(stored["time"].argsort(kind="stable"))
        if len(stored) > MAX_STORED_EVENTS:
            stored = stored.compress(within_limit(whole(stored), stored))
            other_ids = _keep_used(other_ids, stored["item"], len(model.items))
        return self._replace(through=sequences[-1], stored=stored, other_ids=other_ids)


def _numbers(values: Sequence[float | None]) -> Floats | None:
    """None becomes NaN. Most histories have no number at all, which saves the rules some work."""
    return None if values.count(None) == len(values) else np.array(values, np.float32)


def _keep_used(other_ids: Sequence[str], items: Rows, first: int) -> list[str]:
    """The ids that `items` still refers to. It is renumbered in place."""
    used, places = np.unique(items[items >= first], return_inverse=True)
    items[items >= first] = first + places
    return [other_ids[item - first] for item in used.tolist()]


def _covered(model: Model, merge: Merge) -> Events:
    # Only the visitor's key is stored, which is the hash of their id without its last bit.
    hashes = model.users.hashes
    at = hashes.searchsorted(np.uint64(merge.visitor_key << 1))
    if at == len(hashes) or int(hashes[at]) >> 1 != merge.visitor_key:
        return NO_EVENTS
    events = model.events_of(model.users.hash_rows[at])
    return events.compress(events["only_in_file"] & merge.covers(events["time"]))
