"""From a user id to a profile: the model's, unless the user has changed since."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from divrec.errors import UnavailableError
from divrec.live.follower import SILENCE_SECONDS, Follower
from divrec.live.view import View, Visitor
from divrec.lru import Lru
from divrec.monitoring import metrics
from divrec.storage.journal import user_key

_ENTRY_BYTES = 1200
_HISTORY_SECONDS = metrics.STAGE_SECONDS("history")


class _Known(NamedTuple):
    visitor: Visitor
    stamp: int
    version: str
    revision: int | None
    """None when the history has only items of the model, so that catalogue changes cannot alter it."""


class Visitors:
    """For the event loop's thread."""

    def __init__(self, follower: Follower, budget: int) -> None:
        self._follower, self._users = follower, follower.users
        self._known: Lru[str, _Known] = Lru(budget)
        self._readers = ThreadPoolExecutor(4, "history")

    def find(self, view: View, user_id: str) -> Visitor | Awaitable[Visitor]:
        """Only a user with events that this worker has not yet read has to be waited for."""
        key = user_key(user_id)
        stamp = self._users.stamp(key)
        if stamp <= view.manifest.events_through:
            return view.visitor(view.user_row(user_id, self._users.deleted.get(key, 0)))
        known = self._known.get(user_id)
        if known and known.version != view.manifest.version:
            known = None
        if known and known.stamp == stamp and known.revision in (None, view.revision):
            return known.visitor
        return self._fetch(view, user_id, stamp, known)

    def _fetch(
        self, view: View, user_id: str, stamp: int, stale: _Known | None
    ) -> Visitor | Awaitable[Visitor]:
        started, deleted_at = time.perf_counter(), self._users.deleted.get(user_key(user_id), 0)
        journal, after = self._follower.journal, view.manifest.events_through
        user_row = view.user_row(user_id, deleted_at)

        def build(item_ids: Sequence[str]) -> _Known:
            rows, may_change = view.rows(item_ids)
            revision = view.revision if may_change else None
            return _Known(view.visitor(user_row, rows), stamp, view.manifest.version, revision)

        def keep(known: _Known) -> Visitor:
            size = sum(getattr(part, "nbytes", 0) for part in known.visitor.profile)
            self._known.put(user_id, known, size + _ENTRY_BYTES)
            _HISTORY_SECONDS.observe(time.perf_counter() - started)
            return known.visitor

        def without_database() -> Visitor:
            metrics.STALE_LISTS.add()
            if stale and stale.stamp >= deleted_at and (stale.revision or 0) <= view.revision:
                # Its profile may come from an older catalogue, so it shares no cached list with fresh ones.
                return Visitor(
                    stale.visitor.profile, b"stale %d " % (stale.revision or 0) + stale.visitor.key
                )
            return view.visitor(user_row)

        async def in_thread() -> Visitor:
            reading = self._readers.submit(lambda: build(journal.history(user_id, after)))
            with suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(SILENCE_SECONDS):
                    return keep(await asyncio.wrap_future(reading))
            return without_database()

        if self._follower.database_up:
            with suppress(UnavailableError):
                # Passing a short read to a thread would cost several times what the read does.
                item_ids = journal.quick_history(user_id, after)
                return in_thread() if item_ids is None else keep(build(item_ids))
        return without_database()
