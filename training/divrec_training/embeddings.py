"""Exporting an embedding's user vectors, and a quick measure of it for early stopping."""

from dataclasses import replace

import numpy as np
import torch

from divrec.model.arrays import Floats, Ragged
from divrec.model.contents import Embedding
from divrec.ranking.encode import encode
from divrec_training.graph import Graph, Holdout

# Bounds the users x items scores of one measurement, and of one block of it.
MAX_SCORES = 30_000_000
MIN_USERS, MAX_USERS = 500, 2000


def with_users(embedding: Embedding, likes: Ragged, strengths: Floats, item_categories: Ragged) -> Embedding:
    return replace(embedding, users=encode(embedding, likes, strengths, item_categories, embedding.own_terms))


def recall_of(embedding: Embedding, graph: Graph, holdout: Holdout, k: int, device: torch.device) -> float:
    """Mean recall of the k largest inner products among unseen items, on a sample of the holdout."""
    block = max(MAX_SCORES // graph.item_count, 1)
    holdout = holdout.part(stop=min(max(block, MIN_USERS), MAX_USERS))
    items, total = torch.tensor(embedding.items, device=device), 0.0
    for start in range(0, len(holdout), block):
        part = holdout.part(start, start + block)
        places = graph.known_likes.places(part.users)
        likes = Ragged(places.starts, graph.known_likes.values[places.values])
        own = embedding.own_terms[part.users] if embedding.own_terms.size else embedding.own_terms
        users = encode(embedding, likes, graph.known_strengths[places.values], graph.item_categories, own)
        scores = torch.tensor(users, device=device) @ items.T
        scores[likes.owners, likes.values] = -torch.inf
        top = scores.topk(min(k, max(graph.item_count // 4, 1)), sorted=False).indices.cpu().numpy()
        found = top + graph.item_count * np.arange(len(part))[:, None]
        owners = part.wanted.owners.astype(np.int64)
        hits = np.isin(part.wanted.values + graph.item_count * owners, found)
        total += (hits / part.wanted.lengths[owners]).sum()
    return float(total / len(holdout))
