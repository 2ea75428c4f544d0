"""A worker's copy of what has changed in the shop, whichever model it serves."""

import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from divrec.catalogue.items import ItemChange
from divrec.storage.journal import Journal, user_key

_SLOTS = 1 << 21
# Further behind than this, a worker assumes that every user has changed rather than read on.
CATCH_UP_EVENTS = 100_000


class UserChanges:
    """When each user last changed, in a fixed amount of memory.

    Users who share a slot share a stamp, which only costs them a needless look at the database.
    """

    def __init__(self, journal: Journal) -> None:
        self.deleted: dict[int, int] = {}
        self._journal = journal
        self._stamps = np.zeros(_SLOTS, np.int64).data
        self._floor = self._seen = 0
        self._lock = threading.Lock()

    def stamp(self, key: int) -> int:
        """A sequence number that moves whenever the user changes, to that of the change or beyond."""
        return max(self._stamps[key % _SLOTS], self._floor)

    def refresh(self) -> None:
        with self._lock:
            if (sequence := self._journal.sequence()) == self._seen:
                return
            events = self._journal.latest_events(self._seen, CATCH_UP_EVENTS)
            deletions = self._journal.deletions(self._seen)
            self.deleted.update(deletions)
            if len(events) == CATCH_UP_EVENTS:
                self._floor = events[-1][1]
            changed = {user_key(user_id): at for user_id, at in reversed(events)}
            for key, at in (*changed.items(), *deletions.items()):
                self._stamps[key % _SLOTS] = max(at, self._stamps[key % _SLOTS])
            self._seen = sequence


@dataclass
class ItemChanges:
    """In the order that items were first written, so that every worker gives a new item the same row."""

    by_id: dict[str, ItemChange] = field(default_factory=dict)
    revision: int = 0

    def refresh(self, journal: Journal) -> dict[str, ItemChange] | None:
        """If only availability has changed, the changes."""
        items = journal.items(self.revision)
        changes = {item.item_id: _change(item) for item in items}
        only_stock = all(
            self.by_id.get(item_id, ItemChange())._replace(available=change.available) == change
            for item_id, change in changes.items()
        )
        self.by_id.update(changes)
        self.revision = max((item.sequence for item in items), default=self.revision)
        return changes if only_stock else None


def _change(item: Any) -> ItemChange:
    return ItemChange(item.available, item.categories, item.title)
