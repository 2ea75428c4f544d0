"""Equation 5: a category classifier behind a gradient reversal layer."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from divrec.model.arrays import Offsets
from divrec_training.graph import Graph

# A step's cost grows with the classes, so their number follows the likes.
LIKES_PER_CLASS, CLASS_RANGE = 50, (1024, 4096)


def classes_of(graph: Graph) -> Offsets:
    """Each category's class. Where there are too many, the least liked ones share the last."""
    most = int(np.clip(len(graph.likes.values) // LIKES_PER_CLASS, *CLASS_RANGE))
    has_own = graph.category_ranks() < most
    return np.where(has_own, has_own.cumsum() - 1, most).astype(np.int64)


def reverse_gradient(values: Tensor, gamma: float) -> Tensor:
    """The same values, through which the gradient comes back multiplied by -gamma."""
    return values.detach() - gamma * (values - values.detach())


class Adversary(nn.Module):
    """The classifier lowers its cross entropy; the encoder raises it, weighted by gamma."""

    def __init__(self, width: int, class_count: int, gamma: float) -> None:
        super().__init__()
        self.classifier = nn.Linear(width, class_count, bias=False)
        self.gamma = gamma

    def forward(self, item_vectors: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """The loss and the accuracy."""
        logits = self.classifier(reverse_gradient(item_vectors, self.gamma))
        with torch.no_grad():  # argmax is several times slower than amax
            is_right = logits.gather(1, classes[:, None]) == logits.amax(1, keepdim=True)
        return functional.cross_entropy(logits, classes), is_right.float().mean()
