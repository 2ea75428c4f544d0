"""Graph convolutions that turn sampled neighbourhoods into user and item vectors."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from divrec.model.arrays import Floats
from divrec.model.parts import Tower
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.samplers import NeighbourSampler, Positives
from divrec_training.graph import Graph
from divrec_training.pooling import pool

TEMPERATURE = 0.25
POPULARITY_WEIGHT = 0.6
# Splits the popularity term between query and item so that a quantised index keeps both parts sharp.
POPULARITY_QUERY = 0.5
MAX_CATEGORY_INPUTS = 4


class Encoder(nn.Module, ABC):
    def __init__(self, graph: Graph, config: DgcnConfig, device: torch.device) -> None:
        super().__init__()
        self.graph, self.config = graph, config
        self.neighbours = NeighbourSampler(graph, config, device)

    @abstractmethod
    def users(self, positives: Positives) -> Tensor: ...

    @abstractmethod
    def items(self, rows: Tensor) -> Tensor: ...

    @abstractmethod
    def export(self) -> Tower:
        """With each sampled mean replaced by its expectation. `users` is left empty."""


class HistoryEncoder(Encoder):
    """A user is the direction of their neighbours' mean, and has no parameters of their own.

    An item is its own embedding plus its categories'. The last dimension is kept for popularity.
    """

    def __init__(self, graph: Graph, config: DgcnConfig, device: torch.device) -> None:
        super().__init__(graph, config, device)
        self.width = config.dimensions - 1
        self.inputs, self.outputs = _table(graph.item_count, self.width), _table(graph.item_count, self.width)
        self.categories = _table(graph.category_count, self.width)
        starts, values = graph.item_categories
        lengths = graph.item_categories.lengths[:, None]
        slots = np.arange(min(int(np.ceil(np.quantile(lengths, 0.9))), MAX_CATEGORY_INPUTS))
        self._category_rows = torch.tensor(values[starts[:-1, None] + slots % lengths], device=device).long()
        shares = (slots < lengths) / np.minimum(lengths, len(slots))
        self._category_shares = torch.tensor(shares, dtype=torch.float32, device=device)

    def users(self, positives: Positives) -> Tensor:
        rows = self.neighbours.items_of.draw(positives.users, self.neighbours.count)
        # A neighbourhood that held its own positive would only learn to copy it.
        hidden = rows == positives.items[:, :1]
        for column in positives.items.T[1:]:
            hidden |= rows == column[:, None]
        return functional.normalize(self._sum(self.inputs, rows, (~hidden).float()), eps=1e-3)

    def items(self, rows: Tensor) -> Tensor:
        return functional.normalize(self._each(self.outputs, rows)) / TEMPERATURE

    def export(self) -> Tower:
        rows = torch.arange(self.graph.item_count, device=self.inputs.device)
        popularity = self.graph.log_popularity() * (POPULARITY_WEIGHT / POPULARITY_QUERY)
        items = np.column_stack([_array(self.items(rows)), popularity])
        inputs = np.pad(_array(self._each(self.inputs, rows)), ((0, 0), (0, 1)))
        offset = np.zeros(self.config.dimensions, np.float32)
        offset[-1] = POPULARITY_QUERY
        none = items[:0]
        return Tower(items, inputs, none, none, offset, "unit", self.config.alpha, self.neighbours.recency)

    def _each(self, table: Tensor, rows: Tensor) -> Tensor:
        return self._sum(table, rows[:, None], torch.ones((len(rows), 1), device=rows.device))

    def _sum(self, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        categories = functional.embedding(rows, self._category_rows).flatten(1)
        shares = (functional.embedding(rows, self._category_shares) * weights[..., None]).flatten(1)
        return pool(table, rows, weights) + pool(self.categories, categories, shares)


class ConvolutionEncoder(Encoder):
    """Equation 2: each layer is tanh(W mean(the node and its sampled neighbours)), after dropout.

    Users and items are numbered as one set of nodes, users first.
    """

    def __init__(self, graph: Graph, config: DgcnConfig, device: torch.device) -> None:
        super().__init__(graph, config, device)
        self.width = config.dimensions
        self.embeddings = _table(graph.user_count + graph.item_count, self.width)
        self.layers = nn.ModuleList(
            nn.Linear(self.width, self.width, bias=False) for _ in range(config.depth)
        )

    def users(self, positives: Positives) -> Tensor:
        return self._encode(positives.users, self.config.depth)

    def items(self, rows: Tensor) -> Tensor:
        return self._encode(rows + self.graph.user_count, self.config.depth)

    def export(self) -> Tower:
        graph, count = self.graph, self.neighbours.count
        own = np.float32(1 / (count + 1))
        items_of = graph.matrix(self.neighbours.shares)
        users_of = graph.matrix(np.ones_like(graph.strengths)).T
        fans = users_of.sum(axis=1).astype(np.float32)[:, None]
        nodes = _array(self.embeddings)
        for layer in self.layers:
            users, items = np.split(nodes @ _array(layer.get_parameter("weight")).T, [graph.user_count])
            means = np.vstack([items_of @ items, (users_of @ users) / np.maximum(fans, 1)])
            nodes = np.tanh(own * np.vstack([users, items]) + (1 - own) * means)
        offset, recency = np.zeros(self.width, np.float32), self.neighbours.recency
        outputs = nodes[graph.user_count :]
        return Tower(
            outputs, (1 - own) * items, items[:0], own * users, offset, "tanh", self.config.alpha, recency
        )

    def _encode(self, nodes: Tensor, depth: int) -> Tensor:
        nodes, places = nodes.unique(return_inverse=True)
        first_item, count = self.graph.user_count, self.neighbours.count
        users, items = nodes[nodes < first_item], nodes[nodes >= first_item] - first_item
        items_of, users_of = self.neighbours.items_of, self.neighbours.users_of
        drawn = torch.cat([items_of.draw(users, count) + first_item, users_of.draw(items, count)])
        linked = torch.cat([items_of.lengths[users], users_of.lengths[items]]) > 0
        rows = torch.cat([nodes[:, None], drawn], dim=1)
        weights = torch.cat([torch.ones_like(linked)[:, None], linked[:, None].expand(-1, count)], dim=1)
        below = self.embeddings
        if depth > 1:
            seeds, rows = rows.unique(return_inverse=True)
            below = self._encode(seeds, depth - 1)
        mean = functional.dropout(pool(below, rows, weights / (count + 1)), self.config.dropout)
        return torch.tanh(self.layers[depth - 1](mean)).index_select(0, places)


ENCODERS: dict[str, type[HistoryEncoder | ConvolutionEncoder]] = {
    "history": HistoryEncoder,
    "convolution": ConvolutionEncoder,
}


def _table(rows: int, width: int) -> Tensor:
    return nn.Parameter(0.1 * torch.randn(rows, width))


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy().copy()
