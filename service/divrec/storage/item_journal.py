"""The changes to the catalogue that were made over HTTP."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from divrec.model.attributes import Value, are_same
from divrec.model.exported import ATTRIBUTE
from divrec.storage.database import Database
from divrec.storage.tables import items, state

ITEM_FIELDS = ("available", "categories", "title", "group_id")


class StoredItem(NamedTuple):
    """None leaves a field to the export. A row whose changes were dropped stays, so that workers see that."""

    item_id: str
    available: bool | None = None
    categories: list[str] | None = None
    title: str | None = None
    group_id: str | None = None
    available_at: int = 0
    """The sequence number of the field's last real change."""
    categories_at: int = 0
    title_at: int = 0
    group_id_at: int = 0
    attributes: Mapping[str, Value | None] | None = None
    """Here None takes the export's value away."""
    attributes_at: Mapping[str, int] | None = None
    added: int = 0
    """When it got its first title or categories. It orders the items that a model lacks."""
    sequence: int = 0

    @property
    def values(self) -> dict[str, Any]:
        """Of the fields that are set."""
        return _values(self._asdict())

    @property
    def fields(self) -> list[str]:
        return list(self.values)

    @property
    def describes(self) -> bool:
        return self.categories is not None or self.title is not None

    def at(self, field: str) -> int:
        if field.startswith(ATTRIBUTE):
            return (self.attributes_at or {}).get(field.removeprefix(ATTRIBUTE), 0)
        sequence: int = getattr(self, f"{field}_at")
        return sequence

    def without(self, fields: Collection[str]) -> "StoredItem":
        lost: dict[str, Any] = {field: None for field in ITEM_FIELDS if field in fields}
        kept = {
            name: value for name, value in (self.attributes or {}).items() if ATTRIBUTE + name not in fields
        }
        return self._replace(**lost, attributes=kept or None)


Overruled = Callable[[Sequence[StoredItem]], Sequence[Collection[str]]]
"""For each item, the stored fields in whose place the export's other value is served."""

# Schema 0001 had one sequence number for all fields.
_TIMES = [func.coalesce(items.c[f"{field}_at"], items.c.sequence) for field in ITEM_FIELDS]
_ITEMS = select(
    items.c.item_id,
    *items.c[ITEM_FIELDS],
    *_TIMES,
    *items.c["attributes", "attributes_at", "added", "sequence"],
)
_SINCE = _ITEMS.where(items.c.sequence > bindparam("after", type_=state.c.sequence.type))
_NAMED = _ITEMS.where(items.c.item_id.in_(bindparam("item_ids", expanding=True)))


class ItemJournal:
    """Writes return once they are committed. `after` is a sequence number."""

    def __init__(self, database: Database) -> None:
        self._database = database
        insert = database.insert(items)
        self._upsert = insert.on_conflict_do_update(
            index_elements=[items.c.item_id],
            set_={name: insert.excluded[name] for name in StoredItem._fields[1:]},
        )

    def change_items(
        self,
        batch: Sequence[Mapping[str, Any]],
        overruled: Overruled = lambda rows: [()] * len(rows),
        check: Callable[[Sequence[StoredItem]], None] = lambda rows: None,
    ) -> list[StoredItem]:
        """Store item_id, attributes and any of ITEM_FIELDS, and return each item as it is then stored.

        A field left out keeps its value. A value that is already stored is no change, unless it is overruled.
        `check` sees the changed items, and nothing is stored if it raises.
        """
        merged: dict[str, dict[str, Any]] = {}
        for item in batch:
            merged.setdefault(item["item_id"], {}).update(_values(item))
        # Looking first spares an idle sync the writers' lock and a commit.
        stored = self.named(list(merged))
        if _real_changes(stored, merged, overruled):
            with self._database.writing(len(merged)) as (connection, sequences):
                stored = _read(connection, list(merged))
                for (place, values), at in zip(
                    _real_changes(stored, merged, overruled), sequences, strict=False
                ):
                    stored[place] = _changed(stored[place], values, at)
                if changed := [item for item in stored if item.sequence in sequences]:
                    check(changed)
                    connection.execute(self._upsert, [item._asdict() for item in changed])
        return stored

    def drop_changes(self, item_id: str) -> list[str]:
        """Returns the fields that were set."""
        with self._database.writing() as (connection, [sequence]):
            if fields := _read(connection, [item_id])[0].fields:
                connection.execute(self._upsert, StoredItem(item_id, sequence=sequence)._asdict())
        return fields

    def named(self, item_ids: list[str]) -> list[StoredItem]:
        """One for each id, without fields if nothing is stored."""
        with self._database.reading() as connection:
            return _read(connection, item_ids)

    def items(self, after: int = 0) -> list[StoredItem]:
        """The latest change comes last."""
        with self._database.reading() as connection:
            rows = connection.execute(_SINCE.order_by(items.c.sequence), {"after": after})
            return list(map(StoredItem._make, rows))


def _values(item: Mapping[str, Any]) -> dict[str, Any]:
    values = {field: item[field] for field in ITEM_FIELDS if item.get(field) is not None}
    return values | {ATTRIBUTE + name: value for name, value in (item.get("attributes") or {}).items()}


def _read(connection: Connection, item_ids: list[str]) -> list[StoredItem]:
    found = {row[0]: StoredItem._make(row) for row in connection.execute(_NAMED, {"item_ids": item_ids})}
    return [found.get(item_id) or StoredItem(item_id) for item_id in item_ids]


def _real_changes(
    rows: Sequence[StoredItem], given: Mapping[str, Mapping[str, Any]], overruled: Overruled
) -> list[tuple[int, dict[str, Any]]]:
    """Places in `rows`, with their new values."""
    changes = []
    for place, (stored, lost) in enumerate(zip(rows, overruled(rows), strict=True)):
        values, old = given[stored.item_id].items(), stored.values
        if real := {f: new for f, new in values if f in lost or f not in old or not are_same(new, old[f])}:
            changes.append((place, real))
    return changes


def _changed(stored: StoredItem, values: Mapping[str, Any], sequence: int) -> StoredItem:
    changes: dict[str, Any] = {field: values[field] for field in ITEM_FIELDS if field in values}
    changes |= {f"{field}_at": sequence for field in changes}
    if attributes := {f.removeprefix(ATTRIBUTE): new for f, new in values.items() if f.startswith(ATTRIBUTE)}:
        changes["attributes"] = {**(stored.attributes or {}), **attributes}
        changes["attributes_at"] = {**(stored.attributes_at or {}), **dict.fromkeys(attributes, sequence)}
    return stored._replace(**changes, added=stored.added if stored.describes else sequence, sequence=sequence)
