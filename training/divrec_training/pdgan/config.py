from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class KernelConfig:
    objective: Literal["pairwise", "likelihood"] = "pairwise"
    """Equation 3, or the likelihood of the diverse sets alone (equation 1)."""
    rank: int = field(default=16, metadata={"ge": 1, "le": 256})
    ridge: float = field(default=0.25, metadata={"ge": 1e-3})
    """Added to the kernel's diagonal, so that a list can be longer than the rank."""
    set_size: int = field(default=5, metadata={"ge": 2, "le": 64})
    steps: int = field(default=120, metadata={"ge": 1})
    batch_size: int = field(default=512, metadata={"ge": 1, "le": 65_536})
    learning_rate: float = field(default=0.05, metadata={"gt": 0, "le": 10})
    weight_decay: float = field(default=0.001, metadata={"ge": 0})
    """On each item's own factors."""
    category_factors: bool = True
    """Add the mean factors of an item's categories to its own, which alone learn little from sparse data."""
    row_lengths: Literal["unit", "category_count", "free"] = "unit"
    """An item's squared length is 1, its number of categories, or learned."""


@dataclass(frozen=True)
class BprConfig:
    dimensions: int = field(default=32, metadata={"ge": 1, "le": 1024})
    epochs: int = field(default=150, metadata={"ge": 0})
    learning_rate: float = field(default=0.15, metadata={"gt": 0, "le": 1})
    weight_decay: float = field(default=0.03, metadata={"ge": 0, "le": 1})


@dataclass(frozen=True)
class GanConfig:
    pretraining: BprConfig = field(default_factory=BprConfig)
    alpha: float = field(default=0.95, metadata={"gt": 0, "le": 1})
    """Equation 5: the share of quality, against variety, in the sets that the generator makes."""
    set_size: int = field(default=10, metadata={"ge": 1, "le": 100})
    epochs: int = field(default=50, metadata={"ge": 0})
    """Adversarial ones; 0 keeps the pre-trained generator."""
    users_per_epoch: int = field(default=2048, metadata={"ge": 1})
    samples: int = field(default=4, metadata={"ge": 1, "le": 256})
    """Sets generated for each user. With two or more, their mean reward is the baseline."""
    exploration: float = field(default=0.5, metadata={"ge": 0})
    """The scale of the Gumbel noise on the generator's logits; 0 is the paper's deterministic generator."""
    generator_rate: float = field(default=0.7, metadata={"ge": 0, "le": 10})
    discriminator_rate: float = field(default=0.05, metadata={"ge": 0, "le": 10})
    anchor_rate: float = field(default=0.01, metadata={"ge": 0, "le": 1})
    """The learning rate of the BPR loss, which both players keep beside their own."""
    validation_k: int = field(default=10, metadata={"ge": 1, "le": 100})
