"""Exporting a tower's user vectors, and a quick measure of it for early stopping."""

from dataclasses import replace

import numpy as np
import torch

from divrec.model.arrays import Floats, Ragged
from divrec.model.parts import Tower
from divrec.ranking.profile import encode
from divrec_training.graph import Graph, Holdout

# Bounds the users x items scores of one measurement, and of one block of it.
MAX_SCORES = 30_000_000
MIN_USERS, MAX_USERS = 500, 2000


def with_users(tower: Tower, likes: Ragged, strengths: Floats, item_categories: Ragged) -> Tower:
    return replace(tower, users=encode(tower, likes, strengths, item_categories, tower.own_terms))


def recall_of(tower: Tower, graph: Graph, holdout: Holdout, k: int, device: torch.device) -> float:
    """Mean recall of the k largest inner products among unseen items, on a sample of the holdout."""
    block = max(MAX_SCORES // graph.item_count, 1)
    holdout = holdout.part(stop=min(max(block, MIN_USERS), MAX_USERS))
    items, total = torch.tensor(tower.items, device=device), 0.0
    for start in range(0, len(holdout), block):
        part = holdout.part(start, start + block)
        places = graph.likes.places(part.users)
        likes = Ragged(places.starts, graph.likes.values[places.values])
        own = tower.own_terms[part.users] if tower.own_terms.size else tower.own_terms
        users = encode(tower, likes, graph.strengths[places.values], graph.item_categories, own)
        scores = torch.tensor(users, device=device) @ items.T
        scores[likes.owners, likes.values] = -torch.inf
        top = scores.topk(min(k, max(graph.item_count // 4, 1)), sorted=False).indices.cpu().numpy()
        found = top + graph.item_count * np.arange(len(part))[:, None]
        owners = part.wanted.owners.astype(np.int64)
        hits = np.isin(part.wanted.values + graph.item_count * owners, found)
        total += (hits / part.wanted.lengths[owners]).sum()
    return float(total / len(holdout))
