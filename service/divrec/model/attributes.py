"""What rules can ask about an item: its categories, its group and its attributes, each a field."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import Ragged, Rows, starts_of
from divrec.model.vocabulary import Texts, hash_id

MAX_ATTRIBUTES = 100
MAX_NAME_LENGTH = 100
CATEGORY, GROUP = "category", "group_id"
# A number is its own key, and the keys of text lie above this.
LARGEST_NUMBER = 1e200

Value = str | int | float | bool | list[str]
Record = Mapping[str, Value]
"""An item's values by field. A missing one is left out."""
Pairs = NDArray[Any]
"""(field, key) as complex numbers, which NumPy sorts and searches quickly in that order."""


def is_attribute_name(name: str) -> bool:
    """Whether a rule can name it."""
    is_plain = name == name.strip() and not re.search(r"[=<>!\x00]", name)
    return is_plain and 0 < len(name) <= MAX_NAME_LENGTH and name not in (CATEGORY, GROUP)


def record_of(values: Mapping[str, Any]) -> dict[str, Value]:
    return {name: value for name, value in values.items() if value not in (None, "", [])}


def attributes_in(record: Record) -> dict[str, Value]:
    return {name: value for name, value in record.items() if name not in (CATEGORY, GROUP)}


def are_same(first: object, second: object) -> bool:
    """To Python, True is 1."""
    return first == second and isinstance(first, bool) == isinstance(second, bool)


@lru_cache(2**16, typed=True)
def key_of(value: str | float | bool) -> float:
    """Text, and so a field's name, is known by 52 bits of its hash."""
    if isinstance(value, bool):
        value = f"\0{value}"
    if isinstance(value, str):
        return (2**52 + (hash_id(value) >> 12)) * 2.0**900
    return float(min(max(value, -LARGEST_NUMBER), LARGEST_NUMBER))


def pairs_of(records: Iterable[Record]) -> Ragged:
    """Each record's distinct `Pairs`."""
    lengths: list[int] = []

    def each() -> Iterable[complex]:
        for record in records:
            pairs = dict.fromkeys(
                complex(key_of(name), key_of(part))
                for name, value in record.items()
                for part in (value if isinstance(value, list) else (value,))
            )
            lengths.append(len(pairs))
            yield from pairs

    values: Pairs = np.fromiter(each(), np.complex128)
    return Ragged(starts_of(lengths), values)


@dataclass(frozen=True)
class Attributes:
    names: tuple[str, ...]
    """Of the attributes."""
    records: Texts
    of_items: Ragged
    """Each item's `Pairs`."""
    pairs: Pairs
    """The distinct ones, sorted."""
    postings: Ragged
    """For each of those, its items."""

    @classmethod
    def of(cls, names: Sequence[str] = (), records: Iterable[Record] = ()) -> "Attributes":
        texts = Texts.of(records)
        of_items = pairs_of(map(texts.value, range(len(texts))))
        pairs, places = np.unique(of_items.values, return_inverse=True)
        return cls(
            tuple(names), texts, of_items, pairs, Ragged.from_pairs(places, of_items.owners, len(pairs))
        )

    def record(self, row: int) -> dict[str, Value]:
        return self.records.value(row) if row < len(self.records) else {}

    def span(self, field: str, high: float = np.inf) -> slice:
        """Where the field's values up to `high` are in `pairs`."""
        ends = np.array([complex(key_of(field), -np.inf), complex(key_of(field), high)])
        return slice(*self.pairs.searchsorted(ends, "right").tolist())

    def has_numbers(self, field: str) -> bool:
        numbers = self.span(field, LARGEST_NUMBER)
        return bool(numbers.start < numbers.stop)

    def groups(self, size: int) -> Rows:
        """For each item, the place of its group in `pairs`, or -1."""
        groups, span = np.full(size, -1, np.int32), self.span(GROUP)
        members = self.postings.take(np.arange(span.start, span.stop))
        groups[members.values] = span.start + members.owners
        return groups
