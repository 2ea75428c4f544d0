"""What a training step sees: positives, their negatives, and sampled neighbourhoods."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from divrec.model.arrays import Floats, Ragged
from divrec.ranking.encode import neighbour_shares
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.graph import Graph
from divrec_training.sampling import ListSampler, RowSampler

MAX_GROUP = 32
MIN_STEPS = 25


class Positives(NamedTuple):
    users: Tensor
    items: Tensor
    """Users x group size. Padding repeats the first item."""
    real: Tensor


class PositiveSampler:
    """Draws likes in proportion to their decayed strength, in groups that share a user."""

    def __init__(self, graph: Graph, config: DgcnConfig, device: torch.device) -> None:
        likes, weights = graph.likes, graph.decayed(config.half_life or np.inf)
        typical = len(likes.values) // np.count_nonzero(likes.lengths)
        self.group = int(np.clip(typical // 6, 1, MAX_GROUP)) if config.grouped else 1
        sizes = np.clip(likes.lengths // 6, 1, self.group)
        groups = int(np.ceil((likes.lengths / sizes).sum()))
        self.batch_size = min(config.batch_size, max(groups // MIN_STEPS, 64))
        self.steps = -(-groups // self.batch_size)
        self._sizes = torch.tensor(sizes, device=device)
        self._users = RowSampler(np.bincount(likes.owners, weights, likes.size) / sizes, device)
        self._items = ListSampler(likes, device, weights)

    def draw(self, count: int) -> Positives:
        users = self._users.draw(count)
        items = self._items.draw(users, self.group)
        real = torch.arange(self.group, device=users.device) < self._sizes[users, None]
        return Positives(users, torch.where(real, items, items[:, :1]), real)


class NeighbourSampler:
    """Algorithms 1 and 2: a user's items are drawn with rare categories boosted, an item's users uniformly.

    Draws are with replacement, as a history shorter than the sample would otherwise not be rebalanced.
    """

    def __init__(self, graph: Graph, config: DgcnConfig, device: torch.device) -> None:
        likes = graph.likes
        self.recency = config.recency if graph.timed else 0.0
        self.shares: Floats = neighbour_shares(
            likes, graph.strengths, graph.item_categories, config.alpha, self.recency
        )
        typical = len(likes.values) // np.count_nonzero(likes.lengths)
        self.count = config.neighbours or int(np.clip(typical, 24, 128))
        self.items_of = ListSampler(likes, device, self.shares)
        self.users_of = ListSampler(likes.inverted(graph.item_count), device)


class NegativeSampler:
    """Algorithm 3: with chance beta, another item of the positive's category; otherwise any other item.

    A positive with several categories draws one of them first. One that is alone in it gets any item.
    """

    def __init__(self, item_categories: Ragged, beta: float, device: torch.device) -> None:
        self._beta, self._item_count = beta, item_categories.size
        self.categories_of = ListSampler(item_categories, device)
        self._members = ListSampler(item_categories.inverted(int(item_categories.values.max()) + 1), device)

    def draw(self, positives: Tensor, count: int) -> Tensor:
        own = positives[:, None]
        steps = torch.randint(1, max(self._item_count, 2), (len(positives), count), device=own.device)
        categories = self.categories_of.draw(positives, count)
        sizes, starts = self._members.lengths[categories], self._members.starts[categories]
        # Draw from all members but the last, which then takes the positive's own place.
        places = (torch.rand(sizes.shape, dtype=torch.float64, device=own.device) * (sizes - 1)).long()
        similar = self._members.values[starts + places]
        similar = torch.where(similar == own, self._members.values[starts + sizes - 1], similar)
        boosted = (torch.rand(sizes.shape, device=own.device) < self._beta) & (sizes > 1)
        return torch.where(boosted, similar, (own + steps) % self._item_count)
