"""The user-item graph that every model is fitted to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from divrec.model.arrays import Floats, Ragged, Rows

RECENT = 0.1
# Where histories are shorter than this on average, most pairs of items are never seen together.
SPARSE_LIKES = 32


@dataclass(frozen=True)
class Graph:
    likes: Ragged
    """Each user's distinct liked items, oldest first."""
    strengths: Floats
    """For each like, how much it counts; positive."""
    ages: Floats
    """For each like, the share of all rows that are newer; 0 without timestamps."""
    item_categories: Ragged
    """At least one category for each item."""
    histories: tuple[Ragged, Floats] | None = None
    """Likes and strengths with those that are not learned from, if any. Users are measured on these."""

    @property
    def known_likes(self) -> Ragged:
        return self.histories[0] if self.histories else self.likes

    @property
    def known_strengths(self) -> Floats:
        return self.histories[1] if self.histories else self.strengths

    @property
    def user_count(self) -> int:
        return self.likes.size

    @property
    def item_count(self) -> int:
        return self.item_categories.size

    @cached_property
    def category_count(self) -> int:
        return int(self.item_categories.values.max()) + 1

    @property
    def timed(self) -> bool:
        return bool(self.ages.any())

    @property
    def is_sparse(self) -> bool:
        return bool(len(self.likes.values) < SPARSE_LIKES * np.count_nonzero(self.likes.lengths))

    def decayed(self, half_life: float) -> Floats:
        return np.asarray(self.strengths * np.exp2(-self.ages / half_life), np.float32)

    def popularity(self, half_life: float = np.inf) -> Floats:
        return np.bincount(self.likes.values, self.decayed(half_life), self.item_count).astype(np.float32)

    def log_popularity(self, half_life: float = RECENT) -> Floats:
        """Relative to the mean like's item, so that it means the same on a slice and on all rows."""
        counts = self.popularity(half_life)
        logs = np.log(counts + 0.2)
        return np.asarray(logs - np.average(logs, weights=counts), np.float32)

    def category_ranks(self) -> Rows:
        """0 for the category with the most likes. An item's likes are shared among its categories."""
        categories = self.item_categories
        shares = ((self.popularity() + 0.5) / categories.lengths)[categories.owners]
        return np.argsort(np.argsort(-np.bincount(categories.values, shares), kind="stable")).astype(np.int32)

    def main_categories(self, most: int) -> Ragged:
        """Each item's categories, but only the `most` best ranked of one that has more."""
        categories = self.item_categories
        owners = categories.owners
        order = np.lexsort((self.category_ranks()[categories.values], owners))
        return categories.where(np.argsort(order) - categories.starts[owners] < most)

    def matrix(self, values: Floats) -> "csr_array[np.float32]":
        """Users x items, with one of `values` for each like."""
        # scipy sorts indices in place, which would scramble the order of the histories.
        parts = values.copy(), self.likes.values.copy(), self.likes.starts
        return csr_array(parts, shape=(self.user_count, self.item_count))


@dataclass(frozen=True)
class Holdout:
    """Likes that a model was not fitted to, and that its users had not had before."""

    users: Rows
    wanted: Ragged
    """One list for each of `users`."""

    def __len__(self) -> int:
        return len(self.users)

    def part(self, start: int = 0, stop: int | None = None) -> "Holdout":
        """Users come in random order, so a part is a fair sample."""
        places = np.arange(len(self))[start:stop]
        return Holdout(self.users[places], self.wanted.take(places))
