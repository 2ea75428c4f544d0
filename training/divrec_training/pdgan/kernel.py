"""Equations 2 and 3: a low-rank kernel L = A A' under which diverse sets outweigh similar ones."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from divrec.model.arrays import Floats, Ragged
from divrec_training.adam import Adam, falling
from divrec_training.distributed import half_of_threads
from divrec_training.graph import Graph
from divrec_training.pdgan.config import KernelConfig
from divrec_training.pdgan.sets import SetPairs


def log_determinants(factors: Tensor, present: Tensor, ridge: float) -> Tensor:
    """log det(I + A A' / ridge) for each set. `factors` is sets x size x rank; absent rows add nothing."""
    factors = factors * present[..., None]
    matrices = factors @ factors.mT / ridge + torch.eye(factors.shape[1], device=factors.device)
    logs: Tensor = 2 * torch.linalg.cholesky(matrices).diagonal(dim1=1, dim2=2).log().sum(1)
    return logs


def pairwise_loss(diverse: Tensor, similar: Tensor, present: Tensor, ridge: float) -> Tensor:
    """Equation 3 has no maximum, so each pair has one size and its difference passes a log-sigmoid."""
    margins = log_determinants(diverse, present, ridge) - log_determinants(similar, present, ridge)
    return functional.softplus(-margins).mean()


def likelihood_loss(diverse: Tensor, present: Tensor, everything: Tensor, ridge: float) -> Tensor:
    """Minus the mean log of equation 1 for L = A A' + ridge * I, up to a constant. `everything` is A."""
    gram = everything.T @ everything / (1 + ridge) + torch.eye(everything.shape[1])
    return gram.logdet() - log_determinants(diverse, present, ridge).mean()


class Factors(nn.Module):
    def __init__(self, graph: Graph, item_categories: Ragged, config: KernelConfig) -> None:
        super().__init__()
        self.config, self.item_categories = config, item_categories
        self.category_counts = torch.tensor(graph.item_categories.lengths, dtype=torch.float32)
        spread = config.rank**-0.5
        own_spread = 0.1 * spread if config.category_factors else spread
        self.own = nn.Parameter(own_spread * torch.randn(graph.item_count, config.rank))
        self.categories = nn.Parameter(
            spread * torch.randn(graph.category_count, config.rank), config.category_factors
        )

    def forward(self, rows: NDArray[Any]) -> tuple[Tensor, Tensor]:
        """The factors of these item rows, and the mean square of their own part."""
        factors = own = self.own.index_select(0, torch.tensor(rows.ravel()))
        if self.config.category_factors:
            starts, values = self.item_categories.take(rows.ravel())
            factors = own + functional.embedding_bag(
                torch.tensor(values).long(), self.categories, torch.tensor(starts[:-1])
            )
        if self.config.row_lengths != "free":
            factors = functional.normalize(factors)
        if self.config.row_lengths == "category_count":
            factors = factors * self.category_counts[rows.ravel(), None].sqrt()
        return factors.view(*rows.shape, -1), own.square().sum(1).mean()


@half_of_threads()
def fit_kernel(graph: Graph, config: KernelConfig, random: np.random.Generator) -> Floats:
    """A, items x rank. It is small enough to learn on the CPU."""
    pairs, items = SetPairs(graph, config.set_size), np.arange(graph.item_count)
    model = Factors(graph, pairs.categories, config)
    optimiser = Adam(model.parameters(), falling(config.learning_rate, config.steps))
    for _ in range(config.steps):
        diverse, similar = pairs.draw(config.batch_size, random)
        factors, size = model(np.stack([diverse, similar]).clip(0))
        if config.objective == "pairwise":
            present = torch.tensor((diverse >= 0) & (similar >= 0))
            loss = pairwise_loss(factors[0], factors[1], present, config.ridge)
        else:
            loss = likelihood_loss(factors[0], torch.tensor(diverse >= 0), model(items)[0], config.ridge)
        (loss + config.weight_decay * size).backward()
        optimiser.step()
    fitted: Floats = model(items)[0].detach().numpy()
    return fitted
