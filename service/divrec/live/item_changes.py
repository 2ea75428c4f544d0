"""A worker's copy of the catalogue changes, whichever model it serves."""

from dataclasses import dataclass, field
from itertools import takewhile

from divrec.storage.item_journal import ItemJournal, StoredItem


@dataclass
class ItemChanges:
    by_id: dict[str, StoredItem] = field(default_factory=dict)
    """The latest change comes last."""
    revision: int = 0

    def refresh(self, journal: ItemJournal) -> None:
        for item in journal.items(self.revision):
            self.by_id.pop(item.item_id, None)
            self.by_id[item.item_id], self.revision = item, item.sequence

    def since(self, sequence: int) -> list[StoredItem]:
        return list(takewhile(lambda item: item.sequence > sequence, reversed(self.by_id.values())))
