"""What the trainer needs of a graph convolution: user and item vectors from sampled neighbourhoods."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from divrec.model.arrays import Floats
from divrec.model.contents import Embedding
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.samplers import NeighbourSampler, Positives
from divrec_training.graph import Graph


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
    def export(self) -> Embedding:
        """With each sampled mean replaced by its expectation. `users` is left empty."""


def embedding_table(rows: int, width: int) -> Tensor:
    return nn.Parameter(0.1 * torch.randn(rows, width))


def as_array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy().copy()
