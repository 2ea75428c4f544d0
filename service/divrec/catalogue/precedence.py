"""The export or a change over HTTP: for each field of an item, the later one counts."""

from collections.abc import Iterator, Sequence
from typing import Any

from divrec.catalogue.items import ItemChange
from divrec.model.attributes import CATEGORY, GROUP, are_same, attributes_in
from divrec.model.contents import Model
from divrec.model.exported import NOT_EXPORTED, Exported
from divrec.storage.item_journal import StoredItem

DESCRIPTION = ("categories", "title")


def standing(stored: StoredItem, export: Exported) -> StoredItem:
    """Without the fields that the export has changed since."""
    lost = [field for field, at in export.changed_at.items() if stored.at(field) <= at]
    return stored.without(lost) if lost else stored


def exports_of(model: Model, item_ids: Sequence[str]) -> list[Exported | None]:
    """None for an id that the model knows nothing of."""
    return [export for _, _, export in _look_up(model, item_ids)]


def overruled(model: Model, items: Sequence[StoredItem]) -> list[list[str]]:
    """For each item, the stored fields in whose place the export's other value is served."""
    found: list[list[str]] = [[] for _ in items]
    for at, export in _recorded(model, items).items():
        stored, kept = items[at], standing(items[at], export)
        export = export._replace(available=export.available if export.is_item else kept.describes)
        values, counting = stored.values, kept.values
        found[at] = [f for f in values if f not in counting and _differs(values[f], export, f)]
    return found


def are_items(model: Model, items: Sequence[StoredItem]) -> list[bool]:
    """Whether the export has each one, or else it has a title or categories that still count."""
    rows = model.items.rows([item.item_id for item in items]).tolist()
    found = [row >= 0 or item.describes for item, row in zip(items, rows, strict=True)]
    for at, export in _recorded(model, items).items():
        found[at] = export.is_item or standing(items[at], export).describes
    return found


def changes_to(model: Model, items: Sequence[StoredItem]) -> Iterator[tuple[ItemChange, bool]]:
    """For each item, only where it differs from what the model holds; and whether it is an added item."""
    looked_up = _look_up(model, [item.item_id for item in items])
    for stored, (row, trained, export) in zip(items, looked_up, strict=True):
        kept = standing(stored, export := export or NOT_EXPORTED)
        if trained is None:
            hidden = False if kept.available is False else None
            yield (
                ItemChange(hidden, kept.categories, kept.title, kept.group_id, kept.attributes),
                kept.describes,
            )
            continue
        # What training took from a change that is gone by now goes back to the export's value.
        title = export.title if kept.title is None else kept.title
        categories = export.categories if kept.categories is None else kept.categories
        group_id = export.group_id if kept.group_id is None else kept.group_id
        attributes = {
            name: value
            for name, value in (kept.attributes or {}).items()
            if not are_same(value, trained.attributes.get(name))
        }
        if not export.is_item:
            available = kept.describes and kept.available is not False
        else:
            available = trained.available if kept.available is None else kept.available
        change = ItemChange(
            available=None if available == trained.available else available,
            categories=None if sorted(set(categories)) == trained.categories else categories,
            title=None if title == trained.title else title,
            group_id=None if group_id == trained.group_id else group_id,
            attributes=attributes or None,
        )
        announced = bool(model.is_new[row]) and _is_announced(stored, export)
        yield change if announced == change.describes else change._replace(announced=announced), False


def _is_announced(stored: StoredItem, export: Exported) -> bool:
    """Repeating what the export already says announces nothing."""
    return any(
        _differs(value, export, field) or stored.at(field) <= export.changed_at.get(field, -1)
        for field in DESCRIPTION
        if (value := getattr(stored, field)) is not None
    )


def _differs(value: Any, export: Exported, field: str) -> bool:
    return not are_same(sorted(set(value)) if field == "categories" else value, export.value(field))


def _recorded(model: Model, items: Sequence[StoredItem]) -> dict[int, Exported]:
    """By place in `items`. Only these can differ from what the model holds."""
    rows = model.exported.ids.rows([item.item_id for item in items]).tolist()
    return {at: model.exported[row] for at, row in enumerate(rows) if row >= 0}


def _look_up(model: Model, item_ids: Sequence[str]) -> Iterator[tuple[int, Exported | None, Exported | None]]:
    """Each id's row, the values that the model was trained with, and the export's."""
    rows, places = model.items.rows(item_ids).tolist(), model.exported.ids.rows(item_ids).tolist()
    for row, place in zip(rows, places, strict=True):
        trained = None
        if row >= 0:
            record: dict[str, Any] = model.attributes.record(row)
            description = sorted(record.get(CATEGORY, ())), model.titles[row], record.get(GROUP, "")
            trained = Exported(True, bool(model.offered[row]), *description, attributes_in(record), {})
        yield row, trained, model.exported[place] if place >= 0 else trained
