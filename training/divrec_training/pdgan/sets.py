"""PD-GAN's training sets: diverse ones from users' histories, and similar ones to contrast them with."""

import numpy as np
from numpy.random import Generator

from divrec.compiled import compiled
from divrec.model.arrays import Ragged, Rows
from divrec_training.graph import Graph

# Draws for each place in a set, before a set is taken to be as large as its history allows.
_TRIES = 6
# Each draw of an item reads all of its categories, so the kernel learns from only this many.
MAX_ITEM_CATEGORIES = 16


class SetPairs:
    def __init__(self, graph: Graph, size: int) -> None:
        self.categories, self._likes, self._size = (
            graph.main_categories(MAX_ITEM_CATEGORIES),
            graph.likes,
            size,
        )
        of_likes = self.categories.take(graph.likes.values)
        items = graph.likes.values[of_likes.owners]
        self._liked_in = Ragged.from_pairs(of_likes.values, items, graph.category_count)
        self._owners = graph.likes.owners

    def draw(self, count: int, random: Generator) -> tuple[Rows, Rows]:
        """A diverse and a similar set for each of `count` users, who are drawn by their likes."""
        users = random.choice(self._owners, count)
        diverse = diverse_sets(self._likes, self.categories, users, self._size, random)
        return diverse, similar_sets(self._likes, self.categories, self._liked_in, users, self._size, random)


@compiled
def diverse_sets(likes: Ragged, item_categories: Ragged, users: Rows, size: int, random: Generator) -> Rows:
    """For each user, up to `size` of their items in random order, each kept if it adds a category.

    Rows are padded with -1.
    """
    starts, categories = item_categories
    sets = np.full((len(users), size), -1, np.int32)
    covered_in = np.full(categories.max() + 1, -1)
    for row, user in enumerate(users):
        first, end, filled = likes.starts[user], likes.starts[user + 1], 0
        for _ in range(_TRIES * size):
            item, adds = likes.values[first + int(random.random() * (end - first))], False
            for at in range(starts[item], starts[item + 1]):
                adds |= covered_in[categories[at]] != row
                covered_in[categories[at]] = row
            if adds:
                sets[row, filled] = item
                filled += 1
                if filled == size:
                    break
    return sets


@compiled
def similar_sets(
    likes: Ragged, item_categories: Ragged, liked_in: Ragged, users: Rows, size: int, random: Generator
) -> Rows:
    """For each user, up to `size` distinct items of one of their categories, padded with -1.

    The user's own items come first. Short histories rarely have two in a category, so the rest are
    drawn from `liked_in`, everyone's likes in each category.
    """
    starts, categories = item_categories
    sets = np.full((len(users), size), -1, np.int32)
    taken_in = np.full(len(starts), -1)
    for row, user in enumerate(users):
        first, end, filled = likes.starts[user], likes.starts[user + 1], 0
        item = likes.values[first + int(random.random() * (end - first))]
        category = categories[starts[item] + int(random.random() * (starts[item + 1] - starts[item]))]
        others = liked_in.values[liked_in.starts[category] : liked_in.starts[category + 1]]
        for attempt in range(2 * _TRIES * size):
            belongs = False
            for at in range(starts[item], starts[item + 1]):
                belongs |= categories[at] == category
            if belongs and taken_in[item] != row:
                sets[row, filled], taken_in[item] = item, row
                filled += 1
                if filled == size:
                    break
            source = likes.values[first:end] if attempt < _TRIES * size else others
            item = source[int(random.random() * len(source))]
    return sets
