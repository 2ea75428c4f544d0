"""From histories to user vectors. Training exports with the same functions."""

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Ragged, Rows
from divrec.model.contents import Embedding
from divrec.ranking.least_squares import refine

FOLD_IN_STEPS = 6


def encode(embedding: Embedding, likes: Ragged, strengths: Floats, categories: Ragged, own: Floats) -> Floats:
    """One vector for each history, given each one's own term (or an empty array for zeros)."""
    shares = neighbour_shares(likes, strengths, categories, embedding.alpha, embedding.recency)
    if embedding.activation == "least_squares":
        return _folded_in(embedding.items, embedding.gram, likes, shares, embedding.confidence)
    vectors = _weighted_sums(embedding.inputs, likes, shares)
    if own.size:
        vectors += own
    if embedding.activation == "tanh":
        np.tanh(vectors, out=vectors)
    elif embedding.activation == "unit":
        vectors = unit(vectors)
    vectors += embedding.offset
    return vectors


@compiled
def boosts(likes: Ragged, shares: Floats, confidence: float) -> Floats:
    """Shares rescaled so that each user's average like has this confidence."""
    result = shares.copy()
    for user in range(len(likes.starts) - 1):
        first, end = likes.starts[user], likes.starts[user + 1]
        for at in range(first, end):
            result[at] *= confidence * (end - first)
    return result


@compiled
def unit(vectors: Floats) -> Floats:
    """Each row at length 1."""
    result = np.empty(vectors.shape, np.float32)
    for row in range(len(vectors)):
        total = np.float32(0)
        for column in range(vectors.shape[1]):
            total += vectors[row, column] ** 2
        for column in range(vectors.shape[1]):
            result[row, column] = vectors[row, column] / (np.sqrt(total) + np.float32(1e-12))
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
    counts = category_table(likes.values, item_categories)
    shares = np.empty(len(likes.values), np.float32)
    for user in range(len(likes.starts) - 1):
        first, end = likes.starts[user], likes.starts[user + 1]
        items = likes.values[first:end]
        clear_categories(counts, items, item_categories)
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
    return shares


@compiled
def category_table(items: Rows, item_categories: Ragged) -> NDArray[np.float64]:
    """Room for a number for each of their categories. Clear only those in use: there may be very many."""
    bound = 0
    for item in items:
        for at in range(item_categories.starts[item], item_categories.starts[item + 1]):
            bound = max(bound, item_categories.values[at] + 1)
    return np.empty(bound)


@compiled
def clear_categories(by_category: NDArray[np.float64], items: Rows, item_categories: Ragged) -> None:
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


@compiled
def _folded_in(items: Floats, gram: Floats, likes: Ragged, shares: Floats, confidence: float) -> Floats:
    vectors = np.zeros((len(likes.starts) - 1, items.shape[1]), np.float32)
    # As a plain constant, the number of steps would have `refine` compiled once more.
    refine(vectors, items, gram, likes, boosts(likes, shares, confidence), int(np.int64(FOLD_IN_STEPS)))
    return unit(vectors)
