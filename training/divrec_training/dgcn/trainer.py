"""DGCN's training loop, for either encoder and either loss."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from divrec.model.contents import Embedding
from divrec_training.dgcn.adversary import Adversary, classes_of
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.convolution import ConvolutionEncoder
from divrec_training.dgcn.history import HistoryEncoder
from divrec_training.dgcn.samplers import NegativeSampler, PositiveSampler
from divrec_training.distributed import (
    average_gradients,
    gathered,
    process_count,
    start_together,
    with_others,
)
from divrec_training.embeddings import recall_of
from divrec_training.graph import Graph, Holdout
from divrec_training.sampling import RowSampler

# The adversary's loss is estimated on this many of a batch's items, as its cost grows with the classes.
ADVERSARY_ITEMS = 256
# While the learning rate falls, later epochs are steadier: a dip in recall this small is taken for noise.
ANNEALING_TOLERANCE = 0.02

ENCODERS: dict[str, type[HistoryEncoder | ConvolutionEncoder]] = {
    "history": HistoryEncoder,
    "convolution": ConvolutionEncoder,
}

Epoch = dict[str, float]


class Fitted(NamedTuple):
    embedding: Embedding
    best_epoch: int
    curve: list[Epoch]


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

    def forward(self, count: int) -> Tensor:
        """A fresh batch's recommendation loss, classifier loss and classifier accuracy."""
        batch = self.positives.draw(count)
        own = torch.cat([batch.items, self.negatives.draw(batch.items[:, 0], self.config.negatives)], dim=1)
        rows = torch.cat([own.flatten(), self.popular.draw(self.config.shared_negatives)])
        # Users first: the convolution hides the batch's own edges from both sides.
        users, items = self.encoder.users(batch), self.encoder.items(rows)
        own_items, shared = items.split([own.numel(), self.config.shared_negatives])
        logits = (own_items.view(*own.shape, -1) * users[:, None]).sum(2)
        positives, negatives = logits.split([self.positives.group, self.config.negatives], dim=1)
        loss = LOSSES[self.config.loss](
            positives, torch.cat([negatives, users @ shared.T], dim=1), batch.real
        )
        categories = self.negatives.categories_of.draw(own.flatten()[:ADVERSARY_ITEMS], 1)[:, 0]
        return torch.stack([loss, *self.adversary(own_items[:ADVERSARY_ITEMS], self.classes[categories])])


def fit_dgcn(
    graph: Graph,
    config: DgcnConfig,
    device: torch.device,
    until: Holdout | int | None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Fitted:
    """Train until recall on a holdout stops rising and keep the best epoch, or for a number of epochs.

    None trains for all of the config's epochs.
    """
    with with_others(partial(_fit, graph, config, until)):
        return _fit(graph, config, until, device, on_epoch)


def _fit(
    graph: Graph,
    config: DgcnConfig,
    until: Holdout | int | None,
    device: torch.device,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Fitted:
    model = Dgcn(graph, config, device)
    optimiser = torch.optim.Adam(
        model.parameters(),
        config.learning_rate,
        weight_decay=config.weight_decay / len(graph.likes.values),
        amsgrad=config.amsgrad,
        fused=True,
    )
    steps, batch_size = model.positives.steps, -(-model.positives.batch_size // process_count())
    epochs = config.epochs or usual_epochs(steps * model.positives.batch_size)
    schedule = torch.optim.lr_scheduler.LinearLR(
        optimiser, 1.0, 0.0 if config.anneal else 1.0, epochs * steps
    )
    start_together(model.parameters())
    curve: list[Epoch] = []
    best, best_recall = None, -1.0
    for epoch in range(1, (until if isinstance(until, int) else epochs) + 1):
        totals = torch.zeros(3, device=device)
        for _ in range(steps):
            figures = model(batch_size)
            optimiser.zero_grad()
            figures[:2].sum().backward()
            average_gradients(model.parameters())
            optimiser.step()
            schedule.step()
            totals += figures.detach()
        loss, _, accuracy = (totals / steps).tolist()
        curve.append({"epoch": epoch, "loss": loss, "classifier_accuracy": accuracy})
        if isinstance(until, Holdout):
            embedding = model.encoder.export()
            recall = recall_of(embedding, graph, until, config.validation_k, device)
            recall = curve[-1]["recall"] = gathered(recall)[0]
            best_recall = max(best_recall, recall)
            if recall >= best_recall * (1 - ANNEALING_TOLERANCE * config.anneal):
                best = Fitted(embedding, epoch, curve)
        on_epoch(curve[-1])
        if best and epoch - best.best_epoch >= config.patience:
            break
    return best or Fitted(model.encoder.export(), len(curve), curve)


def usual_epochs(groups: int) -> int:
    """A larger graph takes more steps in an epoch, so it needs fewer epochs."""
    return min(max(round(2700 / groups**0.5), 4), 30)
