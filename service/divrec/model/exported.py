"""What the export said of an item, apart from the changes that were made over HTTP."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from divrec.model.vocabulary import Texts, Vocabulary


class Exported(NamedTuple):
    listed: bool
    available: bool
    categories: list[str]
    """Sorted."""
    title: str
    changed_at: Mapping[str, int]
    """By field, the sequence number at the training that found it changed. Earlier changes give way."""

    @property
    def is_item(self) -> bool:
        """With no items source, having stored events is enough."""
        return self.listed or self.available


NOT_EXPORTED = Exported(False, False, [], "", {})


@dataclass(frozen=True)
class ExportedItems:
    """Only the ids that were unlisted or had a stored change. For the rest, see the model's own values."""

    ids: Vocabulary
    entries: Texts

    @classmethod
    def of(cls, entries: Mapping[str, Exported] | None = None) -> "ExportedItems":
        entries = entries or {}
        texts = [orjson.dumps(tuple(entry)).decode() for entry in entries.values()]
        return cls(Vocabulary.of(list(entries)), Texts.of(texts))

    def __getitem__(self, row: int) -> Exported:
        return Exported(*orjson.loads(self.entries[row]))
