"""A worker's copy of the catalogue changes, whichever model it serves."""

from dataclasses import dataclass, field
from typing import Any

from divrec.catalogue.items import ItemChange
from divrec.storage.item_journal import ItemJournal


@dataclass
class ItemChanges:
    """In the order that items were first written, so that every worker gives a new item the same row."""

    by_id: dict[str, ItemChange] = field(default_factory=dict)
    revision: int = 0

    def refresh(self, journal: ItemJournal) -> dict[str, ItemChange] | None:
        """If only availability has changed, the changes."""
        items = journal.items(self.revision)
        changes = {item.item_id: _change(item) for item in items}
        only_stock = all(
            self.by_id.get(item_id, ItemChange())._replace(available=change.available) == change
            for item_id, change in changes.items()
        )
        self.by_id.update(changes)
        self.revision = max((item.sequence for item in items), default=self.revision)
        return changes if only_stock else None


def _change(item: Any) -> ItemChange:
    return ItemChange(item.available, item.categories, item.title)
