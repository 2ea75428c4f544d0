"""From a history to what ranking knows of a user. Training exports with the same functions."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Ragged, Rows
from divrec.model.parts import Appetite, Tower
from divrec.ranking.least_squares import refine

# A history counts as much as the average one once it has this many items beyond its first.
APPETITE_PRIOR = 4.0
APPETITE_RANGE = (0.5, 2.0)
FOLD_IN_STEPS = 6


class Profile(NamedTuple):
    vector: Floats
    taste: Floats
    likes: Rows
    """Model rows, oldest first."""
    seen: Rows
    """Catalogue rows: the likes, then what was only passed over."""
    appetite: float
    scoring: Literal["popularity", "match", "generator", "learned"]


def encode(tower: Tower, likes: Ragged, strengths: Floats, categories: Ragged, own: Floats) -> Floats:
    """One vector for each history, given each one's own term (or an empty array for zeros)."""
    shares = neighbour_shares(likes, strengths, categories, tower.alpha, tower.recency)
    if tower.activation == "least_squares":
        vectors = np.zeros((likes.size, len(tower.offset)), np.float32)
        refine(
            vectors, tower.items, tower.inputs, likes, boosts(likes, shares, tower.confidence), FOLD_IN_STEPS
        )
        return unit(vectors)
    vectors = _weighted_sums(tower.inputs, likes, shares)
    if own.size:
        vectors += own
    if tower.activation == "tanh":
        np.tanh(vectors, out=vectors)
    elif tower.activation == "unit":
        vectors = unit(vectors)
    vectors += tower.offset
    return vectors


def boosts(likes: Ragged, shares: Floats, confidence: float) -> Floats:
    """Shares rescaled so that each user's average like has this confidence."""
    lengths = likes.lengths
    return np.asarray(shares * np.repeat(confidence * lengths, lengths), np.float32)


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return np.asarray(vectors / (lengths + 1e-12))


def appetites(appetite: Appetite, likes: Ragged, categories: Ragged) -> Floats:
    """Above 1 for eclectic histories, below for focused ones, and near 1 for short ones."""
    variety = varieties(appetite.usual_overlap, likes, categories)
    multipliers = np.exp(appetite.slope * (variety - appetite.centre))
    return np.asarray(multipliers.clip(*APPETITE_RANGE), np.float32)


def varieties(usual_overlap: float, likes: Ragged, categories: Ragged) -> NDArray[np.float64]:
    """The log of each history's effective number of categories, shrunk towards the usual one."""
    evidence = np.maximum(likes.lengths - 1, 0)
    shrunk = evidence * overlaps(likes, categories) + APPETITE_PRIOR * usual_overlap
    return np.asarray(-np.log(shrunk / (evidence + APPETITE_PRIOR)))


@compiled
def overlaps(likes: Ragged, item_categories: Ragged) -> NDArray[np.float64]:
    """For each history, the chance that two of its items, each drawing one of its categories, agree.

    Unlike entropy, this does not grow with the history's length.
    """
    starts, categories = item_categories
    totals = np.zeros(_category_bound(likes.values, item_categories))
    result = np.zeros(len(likes.starts) - 1)
    for user in range(len(result)):
        items = likes.values[likes.starts[user] : likes.starts[user + 1]]
        for item in items:
            for at in range(starts[item], starts[item + 1]):
                share = 1 / (starts[item + 1] - starts[item])
                result[user] += share * totals[categories[at]]
                totals[categories[at]] += share
        result[user] /= max(len(items) * (len(items) - 1) / 2, 1)
        _clear(totals, items, item_categories)
    return result


@compiled
def neighbour_shares(
    likes: Ragged, strengths: Floats, item_categories: Ragged, alpha: float, recency: float
) -> Floats:
    """For each like, its share of its user's neighbourhood (DGCN, Algorithm 2).

    A share is proportional to strength x rarity^alpha x (place from the end)^-recency. Rarity is one
    over the number of the user's likes in the item's category, averaged over the item's categories.
    """
    starts, categories = item_categories
    counts = np.zeros(_category_bound(likes.values, item_categories))
    shares = np.empty(len(likes.values), np.float32)
    for user in range(len(likes.starts) - 1):
        first, end = likes.starts[user], likes.starts[user + 1]
        items = likes.values[first:end]
        for item in items:
            for at in range(starts[item], starts[item + 1]):
                counts[categories[at]] += 1
        weights, total = np.empty(len(items)), 0.0
        for place, item in enumerate(items):
            rarity = 0.0
            for at in range(starts[item], starts[item + 1]):
                rarity += 1 / counts[categories[at]] / (starts[item + 1] - starts[item])
            exponent = alpha * np.log(rarity) - recency * np.log(len(items) - place)
            weights[place] = strengths[first + place] * np.exp(exponent)
            total += weights[place]
        for place in range(len(items)):
            shares[first + place] = weights[place] / total
        _clear(counts, items, item_categories)
    return shares


@compiled
def _category_bound(items: Rows, item_categories: Ragged) -> int:
    bound = 0
    for item in items:
        for at in range(item_categories.starts[item], item_categories.starts[item + 1]):
            bound = max(bound, item_categories.values[at] + 1)
    return bound


@compiled
def _clear(by_category: NDArray[np.float64], items: Rows, item_categories: Ragged) -> None:
    for item in items:
        for at in range(item_categories.starts[item], item_categories.starts[item + 1]):
            by_category[item_categories.values[at]] = 0


@compiled
def _weighted_sums(table: Floats, lists: Ragged, weights: Floats) -> Floats:
    sums = np.zeros((len(lists.starts) - 1, table.shape[1]), np.float32)
    for row in range(len(sums)):
        for at in range(lists.starts[row], lists.starts[row + 1]):
            source, weight = lists.values[at], weights[at]
            for column in range(table.shape[1]):
                sums[row, column] += weight * table[source, column]
    return sums
