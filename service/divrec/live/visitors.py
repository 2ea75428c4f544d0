"""From a user id to a profile: the model's, unless the user has changed since."""

import asyncio
import time
from collections.abc import Awaitable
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

    async def _fetch(self, view: View, user_id: str, stamp: int, stale: _Known | None) -> Visitor:
        started, deleted_at = time.perf_counter(), self._users.deleted.get(user_key(user_id), 0)
        user_row = view.user_row(user_id, deleted_at)

        def read() -> _Known:
            rows, may_change = view.rows(
                self._follower.journal.history(user_id, view.manifest.events_through)
            )
            revision = view.revision if may_change else None
            return _Known(view.visitor(user_row, rows), stamp, view.manifest.version, revision)

        if self._follower.database_up:
            with suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(SILENCE_SECONDS):
                    known = await asyncio.get_running_loop().run_in_executor(self._readers, read)
                size = sum(getattr(part, "nbytes", 0) for part in known.visitor.profile)
                self._known.put(user_id, known, size + _ENTRY_BYTES)
                _HISTORY_SECONDS.observe(time.perf_counter() - started)
                return known.visitor
        metrics.STALE_LISTS.add()
        if stale and stale.stamp >= deleted_at and (stale.revision or 0) <= view.revision:
            # Its profile may come from an older catalogue, so it shares no cached list with fresh ones.
            return Visitor(stale.visitor.profile, b"stale %d " % (stale.revision or 0) + stale.visitor.key)
        return view.visitor(user_row)
