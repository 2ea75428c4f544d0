"""The sparse part of the DPP kernel: each item's values of the facets, weighted as training has learned."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import NO_ROWS, Floats, Ragged, Rows, starts_of
from divrec.model.attributes import CATEGORY
from divrec.model.contents import FIRST_ATTRIBUTE, WORD, Terms
from divrec.model.exported import ATTRIBUTE

PARENT, TITLE = "parent", "title"
# A family's titles start with the same words. They are hashed to this many values, which come first.
FAMILY_WORDS, FAMILY_COUNT = 3, 2**14
# One of those words must be in under 5% of the titles, or a shop's own name would make a family.
_FAMILY_RARITY = np.log1p(20)
# An item that lacks a facet is taken to be half new in it, whatever the list holds.
NO_VALUE, NO_VALUE_SHARE = -1, 0.5


class Description(NamedTuple):
    """Of some items."""

    terms: Ragged
    categories: Ragged
    parents: Ragged
    """For each category, the paths above it."""
    most_categories: float = np.inf
    """An item with more counts as much as one with this many."""


class Weighted(NamedTuple):
    """A list of values for each item, and what each adds to a list that lacks it."""

    values: Ragged
    weights: Floats

    @classmethod
    def evenly(cls, values: Ragged, weight: float) -> "Weighted":
        return cls(values, np.full(len(values.values), weight, np.float32))

    @property
    def value_count(self) -> int:
        return int(self.values.values.max(initial=NO_VALUE)) + 1

    def take(self, rows: Rows) -> "Weighted":
        starts, places = self.values.places(rows)
        return Weighted(Ragged(starts, self.values.values[places]), self.weights[places])

    def replaced(self, rows: Rows, lists: "Weighted", size: int) -> "Weighted":
        old, new = (Ragged(each.values.starts, each.weights.view(np.int32)) for each in (self, lists))
        weights = old.replaced(rows, new, size).values.view(np.float32)
        return Weighted(self.values.replaced(rows, lists.values, size), weights)


def facet_names(terms: Terms) -> list[str]:
    return [TITLE, *(ATTRIBUTE + name for name in terms.attributes), PARENT, CATEGORY]


def facet_rows(weights: Mapping[str, float], terms: Terms, items: Description) -> Weighted:
    """An item's family, if it has one, is its first value. Numbers do not depend on which items are given."""
    parts: list[tuple[NDArray[Any], ...]] = [(NO_ROWS,) * 3]
    for weight, values, shares in _facets(weights, terms, items):
        lacking = np.flatnonzero(values.lengths == 0)
        parts.append((values.owners, values.values, weight * shares))
        parts.append(
            (lacking, np.full(len(lacking), NO_VALUE), np.full(len(lacking), weight * NO_VALUE_SHARE))
        )
    owners, numbers, shares = map(np.concatenate, zip(*parts, strict=True))
    starts, order = Ragged.from_pairs(owners, np.arange(len(owners)), items.categories.size)
    return Weighted(Ragged(starts, numbers[order].astype(np.int32)), shares[order].astype(np.float32))


def _facets(
    weights: Mapping[str, float], terms: Terms, items: Description
) -> Iterator[tuple[float, Ragged, NDArray[np.float64]]]:
    """Each one's weight, its values, and their shares of that weight."""

    def of_field(field: int) -> Ragged:
        return items.terms.where(terms.fields[items.terms.values] == field)

    def shared(lists: Ragged, sizes: NDArray[np.float64]) -> NDArray[np.float64]:
        return sizes / np.bincount(lists.owners, sizes, lists.size)[lists.owners]

    first_term = FAMILY_COUNT if TITLE in weights else 0
    first_category = first_term + len(terms.rarities) * bool(weights.keys() - {PARENT, CATEGORY})
    if TITLE in weights:  # a family weighs nothing: selection only counts it
        families = _families(of_field(WORD), terms.rarities)
        yield 0, families, np.ones(len(families.values))
    for field, name in [
        (WORD, TITLE),
        *enumerate((ATTRIBUTE + each for each in terms.attributes), FIRST_ATTRIBUTE),
    ]:
        if name in weights:
            starts, values = lists = of_field(field)
            shares = shared(lists, terms.rarities[values].astype(np.float64) ** 2)
            yield weights[name], Ragged(starts, first_term + values), shares
    # Both can grow while a model serves, so they take the numbers by turns.
    if PARENT in weights:
        starts, values = items.parents.take(items.categories.values)
        pairs = np.unique(np.repeat(items.categories.owners, np.diff(starts)).astype(np.int64) << 32 | values)
        lists = Ragged.from_pairs(
            pairs >> 32, first_category + 2 * (pairs & 0xFFFFFFFF) + 1, items.categories.size
        )
        yield weights[PARENT], lists, shared(lists, np.ones(len(pairs)))
    if CATEGORY in weights:
        starts, values = items.categories
        shares = np.minimum(items.most_categories / items.categories.lengths[items.categories.owners], 1)
        yield weights[CATEGORY], Ragged(starts, first_category + 2 * values), shares


def _families(words: Ragged, rarities: Floats) -> Ragged:
    first = words.where(np.arange(len(words.values)) - words.starts[words.owners] < FAMILY_WORDS)
    owners, places = first.owners, np.arange(len(first.values)) - first.starts[first.owners]
    hashes = np.zeros(words.size, np.uint64)
    factors = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
    np.add.at(hashes, owners, (first.values.astype(np.uint64) + 1) * factors[places])
    is_rare = np.bincount(owners, rarities[first.values] > _FAMILY_RARITY, words.size) > 0
    return Ragged(starts_of(is_rare), ((hashes[is_rare] >> 40) % FAMILY_COUNT).astype(np.int32))
