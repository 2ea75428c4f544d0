from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class DgcnConfig:
    """Each of alpha, beta and gamma switches its mechanism off at 0. Metadata bounds what --config sets."""

    encoder: Literal["history", "convolution"] = "history"
    loss: Literal["softmax", "log"] = "softmax"
    dimensions: int = field(default=64, metadata={"ge": 2, "le": 1024})
    depth: int = field(default=1, metadata={"ge": 1, "le": 8})
    """Layers of the convolution encoder."""
    neighbours: int | None = field(default=None, metadata={"ge": 1, "le": 1024})
    """Drawn for each node; None picks it from the typical history's length."""
    dropout: float = field(default=0.0, metadata={"ge": 0, "lt": 1})
    alpha: float = field(default=0.1, metadata={"ge": 0, "le": 8})
    """Rebalanced neighbour discovering: how strongly a history's rare categories are preferred."""
    beta: float = field(default=0.3, metadata={"ge": 0, "le": 1})
    """Category-boosted negatives: the chance that a negative shares a category with its positive."""
    gamma: float = field(default=0.01, metadata={"ge": 0})
    """The category adversary's reversed gradient."""
    negatives: int = field(default=2, metadata={"ge": 1, "le": 1024})
    """For each positive, or for each group of them."""
    shared_negatives: int = field(default=512, metadata={"ge": 0, "le": 65_536})
    """For a whole batch, drawn by popularity."""
    grouped: bool = True
    """Let one neighbourhood predict up to a sixth of a long history at once."""
    recency: float = field(default=0.3, metadata={"ge": 0, "le": 4})
    """With timestamps, a like's share falls with this power of its place from the history's end."""
    half_life: float | None = field(default=0.5, metadata={"ge": 0.01})
    """With timestamps, a like is a positive half as often once this share of all likes is newer.
    None never fades a like."""
    batch_size: int = field(default=1024, metadata={"ge": 1})
    learning_rate: float = field(default=0.02, metadata={"gt": 0, "le": 10})
    anneal: bool = True
    """Lower the learning rate to zero over `epochs`."""
    amsgrad: bool = False
    weight_decay: float = field(default=0.0, metadata={"ge": 0})
    """Against the loss summed over all likes, so that it fits any size of data."""
    epochs: int | None = field(default=None, metadata={"ge": 1})
    """At most; None picks it from the size of the graph."""
    patience: int = field(default=3, metadata={"ge": 1})
    """Stop after this many epochs without a better validation recall."""
    validation_k: int = field(default=100, metadata={"ge": 1})
