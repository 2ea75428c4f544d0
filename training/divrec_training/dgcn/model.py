"""DGCN's losses on a batch, for either encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from divrec_training.dgcn.adversary import Adversary, classes_of
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.convolution import ConvolutionEncoder
from divrec_training.dgcn.history import HistoryEncoder
from divrec_training.dgcn.samplers import NegativeSampler, Positives, PositiveSampler
from divrec_training.graph import Graph
from divrec_training.sampling import RowSampler

# The adversary's loss is estimated on this many of a batch's items, as its cost grows with the classes.
ADVERSARY_ITEMS = 256

ENCODERS: dict[str, type[HistoryEncoder | ConvolutionEncoder]] = {
    "history": HistoryEncoder,
    "convolution": ConvolutionEncoder,
}


def softmax_loss(positives: Tensor, negatives: Tensor, real: Tensor) -> Tensor:
    """Each positive against all of its row's negatives."""
    losses = functional.softplus(negatives.logsumexp(1, keepdim=True) - positives)
    return (losses * real).sum() / real.sum()


def log_loss(positives: Tensor, negatives: Tensor, real: Tensor) -> Tensor:
    """Equation 4, as a mean over positive and negative samples."""
    total = (functional.softplus(-positives) * real).sum() + functional.softplus(negatives).sum()
    return total / (real.sum() + negatives.numel())


LOSSES = {"softmax": softmax_loss, "log": log_loss}


class Dgcn(nn.Module):
    def __init__(self, graph: Graph, config: DgcnConfig, device: torch.device) -> None:
        super().__init__()
        self.config = config
        self.encoder = ENCODERS[config.encoder](graph, config, device)
        self.classes = torch.tensor(classes_of(graph), device=device)
        self.adversary = Adversary(self.encoder.width, int(self.classes.max()) + 1, config.gamma)
        self.positives = PositiveSampler(graph, config, device)
        self.negatives = NegativeSampler(graph.item_categories, config.beta, device)
        self.popular = RowSampler((graph.popularity(config.half_life or torch.inf) + 0.5) ** 0.5, device)
        self.to(device)

    def draw(self, count: int) -> tuple[Positives, Tensor, Tensor]:
        """A batch; each user's positives and negatives; and those, flat, before the shared negatives."""
        batch = self.positives.draw(count)
        own = torch.cat([batch.items, self.negatives.draw(batch.items[:, 0], self.config.negatives)], dim=1)
        return batch, own, torch.cat([own.flatten(), self.popular.draw(self.config.shared_negatives)])

    def forward(self, count: int) -> Tensor:
        """A fresh batch's recommendation loss, classifier loss and classifier accuracy."""
        batch, own, rows = self.draw(count)
        # Users first: the convolution hides the batch's own edges from both sides.
        users, items = self.encoder.users(batch), self.encoder.items(rows)
        own_items, shared = items.split([own.numel(), self.config.shared_negatives])
        logits = (own_items.view(*own.shape, -1) * users[:, None]).sum(2)
        positives, negatives = logits.split([self.positives.group, self.config.negatives], dim=1)
        loss = LOSSES[self.config.loss](
            positives, torch.cat([negatives, users @ shared.T], dim=1), batch.real
        )
        return torch.stack([loss, *self.classify(own_items[:ADVERSARY_ITEMS], own)])

    def classify(self, vectors: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """The adversary's loss and accuracy on the vectors of the first of these items."""
        categories = self.negatives.categories_of.draw(own.flatten()[: len(vectors)], 1)[:, 0]
        return self.adversary.forward(vectors, self.classes[categories])
