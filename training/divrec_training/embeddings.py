"""Exporting an embedding's user vectors, and a quick measure of it for early stopping."""

from dataclasses import replace

import numpy as np
import torch

from divrec.catalogue.terms import insert
from divrec.compiled import compiled
from divrec.model.arrays import Floats, Ragged, Rows, is_among
from divrec.model.contents import Embedding
from divrec.ranking.encode import encode
from divrec_training.graph import Graph, Holdout

# Bounds the users x items scores of one measurement.
MAX_SCORES = 30_000_000
MIN_USERS, MAX_USERS = 500, 2000
# The scores of one block of users and items stay in the cache.
USER_BLOCK, ITEM_BLOCK = 256, 2048


def with_users(embedding: Embedding, likes: Ragged, strengths: Floats, item_categories: Ragged) -> Embedding:
    return replace(embedding, users=encode(embedding, likes, strengths, item_categories, embedding.own_terms))


def recall_of(embedding: Embedding, graph: Graph, holdout: Holdout, k: int, device: torch.device) -> float:
    """Mean recall of the k largest inner products among unseen items, on a sample of the holdout."""
    holdout = holdout.part(stop=min(max(MAX_SCORES // graph.item_count, MIN_USERS), MAX_USERS))
    places, wanted = graph.known_likes.places(holdout.users), holdout.wanted
    likes = Ragged(places.starts, graph.known_likes.values[places.values])
    own = embedding.own_terms[holdout.users] if embedding.own_terms.size else embedding.own_terms
    users = encode(embedding, likes, graph.known_strengths[places.values], graph.item_categories, own)
    found = largest_products(users, embedding.items, likes, min(k, max(graph.item_count // 4, 1)), device)
    wanted_keys, found_keys = (each.owners.astype(np.int64) << 32 | each.values for each in (wanted, found))
    hits = is_among(wanted_keys, found_keys)
    return float((hits / wanted.lengths[wanted.owners]).sum() / len(holdout))


def largest_products(users: Floats, items: Floats, seen: Ragged, count: int, device: torch.device) -> Ragged:
    """For each user, up to `count` unseen items by falling inner product."""
    rows, scores = (
        np.full((len(users), count), -1, np.int32),
        np.full((len(users), count), -np.inf, np.float32),
    )
    user_vectors, item_vectors = (torch.asarray(vectors, device=device) for vectors in (users, items))
    for start in range(0, len(users), USER_BLOCK):
        block = slice(start, start + USER_BLOCK)
        hidden = Ragged(seen.starts[start : start + USER_BLOCK + 1], seen.values)
        for first in range(0, len(items), ITEM_BLOCK):
            products = user_vectors[block] @ item_vectors[first : first + ITEM_BLOCK].T
            _keep_largest(rows[block], scores[block], products.cpu().numpy(), first, hidden)
    return Ragged(np.arange(len(users) + 1) * count, rows.ravel()).where(rows.ravel() >= 0)


@compiled
def _keep_largest(rows: Rows, scores: Floats, products: Floats, first: int, seen: Ragged) -> None:
    """`products` are with the items from `first` on."""
    count, size = rows.shape[1], products.shape[1]
    for user in range(len(products)):
        for at in range(seen.starts[user], seen.starts[user + 1]):
            if first <= seen.values[at] < first + size:
                products[user, seen.values[at] - first] = -np.inf
        own_rows, own_scores, least = rows[user], scores[user], scores[user, count - 1]
        for at in range(size):
            if products[user, at] > least:
                insert(own_rows, own_scores, 0, count, count, first + at, products[user, at])
                least = own_scores[count - 1]
