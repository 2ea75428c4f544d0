"""The default encoder, in which a user is their history."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from divrec.model.contents import Embedding
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.encoder import Encoder, as_array, embedding_table
from divrec_training.dgcn.samplers import Positives
from divrec_training.graph import Graph
from divrec_training.pooling import pool

TEMPERATURE = 0.25
POPULARITY_WEIGHT = 0.6
# Splits the popularity term between query and item so that a quantised index keeps both parts sharp.
POPULARITY_QUERY = 0.5
MAX_CATEGORY_INPUTS = 4
MIN_USER_LENGTH, MIN_ITEM_LENGTH = 1e-3, 1e-12


class HistoryEncoder(Encoder):
    """A user is the direction of their neighbours' mean, and has no parameters of their own.

    An item is its own embedding plus its categories'. The last dimension is kept for popularity.
    """

    def __init__(self, graph: Graph, config: DgcnConfig, device: torch.device) -> None:
        super().__init__(graph, config, device)
        self.width = config.dimensions - 1
        self.inputs, self.outputs = (
            embedding_table(graph.item_count, self.width),
            embedding_table(graph.item_count, self.width),
        )
        starts, values = graph.item_categories
        lengths = graph.item_categories.lengths[:, None]
        slots = np.arange(min(int(np.ceil(np.quantile(lengths, 0.9))), MAX_CATEGORY_INPUTS))
        # Every step updates the whole table, so it holds only the categories that are an input.
        used, rows = np.unique(values[starts[:-1, None] + slots % lengths], return_inverse=True)
        self.categories = nn.Parameter(embedding_table(graph.category_count, self.width).detach()[used])
        self.category_rows = torch.tensor(rows, device=device)
        shares = (slots < lengths) / np.minimum(lengths, len(slots))
        self.category_shares = torch.tensor(shares, dtype=torch.float32, device=device)

    def users(self, positives: Positives) -> Tensor:
        rows = self.neighbours.items_of.draw(positives.users, self.neighbours.count)
        # A neighbourhood that held its own positive would only learn to copy it.
        hidden = rows == positives.items[:, :1]
        for column in positives.items.T[1:]:
            hidden |= rows == column[:, None]
        return functional.normalize(self._sum(self.inputs, rows, (~hidden).float()), eps=MIN_USER_LENGTH)

    def items(self, rows: Tensor) -> Tensor:
        return functional.normalize(self._each(self.outputs, rows), eps=MIN_ITEM_LENGTH) / TEMPERATURE

    @torch.no_grad()
    def export(self) -> Embedding:
        rows = torch.arange(self.graph.item_count, device=self.inputs.device)
        popularity = self.graph.log_popularity() * (POPULARITY_WEIGHT / POPULARITY_QUERY)
        items = np.column_stack([as_array(self.items(rows)), popularity])
        inputs = np.pad(as_array(self._each(self.inputs, rows)), ((0, 0), (0, 1)))
        offset = np.zeros(self.config.dimensions, np.float32)
        offset[-1] = POPULARITY_QUERY
        alpha, recency = self.config.alpha, self.neighbours.recency
        return Embedding(
            items=items, inputs=inputs, offset=offset, activation="unit", alpha=alpha, recency=recency
        )

    def _each(self, table: Tensor, rows: Tensor) -> Tensor:
        return self._sum(table, rows[:, None], torch.ones((len(rows), 1), device=rows.device))

    def _sum(self, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        categories = functional.embedding(rows, self.category_rows).flatten(1)
        shares = (functional.embedding(rows, self.category_shares) * weights[..., None]).flatten(1)
        return pool(table, rows, weights) + pool(self.categories, categories, shares)
