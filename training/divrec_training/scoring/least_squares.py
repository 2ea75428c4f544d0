"""Implicit alternating least squares, a second opinion whose errors differ from DGCN's."""

import numpy as np

from divrec.model.arrays import Floats, Ragged
from divrec.model.contents import Embedding
from divrec.ranking.encode import boosts, neighbour_shares
from divrec.ranking.least_squares import refine
from divrec_training.distributed import in_threads
from divrec_training.graph import Graph

ITERATIONS, STEPS = 8, 3
RECENCY = 0.2
# A typical user's likes together outweigh this many untouched items.
TOTAL_CONFIDENCE = 500
USUAL_RANK, SPARSE_RANK = 64, 256
# More rank than usual may make the users' and items' vectors together this many numbers.
MAX_NUMBERS = 2**24


def rank_for(graph: Graph) -> int:
    """Sparse data needs more, to tell its many rare items apart."""
    rank = SPARSE_RANK if graph.is_sparse else USUAL_RANK
    while rank > USUAL_RANK and rank > min(
        MAX_NUMBERS / (graph.user_count + graph.item_count), graph.item_count / 8
    ):
        rank //= 2
    return rank


def fit_least_squares(graph: Graph, dimensions: int, random: np.random.Generator) -> Embedding:
    likes, recency = graph.likes, RECENCY if graph.timed else 0.0
    confidence = float(np.clip(TOTAL_CONFIDENCE / likes.lengths[likes.lengths > 0].mean(), 8, 80))
    ridge = np.float32(20 + 3 * confidence)
    no_categories = Ragged(np.arange(graph.item_count + 1), np.zeros(graph.item_count, np.int32))
    by_user = boosts(likes, neighbour_shares(likes, graph.strengths, no_categories, 0.0, recency), confidence)
    starts, places = Ragged.from_pairs(likes.values, np.arange(len(by_user)), graph.item_count)
    fans, by_item = Ragged(starts, likes.owners[places]), by_user[places]
    users: Floats = np.zeros((graph.user_count, dimensions), np.float32)
    items: Floats = 0.01 * random.standard_normal((graph.item_count, dimensions), np.float32)
    for _ in range(ITERATIONS):
        _refine_in_threads(users, items, _rotate(items, users) + ridge, likes, by_user)
        _refine_in_threads(items, users, _rotate(users, items) + ridge, fans, by_item)
    return Embedding(
        items=items,
        gram=_rotate(items) + ridge,
        offset=np.zeros(dimensions, np.float32),
        activation="least_squares",
        recency=recency,
        confidence=confidence,
    )


def _rotate(table: Floats, *others: Floats) -> Floats:
    """Turn them all, in place, so that the Gram matrix of the first is diagonal. Returns that diagonal."""
    squares, axes = np.linalg.eigh(table.T @ table)
    for each in table, *others:
        each[:] = each @ axes
    return squares


def _refine_in_threads(vectors: Floats, others: Floats, gram: Floats, lists: Ragged, boost: Floats) -> None:
    def block(first: int, end: int) -> None:
        refine(
            vectors[first:end],
            others,
            gram,
            Ragged(lists.starts[first : end + 1], lists.values),
            boost,
            STEPS,
        )

    in_threads(block, len(vectors))
