from dataclasses import dataclass


@dataclass(frozen=True)
class KernelConfig:
    rank: int = 16
    ridge: float = 0.25
    """Added to the kernel's diagonal, so that a list can be longer than the rank."""
    set_size: int = 5
    steps: int = 120
    batch_size: int = 512
    learning_rate: float = 0.05
    weight_decay: float = 0.001
    """On each item's own factors."""
    category_factors: bool = True
    """Add the mean factors of an item's categories to its own, which alone learn little from sparse data."""
    unit_rows: bool = True
