"""What has happened in the shop: events, catalogue changes and deleted users."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, func, select

from divrec.model.vocabulary import hash_id
from divrec.storage.database import Database
from divrec.storage.tables import HAS_EVENT_ID, deletions, events, items, state

ITEM_FIELDS = ("available", "categories", "title")
QUICK_EVENTS = 2000
_AFTER = bindparam("after", type_=state.c.sequence.type)
_SEQUENCE = select(state.c.sequence)
_OF_USER = select(events.c.item_id).where(
    events.c.user_id == bindparam("user_id"), events.c.sequence > _AFTER
)
_HISTORY = _OF_USER.order_by(events.c.time, events.c.sequence)
_FIRST = _OF_USER.add_columns(events.c.time, events.c.sequence).limit(QUICK_EVENTS).subquery()
_QUICK_HISTORY = select(_FIRST.c.item_id).order_by(_FIRST.c.time, _FIRST.c.sequence)
_ITEMS = select(items.c.item_id, items.c.sequence, *items.c[ITEM_FIELDS]).where(items.c.sequence > _AFTER)


def user_key(user_id: str) -> int:
    """A hash that fits a signed 64-bit column."""
    return hash_id(user_id) >> 1


class Journal:
    """Writes return once they are committed. `after` is a sequence number."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add_events(self, batch: Sequence[Mapping[str, Any]]) -> int:
        """Store user_id, item_id, timestamp? and event_id?, and count those whose event_id was not known."""
        insert = self._database.insert(events).on_conflict_do_nothing(
            index_elements=[events.c.event_id], index_where=HAS_EVENT_ID
        )
        if not batch:
            return 0
        with self._database.writing(len(batch)) as (connection, sequences):
            now = time.time()
            rows = [
                {
                    "sequence": sequence,
                    "user_id": event["user_id"],
                    "item_id": event["item_id"],
                    "time": now if (timestamp := event.get("timestamp")) is None else timestamp,
                    "event_id": event.get("event_id"),
                }
                for sequence, event in zip(sequences, batch, strict=True)
            ]
            connection.execute(insert, rows)
            return connection.execute(
                select(func.count()).where(events.c.sequence >= sequences[0])
            ).scalar_one()

    def change_items(self, batch: Sequence[Mapping[str, Any]]) -> int:
        """Upsert item_id and any of ITEM_FIELDS; count the items. A field left out keeps its value."""
        merged: dict[str, dict[str, Any]] = {}
        for item in batch:
            given = {field: value for field, value in item.items() if value is not None}
            merged.setdefault(item["item_id"], dict.fromkeys(ITEM_FIELDS)).update(given)
        if not merged:
            return 0
        insert = self._database.insert(items)
        changes = {field: func.coalesce(insert.excluded[field], items.c[field]) for field in ITEM_FIELDS}
        upsert = insert.on_conflict_do_update(
            index_elements=[items.c.item_id], set_={"sequence": insert.excluded.sequence, **changes}
        )
        with self._database.writing(len(merged)) as (connection, sequences):
            numbered = zip(sequences, merged.values(), strict=True)
            connection.execute(upsert, [item | {"added": at, "sequence": at} for at, item in numbered])
        return len(merged)

    def delete_user(self, user_id: str) -> int:
        """Remove their events, count them, and remember that no older data of theirs may be used."""
        with self._database.writing() as (connection, [sequence]):
            insert = self._database.insert(deletions).values(user_key=user_key(user_id), sequence=sequence)
            connection.execute(
                insert.on_conflict_do_update(
                    index_elements=[deletions.c.user_key], set_={"sequence": sequence}
                )
            )
            return connection.execute(events.delete().where(events.c.user_id == user_id)).rowcount

    def sequence(self) -> int:
        """Every write up to this number is visible from now on."""
        with self._database.reading() as connection:
            return int(connection.execute(_SEQUENCE).scalar_one())

    def history(self, user_id: str, after: int) -> Sequence[str]:
        """Item ids, oldest first."""
        with self._database.reading() as connection:
            return connection.scalars(_HISTORY, {"user_id": user_id, "after": after}).all()

    def quick_history(self, user_id: str, after: int) -> Sequence[str] | None:
        """The same, or None if reading it might take long: SQLite's readers wait for no network or lock."""
        if not self._database.is_sqlite:
            return None
        with self._database.reading() as connection:
            item_ids = connection.scalars(_QUICK_HISTORY, {"user_id": user_id, "after": after}).all()
        return item_ids if len(item_ids) < QUICK_EVENTS else None

    def latest_events(self, after: int, limit: int) -> Sequence[tuple[str, int]]:
        """User id and sequence number, newest first."""
        query = select(events.c.user_id, events.c.sequence).where(events.c.sequence > after)
        with self._database.reading() as connection:
            return connection.execute(query.order_by(events.c.sequence.desc()).limit(limit)).all()

    def active_users(self, after: int) -> Sequence[str]:
        query = select(events.c.user_id).where(events.c.sequence > after).distinct()
        with self._database.reading() as connection:
            return connection.scalars(query).all()

    def events(self, through: int) -> Iterator[Sequence[Sequence[Any]]]:
        """Batches of user id, item id and time, in the order of arrival."""
        query = select(events.c.user_id, events.c.item_id, events.c.time).where(events.c.sequence <= through)
        with self._database.reading() as connection:
            streaming = connection.execution_options(yield_per=100_000)
            yield from streaming.execute(query.order_by(events.c.sequence)).partitions()

    def items(self, after: int = 0) -> Sequence[Any]:
        """Rows of item_id, sequence and ITEM_FIELDS, in the order that the items were first written."""
        with self._database.reading() as connection:
            return connection.execute(_ITEMS.order_by(items.c.added), {"after": after}).all()

    def deletions(self, after: int = 0) -> dict[int, int]:
        """The sequence number of each deleted user's key."""
        with self._database.reading() as connection:
            rows = connection.execute(deletions.select().where(deletions.c.sequence > after))
            return {row.user_key: row.sequence for row in rows}
