"""The changes to the catalogue that were made over HTTP."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, func, select

from divrec.storage.database import Database
from divrec.storage.tables import items, state

ITEM_FIELDS = ("available", "categories", "title")
_AFTER = bindparam("after", type_=state.c.sequence.type)
_ITEMS = select(items.c.item_id, items.c.sequence, *items.c[ITEM_FIELDS]).where(items.c.sequence > _AFTER)


class ItemJournal:
    """Writes return once they are committed. `after` is a sequence number."""

    def __init__(self, database: Database) -> None:
        self._database = database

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

    def items(self, after: int = 0) -> Sequence[Any]:
        """Rows of item_id, sequence and ITEM_FIELDS, in the order that the items were first written."""
        with self._database.reading() as connection:
            return connection.execute(_ITEMS.order_by(items.c.added), {"after": after}).all()
