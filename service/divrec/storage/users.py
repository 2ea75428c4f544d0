"""Deleting and merging users, inside a transaction of the journal's."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from divrec.model.arrays import Flags
from divrec.model.vocabulary import hash_id
from divrec.storage import first_lists
from divrec.storage.database import LOCK_SECONDS, advance
from divrec.storage.first_lists import Group, Times
from divrec.storage.tables import DELETION_TIME, HAS_EVENT_ID, deleted_events, deletions, events, merges

# A sequence number is the clock as its write began to wait for the lock, or later.
_RECENT_SECONDS = 2 * LOCK_SECONDS
_KEYS = bindparam("keys", expanding=True, type_=deletions.c.user_key.type)
DELETION_TIMES = select(deletions.c.user_key, DELETION_TIME)
_SOME_DELETION_TIMES = DELETION_TIMES.where(deletions.c.user_key.in_(_KEYS))
_DELETED_EVENTS = select(deleted_events.c.event_key).where(deleted_events.c.event_key.in_(_KEYS))
_LATER_DELETIONS = DELETION_TIMES.where(deletions.c.sequence > bindparam("after"))
_LATER_MERGES = merges.select().where(merges.c.sequence > bindparam("after")).order_by(merges.c.sequence)


def user_key(id_: str) -> int:
    """A hash that fits a signed 64-bit column."""
    return hash_id(id_) >> 1


class Merge(NamedTuple):
    """What a visitor did after `since` and up to `until` is the user's. Such periods never overlap."""

    sequence: int
    visitor_key: int
    user_id: str
    since: float | None
    until: float

    def covers(self, times: NDArray[np.float64]) -> Flags:
        """A missing time, NaN or 0, is in the visitor's first period."""
        return ~(times > self.until) if self.since is None else (times > self.since) & (times <= self.until)


def not_deleted(connection: Connection, batch: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
    """The events that are neither dated before their user's deletion nor repeats of deleted ones."""
    keys = [user_key(event["user_id"]) for event in batch]
    if not (deleted_at := _deletion_times(connection, keys)):
        return batch
    event_keys = [user_key(event["event_id"]) if event.get("event_id") else -1 for event in batch]
    repeats = set(connection.scalars(_DELETED_EVENTS, {"keys": event_keys}))
    return [
        event
        for event, key, event_key in zip(batch, keys, event_keys, strict=True)
        if event_key not in repeats
        and (event.get("timestamp") is None or event["timestamp"] > deleted_at.get(key, -np.inf))
    ]


def add_first_lists(connection: Connection, batch: Mapping[Group, Times]) -> None:
    """They have waited in a worker, so they first meet the deletions and merges that were made meanwhile."""
    earliest = min(min(times.values()) for times in batch.values())
    recent = {"after": int((earliest - _RECENT_SECONDS) * 10**6)}
    deleted = dict(connection.execute(_LATER_DELETIONS, recent).all())
    merged: dict[int, list[Merge]] = {}
    for merge in map(Merge._make, connection.execute(_LATER_MERGES, recent)):
        merged.setdefault(merge.visitor_key, []).append(merge)
    for group, times in batch.items():
        kept = dict(times)
        for user_id, time in times.items() if deleted or merged else ():
            if time <= deleted.get(key := user_key(user_id), 0):
                del kept[user_id]
            elif into := next((each.user_id for each in merged.get(key, ()) if time <= each.until), None):
                first_lists.hand_over(connection, group, kept.pop(user_id), user_id, into)
        first_lists.add(connection, group, kept)


def delete(connection: Connection, user_id: str, sequence: int, now: float) -> int:
    # The visitors who became this user are the same person.
    for merge in connection.execute(merges.select().where(merges.c.user_id == user_id)).all():
        _record_deletion(connection, merge.visitor_key, merge.sequence, merge.until)
    connection.execute(merges.delete().where(merges.c.user_id == user_id))
    _record_deletion(connection, user_key(user_id), sequence, now)
    first_lists.take(connection, user_id)
    return _delete_events(connection, events.c.user_id == user_id)


def merge(connection: Connection, visitor_id: str, user_id: str, sequence: int, now: float) -> int:
    key, of_visitor = user_key(visitor_id), events.c.user_id == visitor_id
    lists = first_lists.take(connection, visitor_id)
    for deleted_at in _deletion_times(connection, [user_key(user_id)]).values():
        _record_deletion(connection, key, sequence, deleted_at)
        _delete_events(connection, of_visitor & (events.c.time <= deleted_at))
        lists = [(group, time) for group, time in lists if time > deleted_at]
    for group, time in lists:
        first_lists.hand_over(connection, group, time, visitor_id, user_id)
    earlier = connection.scalars(select(merges.c.until).where(merges.c.visitor_key == key))
    since = max([*earlier, *_deletion_times(connection, [key]).values()], default=None)
    connection.execute(merges.update().where(merges.c.user_id == visitor_id).values(user_id=user_id))
    connection.execute(merges.insert().values(Merge(sequence, key, user_id, since, now)._asdict()))

    # With new numbers, the events are laid over the user's history even if a model has them as the visitor's.
    numbers = advance(connection, connection.execute(select(func.count()).where(of_visitor)).scalar_one())
    place = func.row_number().over(order_by=events.c.sequence).label("place")
    places = select(events.c.sequence, place).where(of_visitor).subquery()
    moved = events.update().where(events.c.sequence == places.c.sequence)
    first = bindparam("first", numbers.start, type_=merges.c.sequence.type)
    connection.execute(moved.values(user_id=user_id, sequence=places.c.place - 1 + first))
    return len(numbers)


def _deletion_times(connection: Connection, keys: list[int]) -> dict[int, float]:
    return dict(connection.execute(_SOME_DELETION_TIMES, {"keys": list(set(keys))}).all())


def _record_deletion(connection: Connection, key: int, sequence: int, time: float) -> None:
    """A deletion never moves back."""
    of_user = deletions.c.user_key == key
    if earlier := connection.execute(select(deletions.c.sequence, DELETION_TIME).where(of_user)).first():
        sequence, time = max(sequence, earlier[0]), max(time, earlier[1])
        connection.execute(deletions.delete().where(of_user))
    connection.execute(deletions.insert().values(user_key=key, sequence=sequence, time=time))


def _delete_events(connection: Connection, which: ColumnElement[bool]) -> int:
    if event_ids := connection.scalars(select(events.c.event_id).where(which, HAS_EVENT_ID)).all():
        connection.execute(deleted_events.insert(), [{"event_key": user_key(id_)} for id_ in event_ids])
    return connection.execute(events.delete().where(which)).rowcount
