"""Draws from many lists at once, on the CPU or a GPU."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Offsets, Ragged


class ListSampler:
    """Draws with replacement from the lists of a Ragged: uniformly, or in proportion to `weights`."""

    def __init__(self, lists: Ragged, device: torch.device, weights: Floats | None = None) -> None:
        self.starts = torch.tensor(lists.starts[:-1], device=device)
        self.lengths = torch.tensor(lists.lengths, device=device)
        # The spare entry is what an empty last list reads.
        self.values = torch.tensor(np.append(lists.values, np.int32(0)), device=device)
        self.alias = None
        if weights is not None:
            self.alias = [torch.tensor(part, device=device) for part in _alias_tables(lists.starts, weights)]

    def draw(self, rows: Tensor, count: int) -> Tensor:
        """Shape `(*rows.shape, count)`. An empty list gives meaningless draws: mask by `lengths`."""
        spots = torch.rand((*rows.shape, count), dtype=torch.float64, device=rows.device)
        spots *= self.lengths[rows].unsqueeze(-1)
        slots = spots.long() + self.starts[rows].unsqueeze(-1)
        if self.alias:
            keep, other = self.alias
            slots = torch.where(spots.frac_() < keep.take(slots), slots, other.take(slots))
        return self.values.take(slots).long()


class RowSampler:
    """Draws rows with replacement, in proportion to one weight for each."""

    def __init__(self, weights: NDArray[Any], device: torch.device) -> None:
        rows = np.flatnonzero(weights).astype(np.int32)
        self._list = ListSampler(
            Ragged(np.array([0, len(rows)]), rows), device, weights[rows].astype(np.float32)
        )
        self._first = torch.tensor(0, device=device)

    def draw(self, count: int) -> Tensor:
        return self._list.draw(self._first, count)


@compiled
def _alias_tables(starts: Offsets, weights: Floats) -> tuple[Floats, Offsets]:
    """Walker's alias method for each list, so that a weighted draw takes constant time."""
    keep = np.ones(len(weights) + 1, np.float32)
    other = np.arange(len(weights) + 1)
    for row in range(len(starts) - 1):
        first, end = starts[row], starts[row + 1]
        mass = weights[first:end].astype(np.float64)
        mass *= (end - first) / mass.sum()
        light = [at for at in range(end - first) if mass[at] < 1]
        heavy = [at for at in range(end - first) if mass[at] >= 1]
        while light and heavy:
            small, large = light.pop(), heavy[-1]
            keep[first + small], other[first + small] = mass[small], first + large
            mass[large] -= 1 - mass[small]
            if mass[large] < 1:
                light.append(heavy.pop())
    return keep, other
