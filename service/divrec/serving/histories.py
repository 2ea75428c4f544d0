"""From a user id to a visitor: the model's history of them, and any events since."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from divrec.errors import UnavailableError
from divrec.live.snapshot import Snapshot
from divrec.live.updater import SILENCE_SECONDS, Updater
from divrec.model.events import purchases
from divrec.monitoring import metrics
from divrec.serving.visitor import Visitor, visitor_of
from divrec.storage.journal import user_key

_ENTRY_BYTES = 1200


class _Entry(NamedTuple):
    visitor: Visitor
    stamp: int
    version: str
    revision: int | None
    """None when the history has only items of the model, so that catalogue changes cannot alter it."""


class Histories:
    """Keeps the visitors that took a read of the database. For the event loop's thread."""

    def __init__(self, updater: Updater, budget_bytes: int) -> None:
        self._updater, self._users, self._journal = updater, updater.users, updater.journal
        self._entries: LRUCache[str, _Entry] = LRUCache(budget_bytes, _size)
        self._readers = ThreadPoolExecutor(4, "history")

    async def visitor(self, snapshot: Snapshot, user_id: str) -> Visitor:
        """It waits only for a user with events that this worker has not yet read."""
        key = user_key(user_id)
        stamp, deleted_at = self._users.stamp(key), self._users.deleted.get(key, 0)
        if stamp <= snapshot.manifest.events_through:
            return visitor_of(snapshot, snapshot.user_row(user_id, deleted_at))
        kept = self._entries.get(user_id)
        if kept and kept.version != snapshot.manifest.version:
            kept = None
        if kept and kept.stamp == stamp and kept.revision in (None, snapshot.revision):
            return kept.visitor

        user_row = snapshot.user_row(user_id, deleted_at)
        if self._updater.database_up:
            with suppress(UnavailableError, TimeoutError):
                return await self._read(snapshot, user_id, user_row, stamp)
        metrics.STALE_LISTS.inc()
        if kept and kept.stamp >= deleted_at and (revision := kept.revision or 0) <= snapshot.revision:
            # Its profile may come from an older catalogue, so it shares no cached list with fresh ones.
            return kept.visitor._replace(key=b"stale %d %b" % (revision, kept.visitor.key))
        return visitor_of(snapshot, user_row)

    async def _read(self, snapshot: Snapshot, user_id: str, user_row: int | None, stamp: int) -> Visitor:
        started, after = time.perf_counter(), snapshot.manifest.events_through

        def entry_of(item_ids: Sequence[str]) -> _Entry:
            rows = snapshot.catalogue.rows(item_ids)
            all_trained = np.count_nonzero(rows < len(snapshot.catalogue.model.items)) == len(item_ids)
            return _Entry(
                visitor=visitor_of(snapshot, user_row, purchases(rows, time.time())),
                stamp=stamp,
                version=snapshot.manifest.version,
                revision=None if all_trained else snapshot.revision,
            )

        # Passing a short read to a thread would cost several times what the read does.
        if (item_ids := self._journal.quick_history(user_id, after)) is not None:
            entry = entry_of(item_ids)
        else:
            reading = self._readers.submit(lambda: entry_of(self._journal.history(user_id, after)))
            entry = await asyncio.wait_for(asyncio.wrap_future(reading), SILENCE_SECONDS)
        with suppress(ValueError):  # it is larger than the whole budget
            self._entries[user_id] = entry
        metrics.HISTORY_SECONDS.observe(time.perf_counter() - started)
        return entry.visitor


def _size(entry: _Entry) -> int:
    return _ENTRY_BYTES + entry.visitor.profile.nbytes + entry.visitor.newer.nbytes
