"""What has happened in the shop: events, first lists in experiments, and deleted or merged users."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, func, select, union, union_all

from divrec.errors import DivrecError
from divrec.model.events import order_hash
from divrec.storage import first_lists, users
from divrec.storage.database import Database
from divrec.storage.first_lists import Group, Times
from divrec.storage.tables import HAS_EVENT_ID, HISTORY_COLUMNS, deletions, events, merges, state
from divrec.storage.users import Merge
from divrec.storage.users import user_key as user_key

EVENT_FIELDS = ("event_id", "event_type", "rating", "quantity", "order_id", "value")
BATCH_EVENTS = 100_000
# Other threads can run between two parts of a read, and only one part is held as Python objects.
PART_EVENTS = 2000
_AFTER = bindparam("after", type_=state.c.sequence.type)
_CHANGES = (events, merges)
_SEQUENCE = select(state.c.sequence)
_COUNT = select(func.count()).where(events.c.sequence > _AFTER)
_MERGES = merges.select().where(merges.c.sequence > _AFTER).order_by(merges.c.sequence)
_MERGES_INTO = _MERGES.where(merges.c.user_id == bindparam("user_id"))
_CHANGED = union_all(*(select(*t.c["user_id", "sequence"]).where(t.c.sequence > _AFTER) for t in _CHANGES))
_LATEST = _CHANGED.order_by(_CHANGED.selected_columns.sequence.desc()).limit(bindparam("limit")).subquery()
_LATEST_USERS = select(
    _LATEST.c.user_id, func.max(_LATEST.c.sequence), func.min(_LATEST.c.sequence), func.count()
).group_by(_LATEST.c.user_id)
_USER_EVENTS = (
    select(events.c.sequence, *HISTORY_COLUMNS)
    .where(events.c.user_id == bindparam("user_id"), events.c.sequence > _AFTER)
    .order_by(events.c.sequence)
    .limit(bindparam("limit"))
)


class Journal:
    """Writes return once they are committed. `after` is a sequence number."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.reads_locally = database.is_sqlite
        """SQLite's readers wait for no network and no lock."""
        self._insert_events = database.insert(events).on_conflict_do_nothing(
            index_elements=[events.c.event_id], index_where=HAS_EVENT_ID
        )

    def add_events(self, batch: Sequence[Mapping[str, Any]]) -> int:
        """Store user_id, item_id, timestamp? and any of EVENT_FIELDS; count the events that were stored.

        Left out are those with a known event_id, even a deleted one, and those dated before their user's
        deletion. The caller checks the types, and keeps them to 100 characters so that they fit the index.
        """
        if not batch:
            return 0
        # Each column costs time in every row, so those that the batch lacks are left out.
        fields = [field for field in EVENT_FIELDS if any(event.get(field) is not None for event in batch)]
        with self._database.writing(len(batch)) as (connection, sequences):
            kept = users.not_deleted(connection, batch)
            numbered = zip(sequences, kept, _times(kept, time.time()), strict=False)
            if rows := [_event_row(event, sequence, moment, fields) for sequence, event, moment in numbered]:
                connection.execute(self._insert_events, rows)
            return connection.execute(_COUNT, {"after": sequences[0] - 1}).scalar_one()

    def add_first_lists(self, batch: Mapping[Group, Times]) -> None:
        """Later lists of the same users change nothing."""
        with self._database.writing() as (connection, _):
            users.add_first_lists(connection, batch)

    def delete_user(self, user_id: str) -> int:
        """Remove their events, count them, and remember that nothing of theirs up to now may be used.

        It covers the visitors who were merged into them. After an UnavailableError, call it again.
        """
        with self._database.writing() as (connection, [sequence]):
            count = users.delete(connection, user_id, sequence, time.time())
        self._database.erase_deleted_rows()
        return count

    def merge_user(self, from_user_id: str, to_user_id: str) -> int:
        """Give a visitor's events to a customer, and count them. Repeating it does no harm.

        The events get new sequence numbers, so they are read like new events of the customer. The visitor
        shows in `deletions`, and starts afresh. For the visitor's rows in the files, see `merges`.
        Events dated before a deletion of the customer are deleted.
        """
        if from_user_id == to_user_id:
            raise DivrecError("a user cannot be merged into itself")
        with self._database.writing() as (connection, [sequence]):
            return users.merge(connection, from_user_id, to_user_id, sequence, time.time())

    def sequence(self) -> int:
        """Every write up to this number is visible from now on."""
        with self._database.reading() as connection:
            return int(connection.execute(_SEQUENCE).scalar_one())

    def user_events(self, user_id: str, after: int, limit: int) -> Iterator[Sequence[Any]]:
        """The user's first `limit` events past `after`, in parts and in the order of arrival.

        Rows have sequence, item_id, time, event_type, rating, quantity and order_hash; the last four may be
        None. To read on, pass the last row's sequence. What was read stays true until the user shows in
        `deletions`.
        """
        with self._database.reading() as connection:
            rows = connection.execute(_USER_EVENTS, {"user_id": user_id, "after": after, "limit": limit})
            yield from rows.partitions(PART_EVENTS)

    def all_user_events(self, user_id: str) -> list[dict[str, Any]]:
        """For an access request: item_id, timestamp and EVENT_FIELDS of every stored event, oldest first."""
        names = "item_id", "timestamp", *EVENT_FIELDS
        query = select(events.c.item_id, events.c.time, *events.c[EVENT_FIELDS])
        query = query.where(events.c.user_id == user_id).order_by(events.c.time, events.c.sequence)
        with self._database.reading() as connection:
            return [dict(zip(names, row, strict=True)) for row in connection.execute(query)]

    def first_lists_of(self, user_id: str) -> list[dict[str, Any]]:
        """For an access request: experiment, arm and timestamp, oldest first."""
        with self._database.reading() as connection:
            return first_lists.of_user(connection, user_id)

    def merges(self, after: int = 0, user_id: str | None = None) -> list[Merge]:
        """Oldest first; with `user_id`, only those into that user, directly or through later merges.

        A model whose `events_through` is below a merge's sequence still has the files' rows under the
        visitor. The user's history then also takes the model's events of that visitor which are
        `only_in_file` and which the merge `covers`. The visitor's other events come from `user_events`.
        """
        query = _MERGES if user_id is None else _MERGES_INTO
        with self._database.reading() as connection:
            return [Merge(*row) for row in connection.execute(query, {"after": after, "user_id": user_id})]

    def latest_users(self, after: int, limit: int) -> tuple[dict[str, int], int]:
        """Each user's last sequence number among the latest `limit` events; and, if older ones past `after`
        may be left out, a number that none of them exceeds, or else 0. A merge is an event of the customer.
        """
        with self._database.reading() as connection:
            rows = connection.execute(_LATEST_USERS, {"after": after, "limit": limit}).all()
        is_cut = sum(count for *_, count in rows) == limit
        return {user_id: last for user_id, last, *_ in rows}, min(row[2] for row in rows) if is_cut else 0

    def active_users(self, after: int) -> Sequence[str]:
        """Those with an event, or a visitor merged into them."""
        query = union(*(select(table.c.user_id).where(table.c.sequence > after) for table in _CHANGES))
        with self._database.reading() as connection:
            return connection.scalars(query).all()

    def events(self, through: int) -> Iterator[list[tuple[Any, ...]]]:
        """Batches of user_id and HISTORY_COLUMNS, in the order of arrival."""
        query = select(events.c.sequence, events.c.user_id, *HISTORY_COLUMNS).order_by(events.c.sequence)
        query = query.where(events.c.sequence > _AFTER, events.c.sequence <= through).limit(BATCH_EVENTS)
        after = 0
        while True:
            # A read for each batch, because one long read would hold up deletions on SQLite.
            with self._database.reading() as connection:
                rows = connection.execute(query, {"after": after}).all()
            if not rows:
                return
            after = rows[-1].sequence
            yield [tuple(row)[1:] for row in rows]

    def deletions(self, after: int = 0) -> dict[int, int]:
        """For the key of each user who was deleted or merged into another, the latest sequence number.

        What a model or a worker held on the user before that number no longer counts.
        """
        query = union_all(
            select(deletions.c.user_key, deletions.c.sequence).where(deletions.c.sequence > after),
            select(merges.c.visitor_key, merges.c.sequence).where(merges.c.sequence > after),
        )
        with self._database.reading() as connection:
            return dict(connection.execute(query.order_by(query.selected_columns.sequence)).all())

    def deletion_times(self) -> dict[int, float]:
        """For each deleted user's key, the time up to which nothing of theirs may be used."""
        with self._database.reading() as connection:
            return dict(connection.execute(users.DELETION_TIMES).all())


def _times(batch: Sequence[Mapping[str, Any]], now: float) -> Iterator[float]:
    """Events without a timestamp share one time, as the lines of an order do, and stay in their order.

    A dislike or a return also takes back what has its own time, so a user's change of mind about an item
    comes a microsecond later.
    """
    latest: dict[tuple[str, str], object] = {}
    for event in batch:
        if (moment := event.get("timestamp")) is None:
            pair = event["user_id"], event["item_id"]
            meaning = event.get("event_type"), event.get("rating"), event.get("quantity")
            if latest.get(pair, meaning) != meaning:
                now += 1e-6
            latest[pair], moment = meaning, now
        yield moment


def _event_row(event: Mapping[str, Any], sequence: int, moment: float, fields: list[str]) -> dict[str, Any]:
    row = {"sequence": sequence, "user_id": event["user_id"], "item_id": event["item_id"], "time": moment}
    for field in fields:
        row[field] = event.get(field)
    if "order_id" in row:
        row["order_hash"] = order_hash(row["order_id"])
    return row
