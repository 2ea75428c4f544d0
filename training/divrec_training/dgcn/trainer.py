"""DGCN's training loop, for either encoder and either loss."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from divrec.model.contents import Embedding
from divrec_training.adam import Adam
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.cpu_steps import CpuSteps
from divrec_training.dgcn.model import Dgcn
from divrec_training.distributed import (
    average_gradients,
    gathered,
    half_of_threads,
    process_count,
    start_together,
    with_others,
)
from divrec_training.embeddings import recall_of
from divrec_training.graph import Graph, Holdout

# While the learning rate falls, later epochs are steadier: a dip in recall this small is taken for noise.
ANNEALING_TOLERANCE = 0.02

Epoch = dict[str, float]


class Fitted(NamedTuple):
    embedding: Embedding
    best_epoch: int
    curve: list[Epoch]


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
    with (
        with_others(partial(_fit, graph, config, until)),
        half_of_threads() if _suits_cpu_steps(config, device) else nullcontext(),
    ):
        return _fit(graph, config, until, device, on_epoch)


def _fit(
    graph: Graph,
    config: DgcnConfig,
    until: Holdout | int | None,
    device: torch.device,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Fitted:
    model = Dgcn(graph, config, device)
    steps, batch_size = model.positives.steps, -(-model.positives.batch_size // process_count())
    epochs = config.epochs or usual_epochs(steps * model.positives.batch_size)
    last_epoch = until if isinstance(until, int) else epochs
    rates = np.full(max(epochs, last_epoch) * steps, config.learning_rate)
    if config.anneal:
        rates *= np.maximum(1 - np.arange(len(rates)) / (epochs * steps), 0)
    cpu = CpuSteps(model, rates) if _suits_cpu_steps(config, device) else None
    optimiser = Adam(
        model.parameters(), rates, config.weight_decay / len(graph.likes.values), amsgrad=config.amsgrad
    )
    start_together(model.parameters())
    curve: list[Epoch] = []
    best, best_recall = None, -1.0
    for epoch in range(1, last_epoch + 1):
        totals = torch.zeros(3, device=device)
        for _ in range(steps):
            if cpu:
                figures = cpu.step(batch_size)
            else:
                figures = model(batch_size)
                figures[:2].sum().backward()
            average_gradients(model.parameters())
            optimiser.step()
            totals += figures.detach()
        if cpu:
            cpu.catch_up()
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


def _suits_cpu_steps(config: DgcnConfig, device: torch.device) -> bool:
    """Weight decay moves every row at each step, and several processes share whole gradients."""
    is_default = (config.encoder, config.loss) == ("history", "softmax")
    is_plain_adam = not (config.weight_decay or config.amsgrad)
    return is_default and is_plain_adam and device.type == "cpu" and process_count() == 1


def usual_epochs(groups: int) -> int:
    """A larger graph takes more steps in an epoch, so it needs fewer epochs."""
    return min(max(round(2700 / groups**0.5), 4), 30)
