"""What the export said of an item, apart from the changes that were made over HTTP."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from divrec.model.attributes import Record
from divrec.model.vocabulary import Texts, Vocabulary

# Each attribute is a field of its own, with this before its name.
ATTRIBUTE = "attributes."


class Exported(NamedTuple):
    listed: bool
    available: bool
    categories: list[str]
    """Sorted."""
    title: str
    group_id: str
    attributes: Record
    changed_at: Mapping[str, int]
    """By field, the sequence number at the training that found it changed. Earlier changes give way."""

    @property
    def is_item(self) -> bool:
        """With no items source, having stored events is enough."""
        return self.listed or self.available

    def value(self, field: str) -> object:
        if field.startswith(ATTRIBUTE):
            return self.attributes.get(field.removeprefix(ATTRIBUTE))
        return getattr(self, field)


NOT_EXPORTED = Exported(False, False, [], "", "", {}, {})


@dataclass(frozen=True)
class ExportedItems:
    """Only the ids that were unlisted or had a stored change. For the rest, see the model's own values."""

    ids: Vocabulary
    entries: Texts

    @classmethod
    def of(cls, entries: Mapping[str, Exported] | None = None) -> "ExportedItems":
        entries = entries or {}
        return cls(Vocabulary.of(list(entries)), Texts.of(map(tuple, entries.values())))

    def __getitem__(self, row: int) -> Exported:
        return Exported(*self.entries.value(row))
