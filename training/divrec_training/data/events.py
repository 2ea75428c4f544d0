"""The files' rows and the stored events as one list of events, by user and then oldest first."""

import time
from typing import NamedTuple

import numpy as np
import polars as pl

from divrec.model.arrays import Offsets, Rows, starts_of
from divrec.model.events import EventRules, Events, Export, Kind
from divrec.ranking.features.repeats import DAY
from divrec.ranking.history import counterparts, within_limit
from divrec_training.data.log import Log
from divrec_training.data.ordering import history_order

# An export may hold only dates, or local times: the zones are 26 hours apart.
TOLERANCE = 26 * 3600.0
# Longer than any span of times. It is finite because a manifest is JSON.
UNLIMITED = 1e12


class EventsByUser(NamedTuple):
    """User u's are `events[starts[u]:starts[u + 1]]`."""

    starts: Offsets
    events: Events

    @classmethod
    def of(cls, user_rows: Rows, events: Events, users: int) -> "EventsByUser":
        starts, order = history_order(user_rows, events["time"].copy(), users)[:2]
        return cls(starts, events.take(order))

    def user_rows(self) -> Rows:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))


class Joined(NamedTuple):
    of_users: EventsByUser
    of_guests: Events
    matched: int
    """Stored events that the files also hold."""
    over_limit: int
    """Stored events that are older than a history reaches."""


def export_period(files: Log) -> Export:
    if not len(files):
        return Export()
    now = time.time()
    if files.times is None:
        return Export(now, UNLIMITED)
    only_dates = not (files.times % DAY).any()
    return Export(min(float(files.times.max()) + DAY * only_dates, now), TOLERANCE)


def join_events(
    files: Log, stored: Log, user_ids: pl.Series, item_ids: pl.Series, rules: EventRules, export: Export
) -> Joined:
    """An event that both hold is kept once, as the file has it."""
    users = len(user_ids)
    rows, guests = _file_events(files, user_ids, item_ids, rules)
    if not len(stored):
        return Joined(_settled(rows, files), guests, 0, 0)
    live = EventsByUser.of(stored.users.rows_in(user_ids), stored.events(rules, item_ids), users)
    recent = within_limit(*live)
    live = EventsByUser(
        starts_of(np.bincount(live.user_rows()[recent], minlength=users)), live.events[recent]
    )
    places = counterparts(*rows, *live, export)
    new = places < 0
    rows.events["only_in_file"][places[~new]] = False
    user_rows = np.concatenate([rows.user_rows(), live.user_rows()[new]])
    both = EventsByUser.of(user_rows, np.concatenate([rows.events, live.events[new]]), users)
    return Joined(_settled(both, files), guests, int(np.count_nonzero(~new)), int(np.count_nonzero(~recent)))


def _settled(rows: EventsByUser, files: Log) -> EventsByUser:
    """A cancelled purchase becomes a return, or an impression where that would take back another order.

    It stays a purchase until here, so that the stored event of the same order is matched with it.
    """
    if files.cancelled is not None:
        events = rows.events
        bought = np.flatnonzero(events["kind"] == Kind.PURCHASE)
        pairs = rows.user_rows()[bought].astype(np.int64) << 32 | events["item"][bought]
        stands = events["weight"][bought] > 0
        is_kept = np.isin(pairs[~stands], pairs[stands])
        events["kind"][bought[~stands]] = np.where(is_kept, Kind.IMPRESSION, Kind.RETURN)
        events["quantity"][bought[~stands]] = 0
    return rows


def _file_events(
    files: Log, user_ids: pl.Series, item_ids: pl.Series, rules: EventRules
) -> tuple[EventsByUser, Events]:
    user_rows, events = files.users.rows_in(user_ids), files.events(rules, item_ids)
    events["only_in_file"] = True
    guests = events.compress(user_rows < 0)
    if len(guests):
        user_rows, events = user_rows[user_rows >= 0], events.compress(user_rows >= 0)
    guests["kind"][(guests["kind"] == Kind.PURCHASE) & (guests["weight"] == 0)] = Kind.RETURN
    by_order = np.lexsort((guests["time"], guests["order"]))
    return EventsByUser.of(user_rows, events, len(user_ids)), guests.take(by_order)
