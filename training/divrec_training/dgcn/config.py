from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class DgcnConfig:
    """Each of alpha, beta and gamma switches its mechanism off at 0."""

    encoder: Literal["history", "convolution"] = "history"
    loss: Literal["softmax", "log"] = "softmax"
    dimensions: int = 64
    depth: int = 1
    """Layers of the convolution encoder."""
    neighbours: int | None = None
    """Drawn for each node; None picks it from the typical history's length."""
    dropout: float = 0.0
    alpha: float = 0.1
    """Rebalanced neighbour discovering: how strongly a history's rare categories are preferred."""
    beta: float = 0.3
    """Category-boosted negatives: the chance that a negative shares a category with its positive."""
    gamma: float = 0.01
    """The category adversary's reversed gradient."""
    negatives: int = 2
    """For each positive, or for each group of them."""
    shared_negatives: int = 512
    """For a whole batch, drawn by popularity."""
    grouped: bool = True
    """Let one neighbourhood predict up to a sixth of a long history at once."""
    recency: float = 0.3
    """With timestamps, a like's share falls with this power of its place from the history's end."""
    half_life: float = 0.5
    """With timestamps, a like is a positive half as often once this share of all likes is newer."""
    batch_size: int = 1024
    learning_rate: float = 0.02
    anneal: bool = True
    """Lower the learning rate to zero over `epochs`."""
    amsgrad: bool = False
    weight_decay: float = 0.0
    epochs: int = 14
    patience: int = 3
    """Stop after this many epochs without a better validation recall."""
    validation_k: int = 100
