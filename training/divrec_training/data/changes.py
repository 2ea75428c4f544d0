"""Which of the item changes that were made over HTTP still count, now that there is another export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from divrec.catalogue.precedence import DESCRIPTION, standing
from divrec.model.arrays import Flags
from divrec.model.attributes import GROUP, are_same, record_of
from divrec.model.exported import ATTRIBUTE, NOT_EXPORTED, Exported, ExportedItems
from divrec.storage.item_journal import ITEM_FIELDS, StoredItem
from divrec_training.data.catalogue import CHANGES, Descriptions


class Settled(NamedTuple):
    descriptions: pl.DataFrame
    """The item_id, title, categories and group to train with. A null leaves the export's. Changes to
    attributes are left to serving."""
    exported: ExportedItems
    overruled: int
    """How many items have a change that gives way to this export."""


@dataclass(frozen=True)
class Changes:
    items: Sequence[StoredItem] = ()
    before: Mapping[str, Exported | None] | None = None
    """What the active model's export said of these items. Where that is not known, every change stays."""
    through: int = 0
    """The sequence number at which this export counts as made."""

    def settle(self, export: Descriptions, listed: pl.Series, offered: Flags, has_source: bool) -> Settled:
        """`listed` are the ids of the items source or, without one, of the interactions."""
        entries = _entries(export, listed, offered, [item.item_id for item in self.items])
        descriptions, overruled = [], 0
        for stored in self.items:
            now = entries.get(stored.item_id)
            before = self.before[stored.item_id] if self.before else None
            earlier = standing(stored, before or NOT_EXPORTED)
            fields = _changed_fields(earlier, before, now or NOT_EXPORTED, has_source) if self.before else []
            changed_at = {**(before or NOT_EXPORTED).changed_at, **dict.fromkeys(fields, self.through)}
            entry = (now or NOT_EXPORTED)._replace(changed_at=changed_at)
            kept = standing(stored, entry)
            overruled += kept != earlier
            if kept.describes or (kept.group_id is not None and entry.is_item):
                descriptions.append((kept.item_id, kept.title, kept.categories, kept.group_id))
            if now or changed_at or kept.describes:
                entries[stored.item_id] = entry
        frame = pl.DataFrame(descriptions, CHANGES, orient="row")
        return Settled(frame, ExportedItems.of(entries), overruled)


def _changed_fields(
    stored: StoredItem, before: Exported | None, now: Exported, has_source: bool
) -> list[str]:
    if not now.listed:
        return [*ITEM_FIELDS, *stored.fields] if has_source and before and before.listed else []
    compared = [*DESCRIPTION, GROUP, *(field for field in stored.fields if field.startswith(ATTRIBUTE))]
    fields = [f for f in compared if not are_same(now.value(f), (before or NOT_EXPORTED).value(f))]
    if not has_source:  # interactions are no catalogue, so what they lack says nothing
        return [field for field in fields if now.value(field)]
    # Being listed for the first time does not put a hidden item on offer.
    was_available = before is None or before.available or (stored.describes and not before.listed)
    return fields if now.available == was_available else [*fields, "available"]


def _entries(
    export: Descriptions, listed: pl.Series, offered: Flags, changed: list[str]
) -> dict[str, Exported]:
    """Of the unlisted and the changed items."""
    is_listed = export.item_ids.is_in(listed.implode())
    wanted = ~is_listed | export.item_ids.is_in(pl.Series(changed, dtype=pl.String).implode())
    categories = export.categories.group_by("item").agg(categories=pl.col("value").unique())
    rows = (
        pl.DataFrame({"item": export.item_ids, "listed": is_listed, "available": offered})
        .filter(wanted)
        .join(categories, on="item", how="left", maintain_order="left")
        .join(export.titles, on="item", how="left", maintain_order="left")
        .join(export.group_ids, on="item", how="left", maintain_order="left")
    )
    attributes = export.attributes.filter(wanted).to_dicts() if export.attributes.width else [{}] * len(rows)
    return {
        item_id: Exported(is_in, available, sorted(names or ()), title or "", group or "", record_of(own), {})
        for (item_id, is_in, available, names, title, group), own in zip(
            rows.iter_rows(), attributes, strict=True
        )
    }
