"""The encoder of DGCN as published."""

import numpy as np
import torch
from torch import Tensor, nn

from divrec.model.contents import Embedding
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.encoder import Encoder, as_array, embedding_table
from divrec_training.dgcn.samplers import Positives
from divrec_training.graph import Graph
from divrec_training.pooling import pool

# A batch's edges are flagged in a hash table. The few others that share a slot are hidden with them.
EDGE_SLOTS = 2**20
_EDGE_HASH = 648_055


class ConvolutionEncoder(Encoder):
    """Equation 2: each layer is tanh(W mean(the node and its sampled neighbours)), after dropout.

    Users and items are numbered as one set of nodes, users first.
    """

    def __init__(self, graph: Graph, config: DgcnConfig, device: torch.device) -> None:
        super().__init__(graph, config, device)
        self.width = config.dimensions
        self.embeddings = embedding_table(graph.user_count + graph.item_count, self.width)
        self.layers = nn.ModuleList(
            nn.Linear(self.width, self.width, bias=False) for _ in range(config.depth)
        )
        self._hidden_edges = torch.zeros(EDGE_SLOTS, dtype=torch.bool, device=device)

    def users(self, positives: Positives) -> Tensor:
        """Hides the batch's likes until the next batch: seen as neighbours, they would only be copied."""
        self._hidden_edges.zero_()[_slots(positives.users[:, None], positives.items)] = True
        return self._encode(positives.users, self.config.depth)

    def items(self, rows: Tensor) -> Tensor:
        return self._encode(rows + self.graph.user_count, self.config.depth)

    def export(self) -> Embedding:
        graph, count = self.graph, self.neighbours.count
        own = np.float32(1 / (count + 1))
        items_of = graph.matrix(self.neighbours.shares)
        users_of = graph.matrix(np.ones_like(graph.strengths)).T
        fans = users_of.sum(axis=1).astype(np.float32)[:, None]
        nodes = as_array(self.embeddings)
        for layer in self.layers:
            users, items = np.split(nodes @ as_array(layer.get_parameter("weight")).T, [graph.user_count])
            means = np.vstack([items_of @ items, (users_of @ users) / np.maximum(fans, 1)])
            nodes = np.tanh(own * np.vstack([users, items]) + (1 - own) * means)
        return Embedding(
            items=nodes[graph.user_count :],
            inputs=(1 - own) * items,
            own_terms=own * users,
            offset=np.zeros(self.width, np.float32),
            activation="tanh",
            alpha=self.config.alpha,
            recency=self.neighbours.recency,
        )

    def _encode(self, nodes: Tensor, depth: int) -> Tensor:
        nodes, places = nodes.unique(return_inverse=True)
        rows, weights = self._neighbourhoods(nodes)
        below = self.embeddings
        if depth > 1:
            seeds, rows = rows.unique(return_inverse=True)
            below = self._encode(seeds, depth - 1)
        mean = _dropout(pool(below, rows, weights), self.config.dropout)
        return torch.tanh(self.layers[depth - 1](mean)).index_select(0, places)

    def _neighbourhoods(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """For sorted nodes, each one and its drawn neighbours, and their weights in the mean."""
        first_item, count = self.graph.user_count, self.neighbours.count
        users, items = nodes[nodes < first_item], nodes[nodes >= first_item] - first_item
        items_of, users_of = self.neighbours.items_of, self.neighbours.users_of
        liked, fans = items_of.draw(users, count), users_of.draw(items, count)
        hidden = self._hidden_edges.take(
            torch.cat([_slots(users[:, None], liked), _slots(fans, items[:, None])])
        )
        linked = torch.cat([items_of.lengths[users], users_of.lengths[items]]) > 0
        shown = (linked[:, None] & ~hidden).float()
        shares = shown * (count / shown.sum(1, keepdim=True).clamp(min=1))
        rows = torch.cat([nodes[:, None], torch.cat([liked + first_item, fans])], dim=1)
        return rows, torch.cat([torch.ones_like(shares[:, :1]), shares], dim=1) / (count + 1)


def _slots(users: Tensor, items: Tensor) -> Tensor:
    return (users * _EDGE_HASH + items) & (EDGE_SLOTS - 1)


def _dropout(values: Tensor, chance: float) -> Tensor:
    """Three times as fast on a CPU as torch's own, which draws from a Bernoulli distribution."""
    return values * torch.rand_like(values).ge_(chance).div_(1 - chance) if chance else values
