"""From a user id to a visitor: the model's history of them, and any events since."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from operator import attrgetter

from cachetools import LRUCache

from divrec.catalogue.items import Catalogue
from divrec.errors import UnavailableError
from divrec.live.changes import CATCH_UP_EVENTS
from divrec.live.snapshot import Snapshot
from divrec.live.updater import SILENCE_SECONDS, Updater
from divrec.monitoring import metrics
from divrec.serving.history_entry import LONG_HISTORY, Entry, State
from divrec.serving.user_events import UserEvents
from divrec.serving.visitor import Visitor, visitor_of
from divrec.storage.journal import user_key

# Up to this many rows of SQLite are read on the event loop: a thread would cost more than the read does.
QUICK_ROWS = 300
# A worker that starts reads the latest users' histories, for up to this long and this share of its room.
PRELOAD_SECONDS, PRELOAD_SHARE = 10, 0.9

Key = tuple[str, str]
"""A model's version and a user's id. During an experiment, one user's lists can come from several models."""

_numbers = count()


class HistoryCache:
    """Keeps the visitors that took a read of the database, or long to build. For the event loop's thread."""

    def __init__(self, updater: Updater, budget_bytes: int) -> None:
        self._updater, self._users, self._journal = updater, updater.users, updater.journal
        self._entries: LRUCache[Key, Entry] = LRUCache(budget_bytes, attrgetter("nbytes"))
        self._updates: dict[Key, asyncio.Task[Entry | None]] = {}
        self._readers = ThreadPoolExecutor(4, "history")

    def preload(self) -> None:
        """Or a new worker would spend its first minutes reading, at a fraction of the others' speed."""
        snapshot, entries, deadline = (
            self._updater.snapshot,
            self._entries,
            time.monotonic() + PRELOAD_SECONDS,
        )
        with suppress(UnavailableError):
            latest = self._journal.latest_users(snapshot.manifest.events_through, CATCH_UP_EVENTS)[0]
            for user_id in sorted(latest, key=latest.__getitem__, reverse=True):
                if time.monotonic() > deadline or entries.currsize > PRELOAD_SHARE * entries.maxsize:
                    break
                state = self._state(snapshot, user_id)
                events = UserEvents.unread(snapshot, user_id, state.deleted_at).read_all(
                    self._journal, snapshot
                )
                self._keep(Entry.of(snapshot, state, events, None))

    async def visitor(self, snapshot: Snapshot, user_id: str) -> Visitor:
        """It waits only for events that this worker has not yet read, or for a long history to be folded."""
        key, manifest = user_key(user_id), snapshot.manifest
        if self._users.stamp(key) <= manifest.events_through:
            user_row = snapshot.user_row(user_id, self._users.deleted.get(key, 0))
            if user_row is None or snapshot.catalogue.model.event_count(user_row) <= LONG_HISTORY:
                return visitor_of(snapshot, user_row)
        wanted, kept = self._state(snapshot, user_id), self._entries.get((manifest.version, user_id))
        if kept and kept.is_current(snapshot, wanted):
            return kept.visitor
        events, stamp = _read_so_far(snapshot, user_id, wanted, kept)
        if self._updater.database_up or stamp >= wanted.stamp:
            with suppress(UnavailableError, TimeoutError):
                if entry := self._quick_update(snapshot, wanted, events, stamp, kept):
                    return entry.visitor
                async with asyncio.timeout(SILENCE_SECONDS):
                    if entry := await self._shared_update(snapshot, user_id, wanted, kept):
                        return entry.visitor
        metrics.STALE_LISTS.inc()
        entry = Entry.of(snapshot, wanted._replace(stamp=stamp), events, kept)
        return self._keep(entry).visitor

    def _state(self, snapshot: Snapshot, user_id: str) -> State:
        key, numbering = user_key(user_id), snapshot.per_catalogue(_numbering)
        stamp = self._users.stamp(key)  # first, because a poll moves it last
        return State(snapshot.manifest.version, self._users.deleted.get(key, 0), stamp, numbering)

    def _quick_update(
        self, snapshot: Snapshot, wanted: State, events: UserEvents, stamp: int, kept: Entry | None
    ) -> Entry | None:
        """On the event loop, or None if it might take long."""
        if (wanted.version, events.user_id) in self._updates or not _is_short(snapshot, events):
            return None
        if stamp < wanted.stamp:
            if not self._journal.reads_locally:
                return None
            started = time.perf_counter()
            events, is_whole = events.read_some(self._journal, snapshot, QUICK_ROWS)
            if not (is_whole and _is_short(snapshot, events)):
                return None
            metrics.HISTORY_SECONDS.observe(time.perf_counter() - started)
        return self._keep(Entry.of(snapshot, wanted, events, kept))

    async def _shared_update(
        self, snapshot: Snapshot, user_id: str, wanted: State, entry: Entry | None
    ) -> Entry | None:
        """A user has one update at a time. Requests that it began too early for share the next one."""
        key = wanted.version, user_id
        while True:
            if is_own := key not in self._updates:
                self._updates[key] = asyncio.create_task(self._update(snapshot, user_id, entry))
            # The update goes on if its requests give up, so that even a very long read is made only once.
            entry = await asyncio.shield(self._updates[key])
            if is_own or entry is None or entry.is_current(snapshot, wanted):
                return entry

    async def _update(self, snapshot: Snapshot, user_id: str, kept: Entry | None) -> Entry | None:
        """None without the database."""
        state = self._state(snapshot, user_id)

        def updated() -> Entry:
            events, stamp = _read_so_far(snapshot, user_id, state, kept)
            if stamp >= state.stamp:
                return Entry.of(snapshot, state, events, kept)
            with metrics.HISTORY_SECONDS.time():
                if kept and kept.puts_off_rebuild(snapshot, state):
                    latest = UserEvents(user_id, None, events.through).read_all(self._journal, snapshot)
                    other = visitor_of(snapshot, None, latest.in_catalogue(snapshot.catalogue))
                    return kept._replace(visitor=kept.visitor.hiding(other), hidden_through=state.stamp)
                return Entry.of(snapshot, state, events.read_all(self._journal, snapshot), kept)

        try:
            return self._keep(await asyncio.wrap_future(self._readers.submit(updated)))
        except UnavailableError:
            return None
        finally:
            del self._updates[state.version, user_id]

    def _keep(self, entry: Entry) -> Entry:
        with suppress(ValueError):  # it is larger than the whole budget
            self._entries[entry.state.version, entry.events.user_id] = entry
        return entry


def _numbering(_: Catalogue) -> int:
    """Entries hold a number, because the added ids themselves would keep old catalogues in memory."""
    return next(_numbers)


def _read_so_far(
    snapshot: Snapshot, user_id: str, wanted: State, kept: Entry | None
) -> tuple[UserEvents, int]:
    """The events to read on from, and the stamp up to which they are complete."""
    if kept and kept.state.deleted_at == wanted.deleted_at:
        return kept.events, kept.state.stamp
    return UserEvents.unread(snapshot, user_id, wanted.deleted_at), snapshot.manifest.events_through


def _is_short(snapshot: Snapshot, events: UserEvents) -> bool:
    model = snapshot.catalogue.model
    return len(events.trained(model)) + len(events.stored) + len(events.visitors_rows(model)) <= LONG_HISTORY
